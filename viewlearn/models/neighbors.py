"""Nearest neighbors among features, and noticing an image that has none nearby."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def nearest(bank: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (N, count) of each query's nearest rows in `bank`, nearest first."""
    import faiss  # Brings its own OpenMP, so it loads only when needed.

    # faiss answers −1 when asked for more rows than there are.
    squared, indices = faiss.knn(queries.astype("f4"), bank.astype("f4"), min(count, len(bank)))
    return np.sqrt(squared.clip(0)), indices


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
        variances, axes = np.linalg.eigh(np.cov(training, rowvar=False))
        whitening = (axes / np.sqrt(variances.clip(0) + 0.01 * variances.mean() + 1e-12)).astype("f4")
        bank = training @ whitening
        distances = nearest(bank, held_out @ whitening, 1)[0]
        return cls(whitening, bank, 1.05 * np.quantile(distances, [0.99]))

    def unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return nearest(self.bank, features @ self.whitening, 1)[0][:, 0] > self.limit
