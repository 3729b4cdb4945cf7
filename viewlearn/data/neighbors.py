"""Approximate nearest neighbors by cosine, in a k-means tree: a query's time grows with the logarithm of the count.

faiss would do the same, but on macOS it cannot share a process with torch.
"""

import numpy as np

_LEAF, _BRANCHES = 640, 64
_BLOCK = 256  # Queries at a time, so that their scores stay in the processor's cache


class Tree:
    """Unit vectors, each with the row that owns it. Each is filed under its two nearest centers at every level."""

    def __init__(self, vectors: np.ndarray, owners: np.ndarray) -> None:
        self.vectors, self.owners = np.ascontiguousarray(vectors.T), owners
        self.children: list[Tree] = []
        if len(vectors) <= _LEAF:
            return
        centers = _centers(vectors, min(_BRANCHES, 6 * len(vectors) // _LEAF))
        scores = vectors @ centers.T
        first = scores.argmax(1)
        scores[np.arange(len(scores)), first] = -np.inf
        second = scores.argmax(1)
        members = [np.flatnonzero((first == branch) | (second == branch)) for branch in range(len(centers))]
        # Vectors that cannot be told apart would be split forever. A sample of them answers as well.
        members = [rows[:_LEAF] if len(rows) > 0.9 * len(vectors) else rows for rows in members]
        self.vectors = np.ascontiguousarray(centers[[len(rows) > 0 for rows in members]].T)
        self.children = [Tree(vectors[rows], owners[rows]) for rows in members if len(rows)]

    def nearest(self, queries: np.ndarray, own: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the best dot product and its row, among the rows whose `groups` is not the query's `own`."""
        scores, rows = np.empty(len(queries), np.float32), np.empty(len(queries), self.owners.dtype)
        if self.children:
            branches = (queries @ self.vectors).argmax(1).astype(np.uint8)
            ends = np.cumsum(np.bincount(branches, minlength=len(self.children)))
            for child, part in zip(self.children, np.split(branches.argsort(kind="stable"), ends[:-1]), strict=True):
                if len(part):
                    scores[part], rows[part] = child.nearest(queries.take(part, axis=0), own[part], groups)
            return scores, rows
        here = groups[self.owners]
        for start in range(0, len(queries), _BLOCK):
            block = slice(start, start + _BLOCK)
            products = queries[block] @ self.vectors
            np.putmask(products, own[block, None] == here, -np.inf)
            best = products.argmax(1)
            scores[block], rows[block] = products[np.arange(len(best)), best], self.owners[best]
        return scores, rows


def _centers(vectors: np.ndarray, count: int) -> np.ndarray:
    """A few rounds of spherical k-means on a sample: the cells need only be of similar size."""
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: 32 * count]]
    centers = sample[:count]
    for _ in range(4):
        centers = np.eye(count, dtype=np.float32)[(sample @ centers.T).argmax(1)].T @ sample + 1e-3 * centers
        centers /= np.linalg.norm(centers, axis=1, keepdims=True) + 1e-12
    return centers
