"""Refusals of bad input, worded once."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:  # Scales and stray labels do without torch, which is slow to import.
    from torch import Tensor

Numbers: TypeAlias = Union[ArrayLike, "Tensor"]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]


def finite_array(name: str, numbers: Numbers) -> Floats:
    """A float64 copy of a list, an array or a tensor on any device."""
    if hasattr(numbers, "detach"):
        numbers = numbers.detach().cpu().double().numpy()
    array = np.array(numbers, dtype=np.float64)
    bad = np.flatnonzero(~np.isfinite(array))
    if bad.size:
        raise ValueError(f"{name} must be finite, got {array.flat[bad[0]]} at position {bad[0]}")
    return array


def finite_columns(**columns: Numbers) -> list[Floats]:
    """The arguments as float64 arrays, all of one shape (N,)."""
    arrays = [finite_array(name, numbers) for name, numbers in columns.items()]
    if any(array.shape != (arrays[0].size,) for array in arrays):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in zip(columns, arrays, strict=True))
        raise ValueError(f"expected one number per sample, in shape (N,), got {shapes}")
    return arrays


def check_batch(features: "Tensor", targets: "Tensor") -> None:
    """Require features (..., width) and finite targets (...)."""
    if features.ndim < 2 or targets.shape != features.shape[:-1]:
        raise ValueError(
            "features of shape (..., width) need targets of shape (...), "
            f"got features {tuple(features.shape)} and targets {tuple(targets.shape)}"
        )
    require(targets.isfinite().all(), "targets must be finite, got NaN or infinity")


def require(condition: "Tensor", message: str) -> None:
    """Raise on the CPU. Elsewhere assert on the device, because reading the answer would stall the step."""
    if condition.device.type != "cpu":
        import torch

        torch._assert_async(condition, message)
    elif not condition:
        raise ValueError(message)


def check_choice(name: str, value: object, accepted: Collection[str]) -> None:
    if value not in accepted:
        raise ValueError(f"{name} must be one of {', '.join(accepted)}; got {value!r}")


def check_positive(**settings: float | None) -> None:
    """Require every setting that is given to be positive and finite."""
    for name, value in settings.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, got {value!r}")
