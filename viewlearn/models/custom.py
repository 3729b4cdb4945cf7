"""The user's own network as an encoder."""

import copy

import torch
from torch import Tensor, nn

from viewlearn.errors import InputError
from viewlearn.sizes import Size

CUSTOM = "custom"  # Its architecture's name in settings and in model.json, which hold none of its code
NO_MODULE = (
    "this encoder is a module of your own, and a run holds only its weights: pass the module again in Python, "
    "as in `viewlearn.load(run, encoder=module)`"
)


class CustomTower(nn.Module):
    """A copy of a module that maps images (N, 3, H, W) to features (N, width), or to maps, which are averaged."""

    def __init__(self, module: nn.Module, size: Size) -> None:
        super().__init__()
        self.network = copy.deepcopy(module).cpu().float()
        self.pretrained_cfg = getattr(module, "pretrained_cfg", {})
        try:
            with torch.no_grad():
                found = self.network.eval()(torch.zeros(2, 3, *size))
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"the encoder cannot take images of shape (N, 3, {size[0]}, {size[1]}): {cause}"
            ) from error
        if not isinstance(found, Tensor) or found.ndim not in (2, 4) or len(found) != 2:
            got = f"shape {tuple(found.shape)} for two images" if isinstance(found, Tensor) else type(found).__name__
            raise InputError(f"the encoder must return features (N, width) or maps (N, width, H, W), and gave {got}")
        if next(self.parameters(), None) is None:
            raise InputError("the encoder has no parameters to train")
        self.num_features = found.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        # Channels last would break the `.view` in many a hand-written network.
        features = self.network(images.contiguous())
        return features.mean((2, 3)) if features.ndim == 4 else features
