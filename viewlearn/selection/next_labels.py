"""Which unlabeled images to label next: those whose labels would teach the most about all the others."""

import numpy as np
import torch
from torch import Tensor

from ordinal.decoding import PRIOR_EXPONENT
from ordinal.indicators import indicators
from ordinal.weights import rarity_weights
from viewlearn.models.output import Output

NOISE = 1.0  # A label's variance that no features explain, where the kernel's is 1


def importance(output: Output, probabilities: np.ndarray) -> np.ndarray:
    """(N,) how unsure the model is of each image, times how rare it expects the label to be.

    The first is the expected ranked probability score, or Brier score for classes.
    """
    answers = indicators(output.scale, output.target.ordered, output.target.period)
    unsure = (probabilities @ np.square(answers) - np.square(probabilities @ answers)).sum(1).clip(1e-9)
    return unsure * (probabilities @ rarity_weights(output.scale, PRIOR_EXPONENT))


@torch.no_grad()
def most_informative(candidates: Tensor, labeled: Tensor, weights: np.ndarray, count: int) -> np.ndarray:
    """`count` rows of the features `candidates` (N, width), best first, given the features of the `labeled` images.

    Kernel ridge regression is the mean of a Gaussian process, whose covariance C does not depend on the labels.
    Labeling j lowers the weighted variance over all candidates by

        Σᵢ wᵢ C[i, j]² / (C[j, j] + noise)

    Each pick is the best by that measure, and then counts as labeled, so its look-alikes lose their appeal.
    An outlier teaches little about others, and is passed over.
    """
    covariance = _posterior(candidates, labeled)
    w = torch.from_numpy(weights / weights.mean()).float()
    reach, variances = w @ covariance.square(), covariance.diagonal().clone()
    # The covariance after k picks is `covariance − updates[:k].T @ updates[:k]`, which is never formed.
    updates = torch.zeros(min(count, len(candidates)), len(candidates))
    chosen: list[int] = []
    for k in range(len(updates)):
        gains = reach / (variances + NOISE)
        gains[chosen] = -torch.inf
        chosen.append(best := int(gains.argmax()))
        earlier = updates[:k]
        update = updates[k] = (covariance[best] - earlier[:, best] @ earlier) / (variances[best] + NOISE).sqrt()
        weighted = w * update
        reach += update * (update * (weighted @ update) - 2 * (covariance @ weighted - (earlier @ weighted) @ earlier))
        variances -= update.square()
    return np.array(chosen, int)


def _posterior(candidates: Tensor, labeled: Tensor) -> Tensor:
    """The candidates' covariance given the labeled images, under the kernel of `ordinal.KernelRidge`."""
    features = torch.cat([labeled, candidates])
    features -= features.mean(0)
    features /= features.square().sum(1).mean().sqrt().clamp_min(1e-12)
    norms, known = features.square().sum(1), len(labeled)
    kernel = (features @ features.T).mul_(2).sub_(norms).sub_(norms[:, None]).div_(4).exp_()
    root = torch.linalg.cholesky(kernel[:known, :known] + NOISE * torch.eye(known))
    explained = torch.linalg.solve_triangular(root, kernel[:known, known:], upper=False)
    return torch.addmm(kernel[known:, known:], explained.T, explained, alpha=-1)
