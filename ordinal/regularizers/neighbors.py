"""Every sample's neighbors in label order, with ties."""

import torch
from torch import Tensor
from torch.nn import functional

from ordinal.circle import wrapped
from ordinal.regularizers.sorting import argsort_rows


def label_neighbors(targets: Tensor, period: float | None, keep: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the batch by label distance from each sample. Samples outside the mask `keep` come last.

    Returns:
        order: (N, N) row i lists the samples from nearest to farthest.
        first, last: (N, N) for each position in `order`, where its run of equal distances starts and ends.
    """
    targets = targets.detach().float()
    distances = wrapped(targets.unsqueeze(1) - targets, period).abs()
    if keep is not None:
        distances = distances.masked_fill(~keep, torch.finfo(distances.dtype).max)
    order = argsort_rows(distances)
    distances = distances.gather(1, order)

    # In floating point 0.3 − 0.2 is not 0.2 − 0.1, and a change of units must not break that tie.
    magnitudes = targets.abs().unsqueeze(1) + (period or 0) + distances[:, :-1]
    farther = distances.diff(dim=1) > 2 * torch.finfo(distances.dtype).eps * magnitudes
    positions = torch.arange(len(targets), device=targets.device)
    first = (positions * functional.pad(farther, (1, 0))).cummax(1).values
    from_end = (positions * functional.pad(farther.flip(1), (1, 0))).cummax(1).values
    return order, first, len(targets) - 1 - from_end.flip(1)
