"""A data set as the rest of the package sees it."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from viewlearn.data.preprocessing import Preprocessing

SUGGESTED_COLUMN = "suggested"  # Marks the rows that `suggest` chose


@dataclass(frozen=True)
class Target:
    """What one column of labels means.

    Without `levels`, labels are the user's numbers; with them, labels are indices into `levels`.
    Words that came without an order are classes: sorted, and not `ordered`. A `period` is one full turn of a
    target that wraps around.
    """

    name: str
    levels: tuple[str, ...] = ()
    ordered: bool = True
    period: float | None = None


@dataclass(frozen=True)
class Dataset:
    """Decoded images with their labels, groups and splits, one row each."""

    pixels: np.ndarray  # (N, height, width, 3) uint8, memory-mapped
    names: list[str]  # As the table gave them, or relative to the folder
    hashes: np.ndarray  # (N,) uint64 of the upright pixels, before resizing
    labels: np.ndarray  # (N, targets) float64, NaN where there is none
    targets: tuple[Target, ...]  # Empty when no image is labeled
    groups: np.ndarray  # (N,) uint64: equal for the images of one patient, and for copies of one picture
    splits: np.ndarray  # (N,) "train", "val", "test" or "excluded"
    preprocessing: Preprocessing
    gray: bool
    notes: tuple[str, ...]  # What was read and how, what was left out and why
    files: list[str] = field(default_factory=list)  # Absolute paths, where the images are files
    columns: dict[str, list[str]] = field(default_factory=dict)  # The table's columns as text, by their headers
    group_names: list[str] = field(default_factory=list)  # The user's own name, or else one image's name
    group_column: str = ""  # The header of the column that named the groups
    extra: int = 0  # How many of the last rows came from `unlabeled`

    @property
    def suggested(self) -> np.ndarray:
        """(N,) whether `suggest` chose a row. Such rows are no random sample."""
        cells = self.columns.get(SUGGESTED_COLUMN) or [""] * len(self.hashes)
        return np.array([cell.lower() in ("yes", "true", "1") for cell in cells], bool)

    @property
    def labeled(self) -> np.ndarray:
        """(N,) whether a row has a label for any target."""
        return ~np.isnan(self.labels).all(1)

    def rows(self, *splits: str, labeled: bool | None = None) -> np.ndarray:
        """The indices of the images in these splits: all, or only the labeled or the unlabeled ones."""
        chosen = np.isin(self.splits, splits)
        return np.flatnonzero(chosen if labeled is None else chosen & (self.labeled == labeled))

    @property
    def fingerprint(self) -> str:
        """Changes when an image, a label, a group, a split or the order of the rows does."""
        parts = (
            self.hashes.tobytes(),
            self.labels.tobytes(),
            self.groups.tobytes(),
            " ".join(self.splits.tolist()).encode(),
        )
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
