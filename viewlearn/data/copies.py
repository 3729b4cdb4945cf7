"""Finds copies of a picture that were mirrored, cropped, brightened, resized or recompressed.

Some forty crops of every thumbnail look for their nearest whole thumbnail. The best few pairs are aligned and
compared in detail. Images that found a copy then look again, outside their set, until no set grows (Borůvka's
algorithm). A link counts only if it is much closer than the set's nearest stranger: among the frames of a fixed
camera, or drawings of one shape, there is always another nearly as close, and likeness proves nothing.
"""

from itertools import product

import numpy as np
from scipy.sparse import coo_array, csgraph

from viewlearn.data.alignment import WHOLE, is_simple, mismatch
from viewlearn.data.neighbors import Tree
from viewlearn.data.thumbnails import SIDE, resampler

# A larger set is a scene that hardly changes, or one drawing under different noise.
MAX_COPIES, MAX_SIMPLE_COPIES = 64, 4
_STRANGER_RATIO = 2.0
_NEARLY = 3.0
_CANDIDATES = 2
_MIN_COSINE = 0.9
_FREQUENCIES, _DIMENSIONS = 8, 24
_CHUNK = 16384


def _boxes() -> np.ndarray:
    """Crops down to three quarters of a side, close enough together for the alignment to bridge."""

    def spans(length: float, count: int) -> list[tuple[float, float]]:
        return [(start, start + length) for start in np.linspace(0, 1 - length, count)]

    whole = (0.0, 1.0)
    boxes: list[tuple] = [(whole, whole), ((1.0, 0.0), whole)]
    for length, count in ((0.93, 2), (0.86, 3), (0.79, 3)):
        boxes += product(spans(length, count), repeat=2)
    boxes += [(span, span) for length in (0.93, 0.73) for span in spans(length, 3)[1:2]]
    for span in (*spans(0.88, 3), spans(0.76, 3)[1]):
        boxes += [(whole, span), (span, whole)]
    return np.array(boxes, np.float32)


_BOXES = _boxes()


def find_copies(thumbnails: np.ndarray) -> np.ndarray:
    """(pairs, 2) rows of (N,) `thumbnails` that show one picture: enough pairs to connect each set of copies."""
    if len(thumbnails) < 2:
        return np.empty((0, 2), int)
    search = _Search(thumbnails)
    sets = np.arange(len(thumbnails), dtype=np.int32)
    active = np.arange(len(thumbnails))
    seen_pairs, seen_errors = [], []
    while len(active):
        pairs, errors = search.closest(active, sets)
        seen_pairs.append(pairs)
        seen_errors.append(errors)
        if not len(links := pairs[errors < 1]):
            break
        sets = _merged(sets, links)
        active = np.flatnonzero(np.isin(sets, sets[links]) & (np.bincount(sets)[sets] <= MAX_COPIES))
    pairs, errors = np.concatenate(seen_pairs), np.concatenate(seen_errors)
    inside = sets[pairs[:, 0]] == sets[pairs[:, 1]]
    stranger = np.where(_crowds(thumbnails, sets), 0, np.inf)
    np.minimum.at(stranger, sets[pairs[~inside]], errors[~inside, None])
    # Where many images nearly match another, some of very many pairs will match by chance.
    repetitive = np.isin(sets, sets[pairs[~inside & (errors < _NEARLY)]]).mean() > 0.25
    kept = (errors < (0.5 if repetitive else 1)) & (_STRANGER_RATIO * errors < stranger[sets[pairs[:, 0]]])
    return np.unique(np.sort(pairs[kept]), axis=0)


def _crowds(thumbnails: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Which sets are too large to be copies. In small data, that includes any that makes up much of it."""
    _, firsts, sizes = np.unique(sets, return_index=True, return_counts=True)
    crowds = sizes > np.clip(len(sets) // 5, 12, MAX_COPIES)
    if (large := sizes > MAX_SIMPLE_COPIES).any():
        crowds[large] |= is_simple(thumbnails[firsts[large]])
    return crowds


def _merged(sets: np.ndarray, links: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(len(links)), tuple(sets[links].T)), shape=(len(sets),) * 2)
    return csgraph.connected_components(graph, directed=False)[1][sets]


class _Search:
    """An index of the thumbnails and their mirror images, by a descriptor that small shifts hardly change."""

    def __init__(self, thumbnails: np.ndarray) -> None:
        self.thumbnails = thumbnails
        self.projection = _projection(thumbnails["gray"][:: -(-len(thumbnails) // 1000)])
        both = np.stack([WHOLE, [[0, 1], [1, 0]]])
        chunks = np.split(thumbnails["gray"], range(_CHUNK, len(thumbnails), _CHUNK))
        vectors = np.concatenate([self._describe(chunk, both) for chunk in chunks])
        self.tree = Tree(vectors, np.arange(len(vectors)))  # Entry 2i is image i, and 2i + 1 its mirror image.

    def closest(self, rows: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of these rows with the images of other sets that are most like them, and each one's mismatch."""
        found = [self._closest(chunk, sets) for chunk in np.split(rows, range(_CHUNK, len(rows), _CHUNK))]
        return np.concatenate([pairs for pairs, _ in found]), np.concatenate([errors for _, errors in found])

    def _closest(self, rows: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries = self._describe(self.thumbnails["gray"][rows], _BOXES)
        answers = self.tree.nearest(queries, sets[rows].repeat(len(_BOXES)), sets.repeat(2))
        scores, entries = (answer.reshape(len(rows), -1) for answer in answers)
        candidates = []
        for _ in range(_CANDIDATES):
            views = scores.argmax(1)
            best = entries[np.arange(len(rows)), views]
            candidates.append(np.stack([rows, best, views], 1)[scores.max(1) > _MIN_COSINE])
            scores[entries == best[:, None]] = -np.inf
        sources, entries, views = np.concatenate(candidates).T
        boxes, mirrored = _BOXES[views], entries % 2 == 1
        boxes[mirrored, 1] = boxes[mirrored, 1, ::-1]
        errors = mismatch(self.thumbnails[sources], self.thumbnails[entries // 2], boxes)
        near = np.isfinite(errors)
        return np.stack([sources, entries // 2], 1)[near], errors[near]

    def _describe(self, gray: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """(N × boxes, dimensions) unit vectors."""
        # Halved first, since the descriptor sees only the coarsest structure.
        halving = np.repeat(np.eye(SIDE // 2, dtype=np.float32), 2, axis=1) / 2
        rows, columns = (_waves(boxes[:, axis]) @ (2 * halving.T) for axis in (0, 1))
        projection = self.projection.reshape(_FREQUENCIES, _FREQUENCIES, -1)
        weights = np.einsum("bui,bvj,uvd->ijbd", rows, columns, projection, optimize=True)
        small = (halving @ gray.astype(np.float32) @ halving.T).reshape(len(gray), -1)
        vectors = (small @ weights.reshape(small.shape[1], -1)).reshape(-1, projection.shape[2])
        vectors /= np.sqrt(np.einsum("nd,nd->n", vectors, vectors) + 1e-6)[:, None]
        return vectors


def _waves(spans: np.ndarray) -> np.ndarray:
    """(..., frequencies, SIDE): the lowest terms of the cosine transform of each span."""
    waves = np.cos(np.pi * np.arange(_FREQUENCIES)[:, None] * (np.arange(SIDE) + 0.5) / SIDE) / SIDE
    return waves.astype(np.float32) @ resampler(spans, SIDE)


def _projection(sample: np.ndarray) -> np.ndarray:
    """The mixtures of cosine terms that differ most between these images, for how little a shift changes them.

    It is Fisher's discriminant, with each image as a class. Faces and radiographs differ in other terms than scenes.
    """
    boxes = np.array([[0.04, 0.96]] * 2) + np.random.default_rng(0).normal(0, 0.02, (2, len(sample), 2, 2))
    terms = _waves(boxes[..., 0, :]) @ sample.astype(np.float32) @ _waves(boxes[..., 1, :]).swapaxes(-1, -2)
    terms = terms.reshape(2, len(sample), -1)[..., 1:].astype(np.float64)  # Without the mean brightness
    terms /= np.linalg.norm(terms[0], axis=1, keepdims=True) + 1e-3
    within, total = (part.T @ part / len(sample) for part in (terms[0] - terms[1], terms[0]))
    # The ridges keep it sound for a handful of images, and deaf to terms that hold only noise.
    identity = np.eye(len(within))
    variances, axes = np.linalg.eigh(within + 3e-4 * identity)
    whitening = axes / np.sqrt(variances)
    strongest = np.linalg.eigh(whitening.T @ (total + 1e-4 * identity) @ whitening)[1][:, -_DIMENSIONS:]
    return np.pad(whitening @ strongest, ((1, 0), (0, 0))).astype(np.float32)
