"""The target scale: its ranks, and how many training samples each one has."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ordinal.binning import MAX_BINS, choose_ranks
from ordinal.checks import Floats, Integers, Numbers, finite_array, finite_columns
from ordinal.stray_labels import strays
from ordinal.tails import spike_values


@dataclass(frozen=True, eq=False)
class Scale:
    """K increasing ranks in the target's units. A target belongs to the bin of its nearest rank.

    Attributes:
        values: (K,) the ranks, a read-only array.
        counts: (K,) training samples per bin, a read-only array.
        discrete: whether the ranks are grades, with nothing in between.
        long_tailed: whether heads measure distance in ranks, so that 1 to 2 can be as far as 1,000 to 1,100.
        spikes: the indices of ranks that hold much of the mass, such as zero. They are predicted exactly.
        strays: training targets that were taken for typos or codes. They have no rank, no count and no loss.
    """

    values: Floats
    counts: Integers
    discrete: bool
    long_tailed: bool = False
    spikes: tuple[int, ...] = ()
    strays: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        values, counts = finite_columns(ranks=self.values, counts=self.counts)
        if len(values) < 2 or (np.diff(values) <= 0).any():
            raise ValueError(f"ranks must be two or more increasing numbers, got {values.tolist()}")
        for name, array in (("values", values), ("counts", counts.astype(np.int64))):
            array.setflags(write=False)
            object.__setattr__(self, name, array)

    @classmethod
    def from_targets(cls, targets: Numbers, bins: int | None = None, *, ranks: Numbers | None = None) -> Self:
        """The scale of training targets of any shape. Give a number of `bins`, the `ranks`, or neither.

        Named ranks are grades if every target is one of them. Strays are left out, with a warning.
        """
        targets = finite_array("targets", targets).ravel()
        if targets.size == 0 or targets.min() == targets.max():
            found = f"only the value {targets[0]:g}" if targets.size else "none"
            raise ValueError(f"training targets need at least two different values, got {found}")
        if bins is not None and ranks is not None:
            raise ValueError("give either bins or ranks, not both")
        if bins is not None and not 2 <= bins <= MAX_BINS:
            raise ValueError(f"bins must be between 2 and {MAX_BINS}, got {bins}")

        stray = strays(targets)
        if ranks is None:
            values, discrete, long_tailed = choose_ranks(targets[~stray], bins)
        else:
            values, discrete, long_tailed = finite_array("ranks", ranks), True, False
        scale = cls(values, np.zeros(values.shape, dtype=np.int64), discrete, long_tailed)
        stray &= (targets < values[0] - scale.tolerance) | (targets > values[-1] + scale.tolerance)
        return scale._counting(targets[~stray], np.unique(targets[stray]))

    def _counting(self, targets: Floats, left_out: Floats) -> Self:
        """These ranks, with the counts and the spikes of the targets."""
        if left_out.size:
            named = ", ".join(f"{value:g}" for value in left_out[:5])
            warnings.warn(f"targets that look like typos or codes for missing are left out: {named}", stacklevel=3)
        discrete = self.discrete and bool(self.holds(targets).all())
        spikes = spike_values(targets)
        index = self.index(spikes)
        on_rank = np.abs(self.values[index] - spikes) <= self.tolerance
        return replace(
            self,
            counts=np.bincount(self.index(targets), minlength=len(self)),
            discrete=discrete,
            spikes=() if discrete else tuple(index[on_rank].tolist()),
            strays=tuple(left_out.tolist()),
        )

    @property
    def axis(self) -> "Scale":
        """The scale on which heads measure distance: this one or, for a long tail, its ranks numbered from 0."""
        if not self.long_tailed:
            return self
        return Scale(np.arange(len(self), dtype=np.float64), self.counts, self.discrete, spikes=self.spikes)

    @property
    def edges(self) -> Floats:
        """(K + 1,) bin edges: halfway between ranks, and half a gap beyond the outer ones."""
        first, last = 2 * self.values[0] - self.values[1], 2 * self.values[-1] - self.values[-2]
        padded = np.concatenate([[first], self.values, [last]])
        return (padded[:-1] + padded[1:]) / 2

    @property
    def step(self) -> float:
        """The smallest gap between ranks."""
        return float(np.diff(self.values).min())

    @property
    def tolerance(self) -> float:
        """Targets this close differ by rounding alone."""
        return self.step / 1000

    @property
    def mean(self) -> float:
        """The mean of the binned training targets, which a wild outlier cannot move far."""
        return float(np.average(self.values, weights=self.counts))

    @property
    def spread(self) -> float:
        """The standard deviation of the binned training targets, at least half a step."""
        variance = np.average((self.values - self.mean) ** 2, weights=self.counts)
        return max(float(np.sqrt(variance)), self.step / 2)

    def index(self, targets: Numbers) -> Integers:
        """The bin of each target, in the targets' shape. Those beyond the ends go to the outer bins."""
        return np.searchsorted(self.edges[1:-1], finite_array("targets", targets))

    def holds(self, targets: Numbers) -> np.ndarray:
        """Whether each target is one of the grades or, on other scales, lies within the edges."""
        targets = finite_array("targets", targets)
        if self.discrete:
            return np.abs(targets - self.values[self.index(targets)]) <= self.tolerance
        return (self.edges[0] <= targets) & (targets <= self.edges[-1])

    def to_dict(self) -> dict[str, Any]:
        plain = {"values": self.values.tolist(), "counts": self.counts.tolist(), "discrete": self.discrete}
        shape = {"long_tailed": self.long_tailed, "spikes": list(self.spikes), "strays": list(self.strays)}
        return plain | {name: value for name, value in shape.items() if value}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        return cls(
            saved["values"],
            saved["counts"],
            saved["discrete"],
            saved.get("long_tailed", False),
            tuple(saved.get("spikes", ())),
            tuple(saved.get("strays", ())),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scale) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple(self.values))
