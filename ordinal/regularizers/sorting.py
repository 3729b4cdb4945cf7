"""Sorting the rows of a matrix, which is most of what the regularizers cost."""

import numpy as np
import torch
from torch import Tensor


def argsort_rows(values: Tensor) -> Tensor:
    """The ascending order of each row, (N, M) → (N, M). Equal values keep their order."""
    if values.device.type != "cpu" or values.dtype != torch.float32 or torch.compiler.is_compiling():
        return values.argsort(dim=1, stable=True)
    # On the CPU, NumPy sorts integers with vector instructions, several times faster than torch sorts
    # anything. So pack each value and its column into one integer that compares the same way.
    bits = (values.detach() + 0.0).numpy().view(np.int32)  # Adding zero turns −0 into +0.
    ascending = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # The bits of negative floats count the wrong way.
    keys = (ascending.astype(np.int64) << 32) | np.arange(values.shape[1])
    keys.sort(axis=1)
    return torch.from_numpy(keys & 0xFFFFFFFF)
