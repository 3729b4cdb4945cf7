"""`viewlearn check`: read the data as training would, and say what was found."""

from pathlib import Path
from typing import Any

import numpy as np

from viewlearn.console import say
from viewlearn.data import Dataset, check_dataset
from viewlearn.errors import InputError
from viewlearn.models.heads import head_for
from viewlearn.runs import Result
from viewlearn.settings import CheckSettings
from viewlearn.commands.inputs import MOVING_MNIST, data_options, open_data, stored_side
from viewlearn.models.initialization import Initialization

BARS, BAR_LENGTH = 20, 40


def check(data: str | Path | None = None, **options: Any) -> Result:
    """`metrics` lists the `notes`, the `leaks` that training leaves out, and the `problems` that prevent it."""
    settings = CheckSettings.resolve(data=data, **options)
    if settings.data == MOVING_MNIST:
        say(*_histogram(dataset := open_data(settings, 64)))
        return Result(Path(settings.data), {"notes": list(dataset.notes), "leaks": [], "problems": []})
    # At the default encoder's size, so that training finds the images decoded.
    default = Initialization.at(None, None, None, None)
    found = check_dataset(
        settings.data,
        size=lambda typical: stored_side(typical, default.size_for(typical)),
        **data_options(settings),
    )
    say(*found.notes, *(_histogram(found.dataset) if found.dataset else ()), *found.leaks)
    findings = {name: list(getattr(found, name)) for name in ("notes", "leaks", "problems")}
    if found.dataset and len(found.dataset.rows("train", labeled=True)):
        try:
            head_for(found.dataset, None, None)
        except InputError as error:
            findings["problems"].append(str(error))
    return Result(Path(settings.data), findings)


def _histogram(dataset: Dataset) -> list[str]:
    targets = dataset.targets[dataset.rows("train", labeled=True)]
    if dataset.target is None or not len(targets):
        return []
    values, counts = np.unique(targets, return_counts=True)
    if dataset.target.levels:
        names = [dataset.target.levels[int(value)] for value in values]
    elif len(values) <= BARS:
        names = [f"{value:.10g}" for value in values]
    else:
        counts, edges = np.histogram(targets, BARS)
        names = [f"from {edge:.6g}" for edge in edges[:-1]]
    width = max(map(len, names))
    bars = (
        f"  {name:>{width}} {count:>7,} {'█' * int(np.ceil(BAR_LENGTH * count / counts.max()))}"
        for name, count in zip(names, counts, strict=True)
    )
    return [f"Training labels of {dataset.target.name!r}:", *bars]
