"""Colorful Moving-MNIST (Tian et al., 2020): a digit that bounces over dimmed patches of one photo.

A scene has three factors: which digit, where it is, and which photo is behind it. Frames are drawn by the
batch, on the device. Each split takes its digits and its photos from the same split of their sources.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from viewlearn.data.cache import cache_folder
from viewlearn.data.dataset import Dataset, Target
from viewlearn.data.loading import load_dataset
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.errors import InputError
from viewlearn.settings import DataSettings

CANVAS, DIGIT, PHOTO = 64, 28, 96
REACH = CANVAS - DIGIT
SPEED = 0.1 * REACH  # Pixels a frame
VALIDATION_DIGITS = 0.1
TARGETS = ("digit", "background", "position")


@dataclass(frozen=True)
class Scenes:
    """The factors of N scenes."""

    digit: Tensor  # (N,) indices of digit images
    background: Tensor  # (N,) indices of photos
    position: Tensor  # (N, 4): the digit's top and left in the first frame, and their velocities

    def corners(self, times: Tensor) -> Tensor:
        """Top and left (N, T, 2) at each time. Bouncing is folding a straight path back into the canvas."""
        path = self.position[:, None, :2] + times[:, None] * self.position[:, None, 2:]
        return (REACH - (path % (2 * REACH) - REACH).abs()).round().long()


@dataclass(frozen=True)
class World:
    """The digits (·, 28, 28) and photos (·, 96, 96, 3) of one split, in uint8, with their classes."""

    digits: Tensor
    photos: Tensor
    digit_classes: np.ndarray
    photo_classes: np.ndarray

    def to(self, device: torch.device) -> Self:
        return replace(self, digits=self.digits.to(device), photos=self.photos.to(device))

    def draw(self, count: int) -> Scenes:
        device = self.digits.device
        angle = 2 * torch.pi * torch.rand(count, 1, device=device)
        start = REACH * torch.rand(count, 2, device=device)
        return Scenes(
            torch.randint(len(self.digits), (count,), device=device),
            torch.randint(len(self.photos), (count,), device=device),
            torch.cat([start, SPEED * angle.sin(), SPEED * angle.cos()], 1),
        )

    def render(self, scenes: Scenes, times: range) -> Tensor:
        """Frames (N, T, 64, 64, 3) in uint8, each on another patch of the scene's photo."""
        device = self.digits.device
        corners = scenes.corners(torch.arange(times.start, times.stop, device=device))
        patches = torch.randint(PHOTO - CANVAS + 1, corners.shape, device=device)
        # Both layers are windows, into the photo and into the digit with a wide black margin.
        behind = _windows(self.photos.flatten(2), scenes.background, patches, depth=3).unflatten(-1, (-1, 3))
        margined = torch.nn.functional.pad(self.digits[scenes.digit], (REACH,) * 4)
        ink = _windows(margined, torch.arange(len(margined), device=device), REACH - corners, depth=1)
        return behind.maximum(ink[..., None])


def _windows(images: Tensor, chosen: Tensor, corners: Tensor, depth: int) -> Tensor:
    """Canvas-sized windows (N, T, 64, 64·depth) of images (·, H, W·depth), copied a row at a time."""
    every = images.unfold(1, CANVAS, 1).unfold(2, CANVAS * depth, depth)
    return every[chosen[:, None], corners[..., 0], corners[..., 1]]


def open_worlds(settings: DataSettings) -> tuple[dict[str, World], Target]:
    """The world of each split, and the photos' classes."""
    from torchvision.datasets import MNIST

    root = settings.digits or cache_folder() / "mnist"
    try:
        training, test = (MNIST(str(root), part, download=not settings.digits) for part in (True, False))
    except (RuntimeError, OSError) as error:
        raise InputError(f"no MNIST in {root}: --digits names the folder that holds MNIST/raw") from error
    photos = load_dataset(settings.backgrounds, size=(PHOTO, PHOTO), split_seed=settings.split_seed)
    if not photos.targets or not all(len(photos.rows(s, labeled=True)) for s in ("train", "val", "test")):
        raise InputError(f"--backgrounds {settings.backgrounds} needs labeled images in every split")
    cut = round(len(training) * (1 - VALIDATION_DIGITS))
    parts = {
        "train": (training, slice(cut)),
        "val": (training, slice(cut, None)),
        "test": (test, slice(None)),
    }
    worlds = {}
    for split, (source, part) in parts.items():
        rows = photos.rows(split, labeled=True)
        # At full brightness the digit is so hard to pick out that short runs never start to learn it.
        pixels = torch.from_numpy(photos.pixels[rows] // 2)
        worlds[split] = World(source.data[part], pixels, source.targets[part].numpy(), photos.labels[rows, 0])
    return worlds, photos.targets[0]


def still_frames(settings: DataSettings) -> Dataset:
    """Single frames, labeled by one factor. The position is the digit's left edge, in pixels."""
    name = " and ".join(settings.target) or "digit"
    if name not in TARGETS:
        raise InputError(f"--target is {name!r}: moving-mnist has {', '.join(TARGETS)}")
    worlds, photo_target = open_worlds(settings)
    held_out = min(settings.scenes, 1000)
    counts = {"train": settings.scenes, "val": held_out, "test": 2 * held_out}
    if settings.unlabeled_scenes:  # Drawn last, so that the other frames do not depend on their number
        counts["unlabeled"] = settings.unlabeled_scenes
    splits = ["train" if part == "unlabeled" else part for part in counts]
    pixels, targets = [], []
    with torch.random.fork_rng(devices=[]):
        for number, ((part, count), split) in enumerate(zip(counts.items(), splits, strict=True)):
            if part == split:
                torch.default_generator.manual_seed(3 * settings.split_seed + number)
            world = worlds[split]
            scenes = world.draw(count)
            rarity = (settings.tail if split == "train" else 1.0) ** -torch.linspace(0, 1, REACH + 1)
            scenes.position[:, 1] = torch.multinomial(rarity, count, replacement=True)
            pixels.append(world.render(scenes, range(1))[:, 0].numpy())
            labels = (
                world.digit_classes[scenes.digit],
                world.photo_classes[scenes.background],
                scenes.position[:, 1],
            )
            targets.append(np.asarray(labels[TARGETS.index(name)], float) if part == split else np.full(count, np.nan))
    kinds = Target(name, tuple("0123456789"), ordered=False), replace(photo_target, name=name), Target(name)
    frames = np.concatenate(pixels)
    hashes = np.frombuffer(b"".join(hashlib.sha256(frame).digest()[:8] for frame in frames), np.uint64)
    sizes = ", ".join(f"{count:,} {part}" for part, count in counts.items())
    return Dataset(
        pixels=frames,
        names=[f"{part}/{number}" for part, count in counts.items() for number in range(count)],
        hashes=hashes,
        groups=hashes,
        labels=np.concatenate(targets)[:, None],
        splits=np.repeat(splits, list(counts.values())),
        targets=(kinds[TARGETS.index(name)],),
        preprocessing=Preprocessing((CANVAS, CANVAS)),
        gray=False,
        notes=(f"Colorful Moving-MNIST, labeled by {name}: {sizes}.",),
    )
