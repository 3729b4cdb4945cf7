"""`viewlearn demo`: `fit` on pictures made from the digits and photos that scikit-learn ships."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

from viewlearn.commands.fit import fit
from viewlearn.console import say
from viewlearn.data import write_table
from viewlearn.errors import InputError
from viewlearn.runs import Result, new_folder
from viewlearn.settings import DemoSettings

SIDE, CELLS = 48, 4
MOST_DIGITS = 14
TAIL = 0.75  # Each count is this much rarer than the one before
IMAGES = {"train": 200, "val": 200, "test": 600, "unlabeled": 4000}


def demo(**options: Any) -> Result:
    """Learn to count handwritten digits on photos, from few labels that are mostly low counts."""
    settings = DemoSettings.resolve(**options)
    folder = settings.out or new_folder("demo")
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} exists and is not empty: choose another --out")
    say(f"Drawing {sum(IMAGES.values()):,} photos with 1 to {MOST_DIGITS} digits on each. The task is to count them.")
    # The folder's name begins with a dot because a run claims only a folder that looks empty.
    table = demo_data(folder / ".data", settings.seed)
    return fit(table, out=folder, minutes=settings.minutes, seed=settings.seed, init="none")


def demo_data(folder: str | Path, seed: int = 0, images: dict[str, int] = IMAGES) -> Path:
    """Write the demo's pictures and return their table. Counts are long-tailed in training, and even elsewhere."""
    random = np.random.default_rng(seed)
    digits, photos = load_digits().images / 16, [Image.fromarray(photo) for photo in load_sample_images().images]
    folder = Path(folder)
    if (folder / "images").exists() or (folder / "labels.csv").exists():
        raise InputError(f"{folder} already holds images or labels: choose another folder")
    (folder / "images").mkdir(parents=True)
    rows: list[dict[str, object]] = []
    for split, number in images.items():
        chances = (TAIL if split in ("train", "unlabeled") else 1.0) ** np.arange(MOST_DIGITS)
        for count in 1 + random.choice(MOST_DIGITS, number, p=chances / chances.sum()):
            path = f"images/{len(rows):05}.png"
            _draw(random, photos, digits[random.choice(len(digits), count)]).save(folder / path, compress_level=1)
            labeled = split != "unlabeled"
            rows.append({"path": path, "count": str(count) if labeled else "", "split": split if labeled else "train"})
    write_table(pd.DataFrame(rows), folder / "labels.csv")
    return folder / "labels.csv"


def _draw(random: np.random.Generator, photos: list[Image.Image], digits: np.ndarray) -> Image.Image:
    """A patch of a photo, with each digit in its own cell and in an ink of its own."""
    photo, side = photos[random.integers(len(photos))], int(random.integers(SIDE, 4 * SIDE))
    left, top = random.integers((photo.width - side, photo.height - side)).tolist()
    picture = photo.resize((SIDE, SIDE), box=(left, top, left + side, top + side))
    cell = SIDE // CELLS
    for digit, place in zip(digits, random.permutation(CELLS**2), strict=False):
        corner = np.array(divmod(place, CELLS)) * cell + random.integers(cell - 7, size=2)
        ink = tuple(random.integers(256, size=3).tolist())
        picture.paste(ink, tuple(corner.tolist()), Image.fromarray((255 * digit).astype("u1")))
    return picture
