"""Groups: the images that must stay on one side of every split, as they share a patient or a picture."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from viewlearn.data.locating import fold
from viewlearn.data.numbers import NO_NUMBER

NO_GROUP = "none"  # As `--group`, it says that the images are unrelated


def group_key(name: str) -> str:
    """One spelling for `17`, `017` and `17.0`, as spreadsheets and pandas change them. Blank for `NA` and the like."""
    key = fold(name)
    if whole := re.fullmatch(r"0*(\d+)([.,]0+)?", key):
        return whole[1]
    return "" if key in NO_NUMBER or key == "none" else key


def find_groups(hashes: np.ndarray, names: Sequence[str], copies: np.ndarray | None = None) -> np.ndarray:
    """(N,) uint64, equal for rows that are linked by a name, by their pixels or as a pair in `copies` (M, 2).

    The number comes from the group's name where it has one, and else from its pixels. So it depends neither on the
    order of the rows nor on the labels, and a patient keeps it when images are added.
    """
    numbers = {name: _number(key) for name in set(names) if (key := group_key(name))}
    named = np.array([name in numbers for name in names], bool)
    # The top bit is set for images alone, so that a name's number is the least of its group.
    images = hashes | np.uint64(1 << 63)
    keys = np.where(named, np.array([numbers.get(name, 0) for name in names], np.uint64), images)
    pairs = np.concatenate([_equals(hashes), _equals(keys), *([] if copies is None else [copies])]).astype(int)
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(hashes),) * 2)
    return pd.Series(keys).groupby(connected_components(links, directed=False)[1]).transform("min").to_numpy()


def name_groups(groups: np.ndarray, names: Sequence[str], paths: Sequence[str]) -> list[str]:
    """For each row, the first of the user's names in its group, or else the first of its paths."""
    first: dict[int, tuple[bool, int, str]] = {}
    for group, name, path in zip(groups.tolist(), names, paths, strict=True):
        offer = (False, len(name), name) if name and group_key(name) else (True, 0, path)
        first[group] = min(offer, first.get(group, offer))
    return [first[group][2] for group in groups.tolist()]


def _number(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode(errors="backslashreplace")).digest()[:8]) >> 1


def _equals(values: np.ndarray) -> np.ndarray:
    """(N, 2): each row, and the first row with its value."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(values)), firsts[inverse]], 1)
