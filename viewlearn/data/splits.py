"""Which images train, which are held out, and which must be left out so that nothing leaks."""

import hashlib
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from viewlearn.data.locating import fold

TEST_SHARE, VAL_SHARE = 0.10, 0.15

_SPELLINGS = {
    "train": ("train", "training", "trn", "trainval"),
    "val": ("val", "valid", "validation", "validate", "dev", "development", "tune", "tuning"),
    "test": ("test", "testing", "tst", "holdout", "heldout"),
    "eval": ("eval", "evaluation"),  # Some mean val by it, and some test.
    "unlabeled": ("unlabeled", "unlabelled"),
    "excluded": ("excluded",),
}


@lru_cache(maxsize=256)
def split_named(word: str) -> str | None:
    """The split that a cell or a folder's name means, if any."""
    plain = "".join(filter(str.isalnum, fold(word))).removesuffix("set").removesuffix("data")
    return next((split for split, spellings in _SPELLINGS.items() if plain in spellings), None)


def read_splits(words: Collection[str]) -> dict[str, str | None]:
    """What each word means beside the others: `eval` is whichever of test and val is not given."""
    splits = {word: split_named(word) for word in set(words)}
    spare = next((split for split in ("test", "val") if split not in splits.values()), None)
    return {word: spare if split == "eval" else split for word, split in splits.items()}


def assign_splits(given: Sequence[str], labeled: np.ndarray, groups: np.ndarray, seed: int | None) -> np.ndarray:
    """The given splits without their leaks. With a seed, what the data does not hold out itself is drawn.

    Each group draws a lot from its own number and the seed alone, so no label and no other image can move it.
    Stratifying would: a group's place would then depend on the labels of all.
    """
    splits = np.array([split or "train" for split in given], "U8")
    _exclude_leaks(splits, groups)
    free = np.flatnonzero((splits == "train") & labeled)
    if seed is not None and "val" not in given and len(free):
        lots = _lots(groups[free], seed)
        splits[free] = _filled(_places(lots, with_test=not any(given)), lots)
        _exclude_leaks(splits, groups)
    return splits


def borrowed(groups: np.ndarray, splits: np.ndarray, seed: int) -> bool:
    """Whether drawn splits are so small that a group was moved from its own lot to fill one."""
    return bool(np.any((_places(_lots(groups, seed), with_test=False) == "val") != (splits == "val")))


def _lots(groups: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each row, equal within a group."""
    digests = (hashlib.sha256(f"{seed} {group}".encode()).digest()[:6] for group in groups.tolist())
    return np.array([int.from_bytes(digest) for digest in digests]) / 2**48


def _places(lots: np.ndarray, with_test: bool) -> np.ndarray:
    return np.select([lots < VAL_SHARE, with_test & (lots >= 1 - TEST_SHARE)], ["val", "test"], "train")


def _filled(places: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Training needs a group in train and one in val. Among very few, the nearest lot steps in."""
    if "train" not in places:
        places[lots == lots[np.argmin(np.abs(lots - 0.5))]] = "train"
    training = np.unique(lots[places == "train"])
    if "val" not in places and len(training) > 1:
        places[lots == training[0]] = "val"
    return places


def _exclude_leaks(splits: np.ndarray, groups: np.ndarray) -> None:
    for held_out, lower in (("test", ("train", "val")), ("val", ("train",))):
        splits[np.isin(splits, lower) & np.isin(groups, groups[splits == held_out])] = "excluded"
