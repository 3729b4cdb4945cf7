"""The encoder of Colorful Moving-MNIST's past frames."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from viewlearn.models.encoders import Encoder


class ClipEncoder(nn.Module):
    """A four-layer ConvNet on each frame, then an LSTM: (N, T, 3, 64, 64) → (N, width)."""

    def __init__(self, channels: int = 16, width: int = 128) -> None:
        super().__init__()
        widths = [3, channels, 2 * channels, 4 * channels, 8 * channels]
        self.frames = nn.Sequential()
        for before, after in pairwise(widths):
            self.frames.append(nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False))
            self.frames.append(nn.BatchNorm2d(after)).append(nn.ReLU(inplace=True))
        # The maximum over a frame's 4×4 map tells what is in it, and the whole map, thinned out, tells where.
        self.where = nn.Sequential(nn.Conv2d(widths[-1], 2, 1), nn.Flatten())
        self.norm = nn.BatchNorm1d(widths[-1] + 32)
        self.memory = nn.LSTM(widths[-1] + 32, width, batch_first=True)
        self.width = width

    def forward(self, clips: Tensor) -> Tensor:
        maps = self.frames((clips.flatten(0, 1) - 0.5).contiguous(memory_format=torch.channels_last))
        frames = self.norm(torch.cat([maps.amax((2, 3)), self.where(maps)], 1))
        return self.memory(frames.unflatten(0, clips.shape[:2]))[0][:, -1]


class ClipAndImage(nn.Module):
    """Pairs a clip with one image. Only the image's encoder outlives pretraining."""

    shares_tower = False

    def __init__(self, image: Encoder) -> None:
        super().__init__()
        self.clip, self.image = ClipEncoder(), image
        self.view_widths = (self.clip.width, image.width)

    def pair(self, clips: Tensor, images: Tensor) -> tuple[Tensor, ...]:
        return self.clip(clips), self.image(images)
