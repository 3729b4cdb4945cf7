"""Differences between targets that may wrap around, such as angles and hours."""

from typing import TypeVar

from torch import Tensor

from ordinal.checks import Floats

Array = TypeVar("Array", Tensor, Floats)


def wrapped(difference: Array, period: float | None) -> Array:
    """The shortest way round, in [−period / 2, period / 2]. Without a period, the difference itself."""
    if period is None:
        return difference
    return difference - period * (difference / period).round()
