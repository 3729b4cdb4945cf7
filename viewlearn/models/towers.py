"""One network from channels to features: the small encoder, or any of timm's."""

import difflib
from typing import Any, cast

import torch
from torch import nn

from viewlearn.errors import InputError
from viewlearn.models.config import EncoderConfig
from viewlearn.models.small import SmallEncoder

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build_tower(config: EncoderConfig, channels: int, pretrained: bool = False) -> nn.Module:
    if config.architecture == "small":
        return SmallEncoder(channels, config.width or 32)
    import timm  # Slow to import, and the small encoder does without it.

    name = config.architecture
    # timm would also take `hf-hub:` and `local-dir:` names, by which a stranger's model.json could reach out.
    if ":" in name or not timm.is_model(name):
        close = difflib.get_close_matches(name, ["small", *timm.list_models()], n=3)
        hint = f" (did you mean {', '.join(close)}?)" if close else ""
        raise InputError(f"the encoder {name!r} is neither `small` nor an architecture of timm{hint}")
    try:
        configuration = timm.get_pretrained_cfg(name)
        sized: Any = {"img_size": config.image_size} if configuration and configuration.fixed_input_size else {}
        return timm.create_model(name, pretrained=pretrained, num_classes=0, in_chans=channels, **sized)
    except Exception as error:  # The hub's client raises errors of many kinds.
        action = "get the public weights" if pretrained else "build the encoder"
        raise InputError(f"cannot {action} {name}: {str(error).splitlines()[0]}") from error


def normalization(tower: nn.Module) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the deviation (3, 1, 1) of the RGB input that a tower expects."""
    known = getattr(tower, "pretrained_cfg", {})
    mean, deviation = known.get("mean", IMAGENET[0]), known.get("std", IMAGENET[1])
    return torch.tensor(mean).view(3, 1, 1), torch.tensor(deviation).view(3, 1, 1)


def feature_width(tower: nn.Module) -> int:
    # Some of timm's networks widen their features once more after pooling.
    return getattr(tower, "head_hidden_size", None) or cast(int, tower.num_features)
