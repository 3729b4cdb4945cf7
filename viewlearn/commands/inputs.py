"""Opens a verb's DATA, at the size that its encoder needs."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from viewlearn.console import say
from viewlearn.data import Dataset, Images, Preprocessing, load_dataset, to_files
from viewlearn.errors import InputError
from viewlearn.settings import DataSettings, RunSettings
from viewlearn.settings.inference import ImageSettings
from viewlearn.sizes import Size, stored_size

if TYPE_CHECKING:
    from viewlearn.models.initialization import Initialization

MOVING_MNIST = "moving-mnist"
Kind = TypeVar("Kind", bound=ImageSettings)


def open_data(
    settings: DataSettings, size: Preprocessing | Callable[[Size, int], Size], echo: bool = True, **options: Any
) -> Dataset:
    """`size` and `options` are those of `load_dataset`. `echo` prints its notes."""
    if settings.data == MOVING_MNIST:
        from viewlearn.data.moving_mnist import still_frames  # It needs torch, and `check` does without.

        dataset = still_frames(settings)
    else:
        dataset = load_dataset(settings.data, size=size, **settings.data_options() | options)
    if echo:
        _echo(dataset.notes)
    return dataset


def open_for(settings: RunSettings, start: "Initialization") -> Dataset:
    """The data of a new run, stored as its encoder needs it."""
    from viewlearn.runs import refuse_finished  # It needs torch, and `check` does without.

    refuse_finished(settings.out)
    return open_data(settings, lambda typical, _: stored_size(typical, start.size_for(typical)))


def in_files(data: Any, options: dict[str, Any]) -> dict[str, Any]:
    """A verb's options, with data in memory written to the cache, so that config.yaml can name it."""
    given = {"data": data, "unlabeled": options.get("unlabeled")}
    files = {
        name: to_files(source, images=options.get("images")) for name, source in given.items() if source is not None
    }
    return options | files


def image_settings(kind: type[Kind], images: Images, **options: Any) -> tuple[Kind, Images]:
    """The settings of a verb that reads IMAGES, and those images: a path, or else as they are in memory."""
    in_memory = images is not None and not isinstance(images, str | os.PathLike)
    settings = kind.resolve(images="memory" if in_memory else images, **options)
    return settings, images if in_memory else settings.images


def held_out(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on without labels, and rows to measure on: validation, or else a few set aside."""
    training, validation = dataset.rows("train"), dataset.rows("val")
    if len(validation):
        return training, validation
    order = np.random.default_rng(0).permutation(training)
    aside = min(256, len(order) // 20)
    return np.sort(order[aside:]), order[:aside]


def require_color(dataset: Dataset, what: str) -> None:
    if dataset.gray:
        raise InputError(
            f"{what} splits an image by color, and these images are gray, so the views would share nothing: "
            "pretrain with --views simclr or --views infomin"
        )


@lru_cache(maxsize=1)
def _echo(notes: tuple[str, ...]) -> None:
    """Stages in a row read the same data, and say so once."""
    say(*notes)
