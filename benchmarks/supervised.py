"""`finetune`, `predict` and `embed` beside a DataLoader-and-Pillow loop, with the small encoder at 64 px."""

import os
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import viewlearn
from benchmarks.harness import DEVICE, isolated, photos, run_verb, show, time_training
from viewlearn.models.small import SmallEncoder

IMAGES, PHOTOS, STEPS, SIZE = 20_000, 256, 150, 64


class Files(Dataset):
    def __init__(self, table: Path, *changes: Any) -> None:
        self.folder, self.rows = table.parent, pd.read_csv(table).to_numpy()
        self.transform = transforms.Compose([*changes, transforms.ToTensor(), transforms.Normalize(0.45, 0.22)])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, float]:
        path, target = self.rows[index]
        return self.transform(Image.open(self.folder / path).convert("RGB")), float(target)


def plain(files: Files) -> tuple[torch.nn.Module, DataLoader]:
    network = torch.nn.Sequential(SmallEncoder(), torch.nn.Linear(256, 1)).to(DEVICE)
    return network, DataLoader(files, 64, num_workers=min(16, os.cpu_count() or 1), multiprocessing_context="fork")


def plain_training(table: Path) -> None:
    crop, jitter = transforms.RandomResizedCrop(SIZE, (0.7, 1)), transforms.ColorJitter(0.2, 0.2, 0.2, 0.05)
    network, loader = plain(
        Files(table, crop, transforms.RandomHorizontalFlip(), transforms.RandomApply([jitter], 0.8))
    )
    optimizer = torch.optim.AdamW(network.parameters())
    for _, (images, targets) in zip(range(STEPS), loader, strict=False):
        optimizer.zero_grad()
        (network(images.to(DEVICE))[:, 0] - targets.to(DEVICE)).abs().mean().backward()
        optimizer.step()


def seconds_to_read(table: Path, verb: str | None = None, run: Path | None = None) -> float:
    began = time.perf_counter()
    if verb:
        run_verb(verb, run, table)
    else:
        network, loader = plain(Files(table, transforms.Resize((SIZE, SIZE))))
        with torch.no_grad():
            torch.cat([network.eval()(images.to(DEVICE)).cpu() for images, _ in loader])
    return time.perf_counter() - began


def reading_speeds(table: Path, count: int, run: Path, name: str) -> dict[str, tuple[float, float]]:
    loop = count / isolated(seconds_to_read, table)
    return {
        f"{verb}, {name}": (count / isolated(seconds_to_read, table, verb, run), loop) for verb in ("predict", "embed")
    }


def main() -> None:
    with photos(IMAGES, (SIZE, SIZE)) as table:
        run = viewlearn.finetune(table, steps=2, out=table.parent / "run").path
        ours = time_training(run_verb, "finetune", table, steps=STEPS, flip=True, crop_area=0.7, jitter=0.25)
        speeds = {"finetune": (64 / ours.step, 64 / time_training(plain_training, table).step)}
        speeds |= reading_speeds(table, IMAGES, run, "64 px files")
        with photos(PHOTOS, (3000, 2000)) as large:
            speeds |= reading_speeds(large, PHOTOS, run, "6 MP photos")
    rows = {
        verb: {"viewlearn": ours, "plain loop": loop, "ratio": ours / loop} for verb, (ours, loop) in speeds.items()
    }
    show("Images per second", rows)


if __name__ == "__main__":
    main()
