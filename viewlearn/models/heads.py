"""`ordinal`'s heads under the names that users type, and the scale that they share."""

import inspect
from typing import Any

import numpy as np

import ordinal
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.config import HeadConfig
from viewlearn.settings.shared import HeadName

HEADS: dict[str, type[ordinal.Head]] = {
    "l1": ordinal.L1,
    "mse": ordinal.MSE,
    "balanced-mse": ordinal.BalancedMSE,
    "sord": ordinal.SORD,
    "hca": ordinal.HCA,
    "coral": ordinal.CORAL,
    "corn": ordinal.CORN,
    "classes": ordinal.Classes,
}
FLAGS = {"split": "hierarchy", "shared": "k-rank"}  # Where a flag is not named as the head's option is


def build_head(config: HeadConfig, width: int) -> ordinal.Head:
    accepted = inspect.signature(HEADS[config.name]).parameters
    if foreign := [name for name in config.options if name not in accepted]:
        raise InputError(f"the head {config.name} does not take --{FLAGS.get(foreign[0], foreign[0])}")
    try:
        return HEADS[config.name](width, ordinal.Scale.from_dict(config.scale), **config.options)
    except ValueError as error:
        raise InputError(f"the head {config.name}: {error}") from error


def head_for(
    dataset: Dataset,
    name: HeadName | None,
    period: float | None,
    *,
    default: HeadName = "sord",
    options: dict[str, Any] | None = None,
    bins: int | None = None,
) -> HeadConfig:
    """The head `name`, or else the one that suits the target, on the scale of the training labels."""
    target = dataset.target
    if target is None or not len(dataset.rows("train", labeled=True)):
        raise InputError("this needs labeled training images: a table with a target, or a folder per grade")
    if period:
        if name not in (None, "sord"):
            raise InputError(f"--period needs the head sord, not {name}")
        name, options = "sord", {"distance": "circular", "period": period} | (options or {})
    name = name or (default if target.ordered else "classes")
    if name != "classes" and not target.ordered:
        raise InputError(
            f"the head {name} needs an order, and {target.name!r} holds words "
            f"({', '.join(target.levels[:10])}): give --levels, lowest first, or use --head classes"
        )
    scale = training_scale(dataset, as_classes=name == "classes", bins=bins)
    if np.spacing(np.abs(scale.values).max().astype("f4")) > scale.step / 10:
        raise InputError(
            f"{target.name!r} varies too little for its size to fit float32: subtract {scale.values[0]:.10g}"
        )
    return HeadConfig(name=name, options=options or {}, scale=scale.to_dict(), target=target)


def training_scale(dataset: Dataset, *, as_classes: bool = False, bins: int | None = None) -> ordinal.Scale:
    """Counts come from training alone, but a grade that only other splits hold keeps its place."""
    assert dataset.target is not None
    targets = dataset.targets[dataset.rows("train", labeled=True)]
    if len(np.unique(targets)) < 2:
        raise InputError(f"every training image has the same {dataset.target.name}: two or more values are needed")
    try:
        if dataset.target.levels:
            return ordinal.Scale.from_targets(targets, ranks=np.arange(len(dataset.target.levels)))
        scale = ordinal.Scale.from_targets(targets, bins)
        grades = np.unique(dataset.targets[~np.isnan(dataset.targets)])
        return ordinal.Scale.from_targets(targets, ranks=grades) if as_classes or scale.discrete else scale
    except ValueError as error:
        raise InputError(f"{dataset.target.name!r}: {error}") from error
