"""The ensemble's weights, from out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np
import scipy

from viewlearn.selection.candidate import Candidate
from viewlearn.selection.task import Task

# A ridge penalty on the weights, worth this many labels. It evens them out when labels are few.
SHRINKAGE = 16.0
# Networks slow `predict`, so each must take this share off the loss. A head on a network that stays is nearly free.
LEAST_GAIN = 0.001
LEAST_WEIGHT = 0.02

Weights = dict[Candidate, float]


def weigh(task: Task, candidates: Sequence[Candidate], rows: np.ndarray) -> Weights:
    """Weights that sum to 1, for the candidates worth keeping. All must have scored `rows`.

    They are non-negative least squares on deviations from the prior. Their sum is left free, since calibration
    restores it: so a timid model and an overconfident one are weighed by what they know.
    """
    columns = [task.deviations(candidate.out_of_fold[rows], rows).ravel() for candidate in candidates]
    stacked = np.stack([*columns, task.truth(rows).ravel()])
    gram = stacked @ stacked.T
    gram /= max(gram[-1, -1], 1e-12)
    errors = gram.diagonal()[:-1] - 2 * gram[-1, :-1] + gram[-1, -1]
    penalty = SHRINKAGE * errors.min() / task.effective_count(rows) + 1e-9

    def solved(kept: list[int]) -> tuple[float, np.ndarray]:
        products, agreements = gram[np.ix_(kept, kept)], gram[-1, kept]
        root = np.linalg.cholesky(products + penalty * np.eye(len(kept)))
        weights = scipy.optimize.nnls(root.T, np.linalg.solve(root, agreements), maxiter=100 * len(kept))[0]
        return gram[-1, -1] - 2 * agreements @ weights + weights @ products @ weights, weights

    kept = list(range(len(candidates)))
    while len(networks := {candidates[place].network: len(candidates[place].parts) for place in kept}) > 1:
        without = {network: [p for p in kept if candidates[p].network is not network] for network in networks}
        gains = {n: (solved(without[n])[0] - solved(kept)[0]) / count for n, count in networks.items()}
        if gains[least := min(gains, key=gains.__getitem__)] > LEAST_GAIN * solved(kept)[0]:
            break
        kept = without[least]
    weights = solved(kept)[1]
    if not weights.any():  # None agrees with the labels. Calibration will turn any of them into the prior.
        return {candidates[int(errors.argmin())]: 1.0}
    weights = weights * (weights >= min(LEAST_WEIGHT * weights.sum(), weights.max()))
    return {candidates[place]: w / weights.sum() for place, w in zip(kept, weights.tolist(), strict=True) if w}


def mixed(weights: Weights, rows: np.ndarray) -> np.ndarray:
    return np.sum([weight * candidate.out_of_fold[rows] for candidate, weight in weights.items()], 0)


def scored_rows(task: Task, candidates: Sequence[Candidate] | Weights) -> np.ndarray:
    """The labeled rows that all of these candidates have scored."""
    return np.flatnonzero(np.all([task.known, *(candidate.scored for candidate in candidates)], 0))


def choose(task: Task, candidates: Sequence[Candidate]) -> Weights:
    """Weigh on the rows that all have scored, and again on more rows if those who scored the fewest drop out."""
    weights = weigh(task, candidates, rows := scored_rows(task, candidates))
    if len(more := scored_rows(task, weights)) == len(rows):
        return weights
    return choose(task, [candidate for candidate in candidates if candidate.scored[more].all()])
