"""Which images train, which are held out, and which must be left out so that nothing leaks.

Images that are identical or share a group are *kin*, and so are their kin in turn. Kin stay on one side.
"""

from functools import lru_cache

import numpy as np
import pandas as pd

from viewlearn.data.locating import fold

_SPELLINGS = {
    "train": ("train", "training", "trn"),
    "val": ("val", "valid", "validation", "validate", "dev", "development"),
    "test": ("test", "testing", "holdout"),
    "unlabeled": ("unlabeled", "unlabelled"),
}
_SHARE = 0.1
# Validation images calibrate the intervals, so up to this many they get a fifth of the labels.
_ENOUGH_VALIDATION = 200


@lru_cache(maxsize=256)
def split_named(word: str) -> str | None:
    """The split that a cell or a folder's name means, if any."""
    return next((split for split, spellings in _SPELLINGS.items() if fold(word) in spellings), None)


def find_kin(hashes: np.ndarray, groups: list[str]) -> np.ndarray:
    """For each image, the smallest hash among its kin: a name that the order of the rows cannot change."""
    leaders: dict[int, int] = {}

    def leader(image: int) -> int:
        while (above := leaders.get(image, image)) != image:
            leaders[image] = image = leaders.get(above, above)
        return image

    members: dict[str, int] = {}
    for image, group in zip(hashes.tolist(), groups, strict=True):
        if group:
            low, high = sorted((leader(image), leader(members.setdefault(group, image))))
            leaders[high] = low
    return np.array([leader(image) for image in hashes.tolist()], np.uint64)


def assign_splits(given: list[str], targets: np.ndarray, kin: np.ndarray, seed: int | None) -> np.ndarray:
    """The given splits without their leaks, completed by drawing what the data does not hold out itself."""
    splits = np.array([split or "train" for split in given], "U8")
    _exclude_leaks(splits, kin)
    if "val" not in given and seed is not None:
        free = np.flatnonzero((splits == "train") & ~np.isnan(targets))
        splits[free] = _draw(targets[free], kin[free], seed, with_test=not any(given))
        _exclude_leaks(splits, kin)
    return splits


def _exclude_leaks(splits: np.ndarray, kin: np.ndarray) -> None:
    for held_out, lower in (("test", ("train", "val")), ("val", ("train",))):
        splits[np.isin(splits, lower) & np.isin(kin, kin[splits == held_out])] = "excluded"


def _draw(targets: np.ndarray, kin: np.ndarray, seed: int, with_test: bool) -> np.ndarray:
    """Lines the families of kin up by target, in random order among equals, and takes them at even steps."""
    if not len(targets):
        return np.array([], str)
    highest = pd.Series(targets).groupby(kin).max()
    strata = _strata(highest.to_numpy())
    order = np.lexsort((np.random.default_rng(abs(seed)).random(len(strata)), strata))
    # The first of each stratum stays, so that training sees even a grade with one image.
    spare = highest.index.to_numpy()[order][1:][np.diff(strata[order]) == 0]
    share = np.clip(_ENOUGH_VALIDATION / len(targets), _SHARE, 2 * _SHARE)
    val, test = max(1, round(share * len(strata))), with_test * max(1, round(_SHARE * len(strata)))
    held_out = _evenly(spare, val + test)
    tested = _evenly(held_out, min(round(len(held_out) * test / (val + test)), len(held_out) - 1))
    return np.select([np.isin(kin, tested), np.isin(kin, held_out)], ["test", "val"], "train")


def _strata(targets: np.ndarray) -> np.ndarray:
    """A stratum per value; where most values occur once, one per run of about ten neighbors."""
    values, strata = np.unique(targets, return_inverse=True)
    if 2 * len(values) <= len(targets):
        return strata
    return np.searchsorted(np.sort(targets), targets) // 10


def _evenly(items: np.ndarray, count: int) -> np.ndarray:
    count = max(0, min(count, len(items)))
    return items[((np.arange(count) + 0.5) * len(items) / max(count, 1)).astype(int)]
