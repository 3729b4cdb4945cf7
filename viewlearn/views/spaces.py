"""The fixed color spaces."""

import torch
from torch import Tensor

YDBDR = torch.tensor([[0.299, 0.587, 0.114], [-0.450, -0.883, 1.333], [-1.333, 1.116, 0.217]])


def convert(colors: Tensor, space: str) -> Tensor:
    """RGB colors in [0, 1], of shape (3, pixels), in another space."""
    if space == "rgb":
        return colors
    if space == "ydbdr":
        return YDBDR.to(colors, non_blocking=True) @ colors
    import kornia.color  # Slow to import, and the default spaces do without it.

    return getattr(kornia.color, f"rgb_to_{space}")(colors[:, None])[:, 0]
