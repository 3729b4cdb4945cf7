"""`viewlearn check`: read the data as training would, and say what was found."""

from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.commands.inputs import MOVING_MNIST, in_files, open_data
from viewlearn.console import say
from viewlearn.data import Dataset, Findings, Target, check_dataset, write_preview
from viewlearn.errors import InputError
from viewlearn.models.scales import training_scales
from viewlearn.result import Result
from viewlearn.settings import CheckSettings
from viewlearn.sizes import Size, default_size, stored_size

BARS, BAR_LENGTH = 20, 40


def check(data: Any = None, **options: Any) -> Result:
    """`metrics` lists the `notes`, the `leaks` that training leaves out, and the `problems` that prevent it."""
    settings = CheckSettings.resolve(**in_files(data, options))

    def size(typical: Size, count: int) -> Size:
        """That of training, so that it finds the images decoded."""
        return stored_size(typical, settings.image_size or default_size(typical))

    if settings.data == MOVING_MNIST:
        frames = open_data(settings, size)
        found = Findings(frames.notes, dataset=frames)
    else:
        found = check_dataset(settings.data, size=size, **settings.data_options())
        say(*found.notes)
    problems = list(found.problems)
    if dataset := found.dataset:
        labels = dataset.labels[dataset.rows("train")]
        for target, column in zip(dataset.targets, labels.T, strict=True):
            say(*_histogram(target, column[~np.isnan(column)]))
        problems += _obstacles(dataset)
    say(*found.leaks)
    if settings.preview and dataset:
        height, width = settings.image_size or default_size(dataset.preprocessing.size)
        write_preview(dataset, (height, width), settings.preview)
        say(f"Wrote {settings.preview}, with images of {height} × {width}.")
    elif settings.preview:
        say("There is no preview until the problems are mended.")
    return Result(Path(settings.data), {"notes": list(found.notes), "leaks": list(found.leaks), "problems": problems})


def _obstacles(dataset: Dataset) -> list[str]:
    """What keeps labels that were read well from being trained on."""
    try:
        if len(dataset.rows("train", labeled=True)):
            training_scales(dataset)
    except InputError as error:
        return [str(error)]
    return []


def _histogram(target: Target, labels: np.ndarray) -> list[str]:
    if not len(labels):
        return []
    values, counts = np.unique(labels, return_counts=True)
    if target.levels:
        names = [target.levels[int(value)] for value in values]
    elif len(values) <= BARS:
        names = [f"{value:.10g}" for value in values]
    else:
        counts, edges = np.histogram(labels, BARS)
        names = [f"from {edge:.6g}" for edge in edges[:-1]]
    width = max(map(len, names))
    bars = (
        f"  {name:>{width}} {count:>7,} {'█' * int(np.ceil(BAR_LENGTH * count / counts.max()))}"
        for name, count in zip(names, counts, strict=True)
    )
    return [f"Training labels of {target.name!r}:", *bars]
