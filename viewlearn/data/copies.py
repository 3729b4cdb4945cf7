"""Finds resized and recompressed copies of held-out images, by their thumbnails."""

import numpy as np
import scipy

SIDE = 12
# The root mean square difference, in levels of 255, that resizing and JPEG leave between two thumbnails.
TOLERANCE = 4.0
# An image with this many others nearby is one of a crowd, as from a fixed camera, where likeness proves nothing.
CROWD, NEARBY = 5, 2 * TOLERANCE
_CHUNK = 1024


def find_copies(thumbnails: np.ndarray, originals: np.ndarray, suspects: np.ndarray) -> dict[int, int]:
    """For each row of `suspects` that shows the same picture as a row of `originals`, that row."""
    if not len(originals) or not len(suspects):
        return {}
    # Block means differ by no more than the thumbnails do, so a tree over them narrows the search.
    blocks = thumbnails.reshape(-1, 3, SIDE // 3, 3, SIDE // 3, 3).mean((2, 4, 5), dtype="f4").reshape(-1, 9) / 3
    tree = scipy.spatial.KDTree(blocks[suspects])
    copies: dict[int, int] = {}
    for rows in np.split(originals, range(_CHUNK, len(originals), _CHUNK)):
        found = tree.query(blocks[rows], 2 * CROWD, distance_upper_bound=NEARBY)[1]
        places, ranks = np.nonzero(found < len(suspects))
        candidates = suspects[found[places, ranks]]
        difference = thumbnails[candidates].astype("f4") - thumbnails[rows[places]]
        distances = np.sqrt(np.square(difference).mean((1, 2, 3)))
        crowded = np.bincount(places[distances < NEARBY], minlength=len(rows)) >= CROWD
        same = (distances < TOLERANCE) & ~crowded[places]
        copies |= dict(zip(candidates[same].tolist(), rows[places[same]].tolist(), strict=True))
    return copies
