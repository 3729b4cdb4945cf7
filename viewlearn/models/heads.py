"""`ordinal`'s heads under the names that users type, and the scale that they share."""

import inspect
from typing import Any

import numpy as np

import ordinal
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.card import HeadCard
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


def build_head(card: HeadCard, width: int) -> ordinal.Head:
    accepted = inspect.signature(HEADS[card.name]).parameters
    if foreign := [name for name in card.options if name not in accepted]:
        raise InputError(f"the head {card.name} has no option {foreign[0]!r}")
    try:
        return HEADS[card.name](width, ordinal.Scale.from_dict(card.scale), **card.options)
    except ValueError as error:
        raise InputError(f"the head {card.name}: {error}") from error


def head_for(
    dataset: Dataset,
    name: HeadName | None,
    *,
    default: HeadName = "sord",
    options: dict[str, Any] | None = None,
    bins: int | None = None,
) -> HeadCard:
    """The head `name`, or else the one that suits the target, on the scale of the training labels."""
    target = dataset.target
    if target is None or not len(dataset.rows("train", labeled=True)):
        raise InputError("this needs labeled training images: a table with a target, or a folder per grade")
    name = name or (default if target.ordered else "classes")
    if name != "classes" and not target.ordered:
        raise InputError(
            f"the head {name} needs an order, and {target.name!r} holds words "
            f"({', '.join(target.levels[:10])}): give --levels, lowest first, or use --head classes"
        )
    scale = training_scale(dataset, as_classes=name == "classes", bins=bins)
    return HeadCard(name=name, options=options or {}, scale=scale.to_dict(), target=target)


def training_scale(dataset: Dataset, *, as_classes: bool = False, bins: int | None = None) -> ordinal.Scale:
    """Counts come from training alone, but a grade that only other splits hold keeps its place."""
    assert dataset.target is not None
    targets = dataset.targets[dataset.rows("train", labeled=True)]
    try:
        if dataset.target.levels:
            return ordinal.Scale.from_targets(targets, ranks=np.arange(len(dataset.target.levels)))
        scale = ordinal.Scale.from_targets(targets, bins)
        grades = np.unique(dataset.targets[~np.isnan(dataset.targets)])
        return ordinal.Scale.from_targets(targets, ranks=grades) if as_classes or scale.discrete else scale
    except ValueError as error:
        raise InputError(f"{dataset.target.name!r}: {error}") from error
