"""Opens a verb's DATA, at the size that its encoder needs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from viewlearn.console import say
from viewlearn.data import Dataset, Preprocessing, load_dataset
from viewlearn.settings import DataSettings
from viewlearn.sizes import Size, default_size, stored_size

__all__ = ["MOVING_MNIST", "default_size", "open_data", "stored_size"]

MOVING_MNIST = "moving-mnist"


def open_data(settings: DataSettings, size: Preprocessing | Callable[[Size, int], Size], **options: Any) -> Dataset:
    """`size` and `options` are those of `load_dataset`."""
    if settings.data == MOVING_MNIST:
        from viewlearn.data.moving_mnist import still_frames  # It needs torch, and `check` does without.

        dataset = still_frames(settings)
    else:
        dataset = load_dataset(settings.data, size=size, **settings.data_options() | options)
    _echo(dataset.notes)
    return dataset


@lru_cache(maxsize=1)
def _echo(notes: tuple[str, ...]) -> None:
    """Stages in a row read the same data, and say so once."""
    say(*notes)
