"""SimCLR's augmentation alone, at 96 px: the two-matrix form beside kornia's."""

import timeit

import torch

from benchmarks.harness import DEVICE, GPU, isolated, show
from benchmarks.rivals import SIZE, kornia_augmentation
from viewlearn import hardware
from viewlearn.views.augment import Augment

BATCH_SIZE = 512 if GPU else 128


def images_per_second(name: str) -> float:
    hardware.reuse_memory()  # For both, so that only the augmentation differs.
    pixels = torch.randint(256, (BATCH_SIZE, SIZE, SIZE, 3), dtype=torch.uint8, device=DEVICE)
    ours, theirs = Augment((SIZE, SIZE), 0.08, flip=True, jitter=1, blur=0.5, gray=0.2), kornia_augmentation()

    def augment() -> None:
        with hardware.mixed_precision() if name == "viewlearn" else hardware.float32(pixels.device):
            images = ours(pixels) if name == "viewlearn" else theirs(pixels.permute(0, 3, 1, 2) / 255)
        images[0, 0, 0, 0].item()

    return 10 * BATCH_SIZE / min(timeit.repeat(augment, number=10, repeat=3))


def main() -> None:
    speeds = {name: isolated(images_per_second, name) for name in ("kornia", "viewlearn")}
    show(
        "Augmentation", {name: {"views/s": speed, "ratio": speed / speeds["kornia"]} for name, speed in speeds.items()}
    )


if __name__ == "__main__":
    main()
