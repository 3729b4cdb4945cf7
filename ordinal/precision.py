"""Full precision inside mixed-precision training: bfloat16 cannot tell 500,000 from 501,000."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def without_autocast(tensor: Tensor) -> AbstractContextManager[object]:
    """Switch autocast off on the tensor's device. Where it is off already, exported graphs stay plain."""
    device = tensor.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()


def widened(tensor: Tensor) -> Tensor:
    """The tensor in float32, unless it is float64."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
