"""Opens a stage's DATA, at the size that its encoder needs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from viewlearn.console import say
from viewlearn.data import Dataset, load_dataset
from viewlearn.data.moving_mnist import still_frames
from viewlearn.settings import DataSettings

MOVING_MNIST = "moving-mnist"
SHARED_SIDE = 128


def data_options(settings: DataSettings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in ("target", "group", "levels", "unlabeled", "split_seed")}


def open_data(settings: DataSettings, size: int | Callable[[int], int], white: float | None = None) -> Dataset:
    if settings.data == MOVING_MNIST:
        dataset = still_frames(settings)
    else:
        dataset = load_dataset(settings.data, size=size, white=white, **data_options(settings))
    _echo(dataset.notes)
    return dataset


@lru_cache(maxsize=1)
def _echo(notes: tuple[str, ...]) -> None:
    """Stages in a row read the same data, and say so once."""
    say(*notes)


def stored_side(typical: int, image_size: int) -> int:
    """Somewhat above the encoder's size, so that crops keep detail, and never above the files' own.

    Sizes up to 128 share one store, so the stages of a chain decode the files only once.
    """
    return min(typical, SHARED_SIDE if image_size <= SHARED_SIDE else image_size * 8 // 7)
