"""The default encoder: a ConvNet that trains in minutes on a CPU."""

from torch import Tensor, nn

WIDTHS = (1, 2, 2, 4, 4, 8)
STRIDES = (2, 2, 1, 2, 1, 2)


class SmallEncoder(nn.Sequential):
    """Six 3×3 convolutions with batch norm and ReLU, then the mean over positions: (N, C, H, W) → (N, 8·width)."""

    def __init__(self, channels: int = 3, width: int = 32) -> None:
        super().__init__()
        for multiple, stride in zip(WIDTHS, STRIDES, strict=True):
            self.append(nn.Conv2d(channels, multiple * width, 3, stride, padding=1, bias=False))
            channels = multiple * width
            self.append(nn.BatchNorm2d(channels)).append(nn.ReLU(inplace=True))
        self.num_features = channels

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images).mean((2, 3))
