"""Time to equal validation error when tuning ResNet-18 on 600 knees: python -m benchmarks.tuning DATA

Both sides train at 128 px, on whole schedules of several lengths. The error is the share of the validation grades'
variance that a line through the predictions leaves, so neither gains from calibration.
"""

import sys
import tempfile
import time
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from torch.utils.data import DataLoader, StackDataset
from torchvision import transforms

import viewlearn
from benchmarks.frozen import Files
from benchmarks.harness import DEVICE, isolated, show
from viewlearn import hardware
from viewlearn.console import console

LABELS, SIDE, BATCH_SIZE = 600, 128, 32
OUR_STEPS, PLAIN_STEPS = (50, 100, 200), (100, 200, 400)


def plain(folder: Path, train: pd.DataFrame, val: pd.DataFrame, steps: int) -> tuple[float, np.ndarray]:
    """Mixed precision, channels last, fused AdamW, a cosine schedule and the changes that `fit` chooses on knees."""

    def files(table: pd.DataFrame, *changes: object) -> Files:
        steps = [*changes, transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
        return Files([folder / path for path in table["path"]], transforms.Compose(steps))

    began = time.perf_counter()
    network = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=1)
    network = network.to(DEVICE, memory_format=torch.channels_last)
    changes = transforms.ColorJitter(0.2, 0.2), transforms.RandomResizedCrop(SIDE, (0.7, 1))
    labeled = StackDataset(files(train, *changes, transforms.RandomHorizontalFlip()), train["grade"].to_numpy("f4"))
    loader = DataLoader(labeled, BATCH_SIZE, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, steps, pct_start=0.1)

    def outputs(images: torch.Tensor) -> torch.Tensor:
        with hardware.mixed_precision():
            return network(images.to(DEVICE, memory_format=torch.channels_last))[:, 0].float()

    for images, grades in islice(chain.from_iterable(repeat(loader)), steps):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(outputs(images), grades.to(DEVICE)).backward()
        optimizer.step()
        schedule.step()
    seconds = time.perf_counter() - began
    network.eval().requires_grad_(False)
    predictions = [outputs(images) for images in DataLoader(files(val, transforms.Resize(SIDE)), BATCH_SIZE)]
    return seconds, torch.cat(predictions).cpu().numpy()


def ours(folder: Path, train: pd.DataFrame, val: pd.DataFrame, steps: int) -> tuple[float, np.ndarray]:
    """One network of `fit`'s. Its time includes scoring a held-out fifth, and then learning from that too."""
    console.quiet, name = True, "ResNet-18, tuned"
    plan = {f"{name}: folds": 1, f"{name}: size": 0, f"{name}: steps": steps, "complete": 1}
    with tempfile.TemporaryDirectory() as out:
        result = viewlearn.fit(train, images=folder, small=True, image_size=SIDE, plan=plan, out=out)
        found = result.model.predict([folder / path for path in val["path"]], probabilities=True)
    return result.metrics["comparison"][name]["seconds"], found.filter(like="p(").to_numpy(float) @ np.arange(5)


def main(data: str) -> None:
    table = pd.read_csv((folder := Path(data, "knees").absolute()) / "labels.csv")
    train, val = (table[table["split"] == split].drop(columns="split") for split in ("train", "val"))
    train = train[train["patient"].isin(train["patient"].drop_duplicates().sample(LABELS // 2, random_state=0))]
    rows = {}
    for name, tune, lengths in (("viewlearn", ours, OUR_STEPS), ("plain loop", plain, PLAIN_STEPS)):
        for steps in lengths:
            seconds, predictions = isolated(tune, folder, train, val, steps)
            unexplained = 100 * (1 - np.corrcoef(predictions, val["grade"])[0, 1] ** 2)
            rows[f"{name}, {steps} steps"] = {"seconds": seconds, "unexplained %": unexplained}
    show("Tuning", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
