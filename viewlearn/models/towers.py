"""One network from channels to features: the small encoder, or any of timm's."""

import difflib
from typing import Any, cast

import torch
from torch import nn

from viewlearn.errors import InputError, NoWeights
from viewlearn.models.config import EncoderConfig
from viewlearn.models.small import SmallEncoder

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The default weights are those that were measured. A cached revision also loads without asking the hub.
REVISIONS = {
    "convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
}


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
        pinned = {"hf_hub_id": f"timm/{name}@{REVISIONS[name]}"} if name in REVISIONS else None
        tower: Any = timm.create_model(
            name, pretrained, pretrained_cfg_overlay=pinned, num_classes=0, in_chans=channels, **sized
        )
        if config.stages:
            tower.prune_intermediate_layers([config.stages])
            tower.reset_classifier(0, "avg")
            tower.num_features = tower.head_hidden_size = layer_width(tower, config.stages)
        return tower
    except Exception as error:  # The hub's client raises errors of many kinds.
        cause = str(error).splitlines()[0]
        if pretrained:
            raise NoWeights(f"cannot get the pretrained weights {name}: {cause}", name) from error
        raise InputError(f"cannot build the encoder {name}: {cause}") from error


def normalization(tower: nn.Module) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the deviation (3, 1, 1) of the RGB input that a tower expects."""
    known = getattr(tower, "pretrained_cfg", {})
    mean, deviation = known.get("mean", IMAGENET[0]), known.get("std", IMAGENET[1])
    return torch.tensor(mean).view(3, 1, 1), torch.tensor(deviation).view(3, 1, 1)


def layer_width(tower: Any, layer: int) -> int:
    """The channels of one of the layers that `forward_intermediates` returns."""
    return tower.feature_info[layer]["num_chs"]


def feature_width(tower: nn.Module) -> int:
    # Some of timm's networks widen their features once more after pooling.
    return getattr(tower, "head_hidden_size", None) or cast(int, tower.num_features)
