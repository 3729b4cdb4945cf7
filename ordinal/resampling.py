"""95 % ranges that treat groups, such as patients, as the independent units."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike
from torch import Tensor

from ordinal.checks import Floats, Integers

Groups: TypeAlias = ArrayLike | Tensor | None
# Sample weights (B, N), in rows that sum to 1 → each figure (B,), NaN where it is undefined.
Figures: TypeAlias = Callable[[Floats], dict[str, Floats]]

# Fewer groups say too little about their own spread.
MIN_GROUPS = 5
# Resamples are drawn in blocks of about this many cells, which bounds the memory.
BLOCK_CELLS = 2_000_000


def group_numbers(groups: Groups, count: int) -> Integers:
    """A number (N,) for each sample's group name. Without groups, every sample is its own."""
    if groups is None:
        return np.arange(count)
    names = groups.cpu().numpy() if isinstance(groups, Tensor) else np.asarray(groups)
    if names.shape != (count,):
        raise ValueError(f"groups must name one group per sample, in shape ({count},), got {names.shape}")
    return np.unique(names.astype(str) if names.dtype == object else names, return_inverse=True)[1]


def check_bootstrap(bootstrap: int) -> None:
    if bootstrap < 0:
        raise ValueError(f"bootstrap must be a number of resamples, or 0 for none; got {bootstrap}")


def summarize(figures: Figures, groups: Integers, bootstrap: int, seed: int) -> dict[str, Any]:
    """Each figure and, unless `bootstrap` is 0, its `<name>_interval`. What is undefined is None."""
    distinct, groups = np.unique(groups, return_inverse=True)
    enough = len(distinct) >= MIN_GROUPS
    blocks = [figures(weights) for weights in _resamples(groups, bootstrap if enough else 0, seed)]
    summary: dict[str, Any] = {}
    for name, (value,) in figures(np.full((1, len(groups)), 1 / len(groups))).items():
        summary[name] = float(value) if np.isfinite(value) else None
        if bootstrap:
            draws = [block[name] for block in blocks]
            known = enough and summary[name] is not None
            summary[f"{name}_interval"] = _percentiles(np.concatenate(draws), len(distinct)) if known else None
    return summary


def share_interval(hits: np.ndarray, groups: Integers) -> list[float] | None:
    """Wilson's range for the share of hits, at the number of independent samples that the groups are worth.

    Resampling would call 10 hits out of 10 certain.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    count = len(np.bincount(groups))
    if count < MIN_GROUPS:
        return None
    share, z = hits.mean(), 1.96
    variance = np.sum(np.bincount(groups, hits - share) ** 2) * (_student(count) / z / len(hits)) ** 2
    # With no spread to measure, a group is worth one sample.
    size = min(share * (1 - share) / variance, len(hits)) if variance > 0 else count
    margin = z * np.sqrt(size * share * (1 - share) + z**2 / 4)
    return ((size * share + z**2 / 2 + np.array([-margin, margin])) / (size + z**2)).clip(0, 1).tolist()


def _resamples(groups: Integers, count: int, seed: int) -> Iterator[Floats]:
    """Blocks (B, N) of weights: how often each sample's group was drawn, in rows that sum to 1."""
    random, size = np.random.default_rng(seed), int(groups.max()) + 1
    block = max(BLOCK_CELLS // len(groups), 1)
    for start in range(0, count, block):
        draws = random.integers(size, size=(min(block, count - start), size))
        weights = np.stack([np.bincount(row, minlength=size)[groups] for row in draws])
        yield weights / weights.sum(1, keepdims=True)


def _percentiles(draws: Floats, groups: int) -> list[float] | None:
    """Plain percentiles are too narrow for few groups, so these lie as far out as Student's range would."""
    draws, tail = draws[np.isfinite(draws)], scipy.special.ndtr(-_student(groups))
    return np.quantile(draws, [tail, 1 - tail]).tolist() if draws.size else None


def _student(groups: int) -> float:
    """The half-width of a 95 % range, in standard errors that were estimated from the groups without correction."""
    return float(scipy.special.stdtrit(groups - 1, 0.975) * np.sqrt(groups / (groups - 1)))
