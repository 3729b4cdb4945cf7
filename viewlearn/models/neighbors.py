"""Nearest neighbors among features, and noticing an image that has none nearby."""

import sys
from dataclasses import dataclass
from typing import Self

import numpy as np

# From so many pairs on, faiss repays its import: it searches twice as fast as NumPy.
FAISS_PAIRS = 20_000_000
BLOCK_PAIRS = 8_000_000
FALSE_ALARMS, MARGIN = 0.01, 1.05
FOLDS = 5


def nearest(bank: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (N, count) of each query's nearest rows in `bank`, nearest first."""
    center = bank.mean(0)  # Far from the origin, float32 would lose the distances among the norms.
    bank, queries = (bank - center).astype("f4"), (queries - center).astype("f4")
    count = min(count, len(bank))  # faiss answers −1 when asked for more rows than there are.
    # On macOS faiss and torch each bring an OpenMP, and a process that loads both aborts.
    if sys.platform != "darwin" and len(bank) * len(queries) >= FAISS_PAIRS:
        import faiss

        squared, indices = faiss.knn(queries, bank, count)
    else:
        squared, indices = _knn(queries, bank, count)
    return np.sqrt(squared.clip(0)), indices


def _knn(queries: np.ndarray, bank: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """What `faiss.knn` returns."""
    squared, indices = np.empty((len(queries), count), "f4"), np.empty((len(queries), count), np.int64)
    norms, size = np.square(bank).sum(1), max(BLOCK_PAIRS // len(bank), 1)
    for block in (slice(start, start + size) for start in range(0, len(queries), size)):
        scores = norms - 2 * queries[block] @ bank.T
        best = np.argpartition(scores, count - 1, axis=1)[:, :count]
        indices[block] = np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(1), 1)
        squared[block] = np.take_along_axis(scores, indices[block], 1) + np.square(queries[block]).sum(1)[:, None]
    return squared, indices


def directions(features: np.ndarray) -> np.ndarray:
    """Unit vectors, among which the nearest are those of highest cosine similarity."""
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)


@dataclass(frozen=True)
class Familiarity:
    """Flags features that lie farther from training than 99 % of held-out images do, by a margin.

    Fine-tuning spreads features along the label and flattens the rest. Distances are taken after whitening,
    since a strange image shows in just those flattened directions.
    """

    whitening: np.ndarray  # (width, width)
    bank: np.ndarray  # (rows, width): training features, whitened
    limit: np.ndarray  # (1,)

    @classmethod
    def fit(cls, training: np.ndarray, held_out: np.ndarray) -> Self:
        return cls._of(training, _limit(_held_out_distances(training, held_out)))

    @classmethod
    def cross_validated(cls, features: np.ndarray, groups: np.ndarray) -> Self | None:
        """Every image joins the bank, and also sets the limit from outside its fold. It takes five groups."""
        numbers = np.unique(groups, return_inverse=True)[1]
        if numbers.max() + 1 < FOLDS:
            return None
        folds = [numbers % FOLDS == fold for fold in range(FOLDS)]
        distances = [_held_out_distances(features[~fold], features[fold]) for fold in folds]
        return cls._of(features, _limit(np.concatenate(distances)))

    @classmethod
    def _of(cls, training: np.ndarray, limit: np.ndarray) -> Self:
        return cls(whitening := _whitening(training), training @ whitening, limit)

    def unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return nearest(self.bank, features @ self.whitening, 1)[0][:, 0] > self.limit


def _whitening(features: np.ndarray) -> np.ndarray:
    """(covariance + floor)^-½, from the few directions that a few images span."""
    _, lengths, axes = np.linalg.svd(features - features.mean(0), full_matrices=False)
    variances, width = lengths**2 / max(len(features) - 1, 1), features.shape[1]
    floor = 0.01 * variances.sum() / width + 1e-12
    shrinking = (axes.T * (1 - np.sqrt(floor / (variances + floor)))) @ axes
    return ((np.eye(width) - shrinking) / np.sqrt(floor)).astype("f4")


def _held_out_distances(training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    whitening = _whitening(training)
    return nearest(training @ whitening, held_out @ whitening, 1)[0][:, 0]


def _limit(distances: np.ndarray) -> np.ndarray:
    return MARGIN * np.quantile(distances, [1 - FALSE_ALARMS])
