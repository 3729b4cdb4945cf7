"""A data set as the rest of the package sees it."""

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Target:
    """What the labels mean.

    Without `levels`, targets are the user's numbers; with them, targets are indices into `levels`.
    Words that came without an order are classes: sorted, and not `ordered`.
    """

    name: str
    levels: tuple[str, ...] = ()
    ordered: bool = True


@dataclass(frozen=True)
class Reading:
    """How files become pixels. It is saved with a model, so that prediction reads as training did.

    The whole image is resized to a square of side `size`. `white` is the value that means white in
    files deeper than 8 bits.
    """

    size: int
    white: float | None = None


@dataclass(frozen=True)
class Dataset:
    """Decoded images with their targets and splits, one row each."""

    pixels: np.ndarray  # (N, size, size, 3) uint8, memory-mapped and copy-on-write
    names: list[str]  # As the table gave them, or relative to the folder
    hashes: np.ndarray  # (N,) uint64 of the upright pixels, before resizing
    targets: np.ndarray  # (N,) float64, NaN when unlabeled
    splits: np.ndarray  # (N,) "train", "val", "test" or "excluded"
    target: Target | None
    reading: Reading
    gray: bool
    notes: tuple[str, ...]  # What was read and how, what was left out and why

    def rows(self, split: str, *, labeled: bool = False) -> np.ndarray:
        """The indices of a split's images, or of those among them that have a target."""
        chosen = self.splits == split
        if labeled:
            chosen &= ~np.isnan(self.targets)
        return np.flatnonzero(chosen).astype(np.int64)

    @property
    def fingerprint(self) -> str:
        """Changes when an image, a target, a split or the order of the rows does."""
        parts = self.hashes.tobytes(), self.targets.tobytes(), " ".join(self.splits.tolist()).encode()
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
