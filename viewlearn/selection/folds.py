"""Cross-validation folds that keep groups whole."""

import numpy as np


def deal_folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold for each row. Groups are lined up by their highest label, and each run of `count` is dealt out.

    So every fold gets its share of the rare values, also of a continuous target. In each run, the largest group goes
    to the smallest fold. With fewer groups than `count`, there are fewer folds.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    highest = np.full(len(sizes), -np.inf)
    np.fmax.at(highest, members, labels)
    random = np.random.default_rng(seed)
    order = np.lexsort((random.random(len(sizes)), highest))
    folds, filled = np.empty(len(sizes), int), np.zeros(min(count, len(sizes)))
    for run in np.split(order, range(len(filled), len(order), len(filled))):
        smallest = np.lexsort((random.random(len(filled)), filled))[: len(run)]
        run = run[np.argsort(-sizes[run], kind="stable")]
        folds[run] = smallest
        filled[smallest] += sizes[run]
    return folds[members]
