"""A frozen ConvNeXt or vision transformer of timm's, with its linear layers in int8.

The range of each layer's inputs is measured once, on stock photos, and saved with the model. So an image's features
depend neither on its batch nor on its data set.
"""

import copy
from typing import Any, cast

import torch
from torch import Tensor, nn

from viewlearn import hardware
from viewlearn.models.encoders import Encoder
from viewlearn.models.int8_layers import Halved, Linear, Perceptron
from viewlearn.views.augment import DRAWS, Augment

MOST_ERROR = 0.06  # Of a perceptron's output. Past it, its hidden layer has outliers that eight bits cannot span.
STOCK_IMAGES = 8
FEW_TOKENS = 200  # On 64, attention takes a third of the time without its fused kernel.


def no_ranges(encoder: Encoder) -> Tensor:
    """(3, inputs of all linear layers): room for the least, greatest and mean value of each."""
    return torch.zeros(3, sum(linear.in_features for linear in _linears(encoder)))


@torch.no_grad()
@hardware.float32(torch.device("cpu"))
def measure_ranges(encoder: Encoder) -> Tensor:
    """As in `no_ranges`. The greatest values are infinite for a hidden layer that must stay in floating point."""
    of = _by_layer(encoder, ranges := no_ranges(encoder))

    def note(linear: nn.Module, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, -2)
        of[linear].copy_(torch.stack([tokens.amin(0), tokens.amax(0), tokens.mean(0)]))

    def judge(mlp: Any, inputs: tuple[Tensor], outputs: Tensor) -> None:
        errors = Perceptron(Linear(mlp.fc1, of[mlp.fc1]), mlp.fc2, of[mlp.fc2])(inputs[0]) - outputs
        deviations = outputs - outputs.flatten(0, -2).median(0).values
        if (errors.norm(dim=-1) / deviations.norm(dim=-1)).median() > MOST_ERROR:
            of[mlp.fc2][1] = torch.inf

    hooks = [linear.register_forward_pre_hook(note) for linear in of]
    hooks += [block.mlp.register_forward_hook(judge) for block in _having("mlp", encoder)]
    encoder.eval()(_stock_images(encoder))
    for hook in hooks:
        hook.remove()
    return ranges


@torch.no_grad()
@hardware.float32(torch.device("cpu"))
def in_int8(encoder: Encoder, ranges: Tensor) -> Encoder:
    """A copy for inference. The sums of its blocks stay in float32, and so do their norms and depthwise filters."""
    quantized = copy.deepcopy(encoder, memo={id(weight): weight for weight in encoder.parameters()})
    of = _by_layer(quantized, ranges)

    def perceptron(mlp: Any, norm: nn.LayerNorm, scale: Tensor) -> Perceptron:
        return Perceptron(Linear(mlp.fc1, of[mlp.fc1], norm), mlp.fc2, of[mlp.fc2], scale)

    for block in _having("conv_dw", quantized):
        block.mlp, block.norm, block.gamma = perceptron(block.mlp, block.norm, block.gamma), nn.Identity(), None
    for stage in _having("downsample", quantized):
        if isinstance(stage.downsample, nn.Sequential):
            stage.downsample[1] = Halved(stage.downsample[1])
    for block in _having("attn", quantized):
        attention = block.attn
        attention.qkv = Linear(attention.qkv, of[attention.qkv], block.norm1, dtype=hardware.training_dtype())
        attention.proj = Linear(attention.proj, of[attention.proj], scale=block.ls1.gamma)
        attention.fused_attn = cast(Any, quantized).tower.patch_embed.num_patches > FEW_TOKENS
        block.mlp = perceptron(block.mlp, block.norm2, block.ls2.gamma)
        block.norm1 = block.ls1 = block.norm2 = block.ls2 = nn.Identity()
    return quantized


def _linears(encoder: Encoder) -> list[nn.Linear]:
    return [module for module in encoder.modules() if isinstance(module, nn.Linear)]


def _having(attribute: str, encoder: Encoder) -> list[Any]:
    return [module for module in encoder.modules() if hasattr(module, attribute)]


def _by_layer(encoder: Encoder, ranges: Tensor) -> dict[nn.Module, Tensor]:
    linears = _linears(encoder)
    return dict(zip(linears, ranges.split([linear.in_features for linear in linears], 1), strict=True))


def _stock_images(encoder: Encoder) -> Tensor:
    """Crops of scikit-learn's two photos. Some are gray, as X-rays are, and one is black and white."""
    from sklearn.datasets import load_sample_images

    photos = torch.stack([torch.tensor(photo) for photo in load_sample_images().images])
    draws = torch.rand(DRAWS, STOCK_IMAGES, generator=torch.Generator().manual_seed(0))
    images = Augment(encoder.config.image_size, crop_area=0.02)(photos.repeat(STOCK_IMAGES // 2, 1, 1, 1), draws)
    images[-4:] = images[-4:].mean(1, keepdim=True)
    images[-1] = images[-1] > images[-1].median()
    return images
