"""One network from channels to features: the small encoder, or any of timm's."""

import difflib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from viewlearn.errors import InputError, NoWeights
from viewlearn.models.config import EncoderConfig
from viewlearn.models.custom import CUSTOM, NO_MODULE, CustomTower
from viewlearn.models.small import SmallEncoder
from viewlearn.models.weights import hub_source, read_weights, without_prefix

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Traits:
    """What training needs to know about a network."""

    patch: tuple[int, int] = (1, 1)  # A transformer drops the pixels past its last whole one.
    batch_norm: bool = True

    @classmethod
    def of(cls, network: nn.Module) -> Self:
        cutters = (m for m in network.modules() if hasattr(m, "patch_size") and hasattr(m, "proj"))
        patch = next((m.proj.stride for m in cutters if isinstance(m.proj, nn.Conv2d)), (1, 1))
        return cls((patch[0], patch[1]), any(isinstance(module, _BatchNorm) for module in network.modules()))


@cache
def traits_of(architecture: str) -> Traits:
    if architecture == "small":
        return Traits()
    timm = _timm_with(architecture)
    for device in ("meta", "cpu"):  # A few networks compute with tensors as they are built, which `meta` cannot.
        try:
            with torch.random.fork_rng(devices=[]), torch.device(device), SkipRandomInitialization():
                return Traits.of(timm.create_model(architecture.split(".")[0], num_classes=0))
        except (RuntimeError, NotImplementedError):
            continue
    raise InputError(f"cannot build the encoder {architecture}")


class SkipRandomInitialization(TorchFunctionMode):
    """Within it, layers get zeros in place of random weights, which is quicker where all will be loaded anyway."""

    DRAWS = frozenset(("uniform_", "normal_", "trunc_normal_", "kaiming_uniform_", "kaiming_normal_", "erfinv_"))

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") not in self.DRAWS:
            return function(*args, **kwargs or {})
        tensor = args[0] if args else kwargs["tensor"]
        tensor.detach().zero_()
        return tensor


def build_tower(
    config: EncoderConfig, channels: int, pretrained: bool | Path = False, module: nn.Module | None = None
) -> nn.Module:
    """`pretrained` asks for the hub's weights, or names a file of them. `module` is the architecture `custom`."""
    if config.architecture == CUSTOM:
        if module is None:
            raise InputError(NO_MODULE)
        if channels != 3:
            raise InputError("your own encoder takes RGB images, and cannot be split by color: use simclr's views")
        return CustomTower(module, config.image_size)
    if isinstance(pretrained, Path):
        return _from_file(config, channels, pretrained)
    if config.architecture == "small":
        return SmallEncoder(channels, config.width or 32)
    timm, name = _timm_with(config.architecture), config.architecture
    try:
        return _from_timm(config, channels, hub_source(name, timm.get_pretrained_cfg(name)) if pretrained else None)
    except Exception as error:  # The hub's client raises errors of many kinds.
        cause = str(error).partition("\n")[0]
        if pretrained:
            raise NoWeights(f"cannot get the pretrained weights {name}: {cause}") from error
        raise InputError(f"cannot build the encoder {name}: {cause}") from error


def require_known(architecture: str) -> None:
    if architecture != "small":
        _timm_with(architecture)


def _timm_with(name: str) -> Any:
    import timm  # Slow to import, and the small encoder does without it.

    # timm would also take `hf-hub:` and `local-dir:` names, by which a stranger's model.json could reach out.
    if ":" in name or not timm.is_model(name):
        close = difflib.get_close_matches(name, ["small", *timm.list_models()], n=3)
        hint = f" (did you mean {', '.join(close)}?)" if close else ""
        raise InputError(f"the encoder {name!r} is neither `small` nor an architecture of timm{hint}")
    return timm


def _from_timm(config: EncoderConfig, channels: int, source: dict[str, Any] | None) -> nn.Module:
    """`source` says where the weights are, in the terms of timm's configurations. Without one, they are random."""
    timm, name, pretrained = _timm_with(config.architecture), config.architecture, source is not None
    configuration = timm.get_pretrained_cfg(name)
    sized = {"img_size": config.image_size} if configuration and configuration.fixed_input_size else {}
    # A first layer that timm cannot adapt to fewer channels keeps its random weights.
    with SkipRandomInitialization() if pretrained and channels == 3 else nullcontext():
        tower = timm.create_model(
            name, pretrained, pretrained_cfg_overlay=source, num_classes=0, in_chans=channels, **sized
        )
    if config.stages:
        tower.prune_intermediate_layers([config.stages])
        tower.reset_classifier(0, "avg")
        tower.num_features = tower.head_hidden_size = layer_width(tower, config.stages)
    return tower


def _from_file(config: EncoderConfig, channels: int, path: Path) -> nn.Module:
    weights = read_weights(path)
    with SkipRandomInitialization():
        tower = build_tower(config, channels)
    try:
        # timm passes over missing weights in silence, so they are looked for first.
        weights = without_prefix(weights, dict(tower.named_parameters()))
        if config.architecture != "small":  # timm adapts the first layer, and a transformer's positions.
            return _from_timm(config, channels, {"state_dict": weights})
        tower.load_state_dict(weights)
    except (ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} does not hold the weights of --encoder {config.architecture}: {cause}") from error
    return tower


def without_decay(network: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters that timm's networks within it want spared from weight decay, such as positions."""
    patterns = [
        f"{prefix}.{pattern}".lstrip(".")
        for prefix, module in network.named_modules()
        for pattern in getattr(module, "no_weight_decay", tuple)()
    ]
    return {name: p for name, p in network.named_parameters() if any(fnmatch(name, pattern) for pattern in patterns)}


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
