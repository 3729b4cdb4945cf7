"""The default encoder: a ConvNet that trains in minutes on a CPU."""

from collections.abc import Sequence

from torch import Tensor, nn

WIDTHS = (1, 2, 2, 4, 4, 8)
STRIDES = (2, 2, 1, 2, 1, 2)


class SmallEncoder(nn.Sequential):
    """Six 3×3 convolutions with batch norm and ReLU, then the mean over positions: (N, C, H, W) → (N, 8·width).

    It gives its middle layers as timm's networks do.
    """

    def __init__(self, channels: int = 3, width: int = 32) -> None:
        super().__init__()
        for multiple, stride in zip(WIDTHS, STRIDES, strict=True):
            self.append(nn.Conv2d(channels, multiple * width, 3, stride, padding=1, bias=False))
            channels = multiple * width
            self.append(nn.BatchNorm2d(channels)).append(nn.ReLU(inplace=True))
        self.num_features = channels
        self.feature_info = [{"num_chs": multiple * width} for multiple in WIDTHS]

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(super().forward(images))

    def forward_intermediates(self, images: Tensor, indices: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        maps = []
        for layer in self:
            images = layer(images)
            if isinstance(layer, nn.ReLU):
                maps.append(images)
        return images, [maps[index] for index in indices]

    def forward_head(self, maps: Tensor, pre_logits: bool = True) -> Tensor:
        return maps.mean((2, 3))
