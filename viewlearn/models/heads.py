"""`ordinal`'s heads under the names that users type."""

import inspect
from typing import Any

import ordinal
from viewlearn.data import Dataset, Target
from viewlearn.errors import InputError
from viewlearn.models.config import ReadoutConfig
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


def build_head(config: ReadoutConfig, width: int, scale: ordinal.Scale) -> ordinal.Head:
    kind = ordinal.KernelRidge if config.head == "kernel-ridge" else HEADS[config.head]
    accepted = inspect.signature(kind).parameters
    if foreign := [name for name in config.options if name not in accepted]:
        raise InputError(f"the head {config.head} does not take --{FLAGS.get(foreign[0], foreign[0])}")
    try:
        return kind(width, scale, **config.options)
    except ValueError as error:
        raise InputError(f"the head {config.head}: {error}") from error


def heads_for(
    dataset: Dataset, name: HeadName | None, default: HeadName = "sord", options: dict[str, Any] | None = None
) -> list[ReadoutConfig]:
    """For each target the head `name`, or else the one that suits it."""
    return [
        _head_for(target, name, default, options or {}).model_copy(update={"target": column})
        for column, target in enumerate(dataset.targets)
    ]


def _head_for(target: Target, name: HeadName | None, default: HeadName, options: dict[str, Any]) -> ReadoutConfig:
    if target.period:
        if name not in (None, "sord"):
            raise InputError(f"--period needs the head sord, not {name}")
        name, options = "sord", {"distance": "circular", "period": target.period} | options
    name = name or (default if target.ordered else "classes")
    if name != "classes" and not target.ordered:
        raise InputError(
            f"the head {name} needs an order, and {target.name!r} holds words "
            f"({', '.join(target.levels[:10])}): give --levels, lowest first, or use --head classes"
        )
    return ReadoutConfig(head=name, options=options)
