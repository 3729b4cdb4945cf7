"""SimCLR with a ResNet-18 as one would write it without viewlearn."""

import logging
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
import torchvision
from kornia import augmentation as K
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import DEVICE, GPU
from viewlearn import hardware
from viewlearn.training.trainer import PRECISIONS

SIZE = 96


class SimCLR(pl.LightningModule):
    """With the optimizer and the schedule of lightly's tutorial."""

    def __init__(self, steps: int, on_device: nn.Module | None = None) -> None:
        super().__init__()
        self.backbone = torchvision.models.resnet18()
        self.backbone.fc = nn.Identity()
        self.head, self.loss = SimCLRProjectionHead(512, 512, 128), NTXentLoss()
        self.steps, self.on_device = steps, on_device

    def training_step(self, batch: Any) -> Tensor:
        if self.on_device:
            with torch.autocast(DEVICE, enabled=False):
                batch = [self.on_device(batch / 255).to(memory_format=torch.channels_last) for _ in range(2)]
        return self.loss(*(self.head(self.backbone(view)) for view in batch))

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.SGD(self.parameters(), lr=0.06, momentum=0.9, weight_decay=5e-4)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def gigaflop_per_image() -> float:
    """Of the network's passes, forward and backward, over both views."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        model = SimCLR(steps=1)
        model.head(model.backbone(torch.empty(2, 3, SIZE, SIZE))).sum().backward()
    return counter.get_total_flops() / 1e9


class InMemory(Dataset):
    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels, self.transform = pixels, SimCLRTransform(input_size=SIZE)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int) -> list[Tensor]:
        return self.transform(Image.fromarray(self.pixels[index]))


def kornia_augmentation() -> nn.Module:
    """The same changes as lightly's SimCLRTransform."""
    return nn.Sequential(
        K.RandomResizedCrop((SIZE, SIZE), scale=(0.08, 1), cropping_mode="resample"),
        K.RandomHorizontalFlip(),
        K.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
        K.RandomGrayscale(p=0.2),
        K.RandomGaussianBlur((9, 9), (0.1, 2), p=0.5),
    )


def with_lightly(pixels: np.ndarray, batch_size: int, steps: int, tuned: bool = False) -> SimCLR:
    """In one long epoch, since a DataLoader stalls at the start of each."""
    sampler = RandomSampler(images := InMemory(pixels), num_samples=batch_size * steps)
    workers = {"num_workers": min(16, os.cpu_count() or 1), "multiprocessing_context": "fork", "pin_memory": GPU}
    return _fit(SimCLR(steps), DataLoader(images, batch_size, sampler=sampler, **workers), tuned)


def with_kornia(pixels: np.ndarray, batch_size: int, steps: int) -> SimCLR:
    images = torch.from_numpy(pixels).to(DEVICE).permute(0, 3, 1, 2)
    batches = (images[torch.randint(len(images), (batch_size,), device=DEVICE)] for _ in range(steps))
    return _fit(SimCLR(steps, kornia_augmentation()), batches, tuned=True)


def _fit(model: SimCLR, batches: Iterable[Any], tuned: bool) -> SimCLR:
    """`tuned` is channels last, in the fastest precision that the device has."""
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    if tuned:
        model.to(memory_format=torch.channels_last)
    precision = PRECISIONS[hardware.training_dtype() if tuned else torch.float32]
    pl.Trainer(max_steps=model.steps, devices=1, precision=precision, benchmark=True, barebones=True).fit(
        model, batches
    )
    return model
