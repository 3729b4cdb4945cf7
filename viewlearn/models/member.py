"""One network of a model: an encoder, and the heads that read its features."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

import ordinal
from viewlearn import hardware
from viewlearn.models import int8
from viewlearn.models.config import MemberConfig, ReadoutConfig
from viewlearn.models.encoders import Encoder, PlainEncoder, build_encoder
from viewlearn.models.heads import build_head
from viewlearn.models.towers import SkipRandomInitialization
from viewlearn.views.resample import whole, whole_in_uint8


class Readout(nn.Module):
    """A head for one target, behind a fixed map of the features: pick columns, standardize, project."""

    center: Tensor
    spread: Tensor
    projection: Tensor | None

    def __init__(self, config: ReadoutConfig, width: int, scale: ordinal.Scale) -> None:
        super().__init__()
        self.config = config
        self.columns = slice(*config.columns or (0, width))
        width = self.columns.stop - self.columns.start
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("projection", torch.zeros(width, config.projected) if config.projected else None)
        self.head = build_head(config, config.projected or width, scale)

    def inputs(self, features: Tensor) -> Tensor:
        standardized = (features[:, self.columns] - self.center) / self.spread
        return standardized if self.projection is None else standardized @ self.projection

    def forward(self, features: Tensor) -> Tensor:
        """Distributions (N, K). A head that has none puts everything on the rank of its prediction."""
        inputs = self.inputs(features)
        if (distributions := self.head.distribution(inputs)) is not None:
            if (temperature := self.config.temperature) == 1:
                return distributions
            return (distributions.clamp_min(1e-30).log() / temperature).softmax(-1)
        ranks = torch.arange(len(self.head.scale), device=inputs.device)
        return (self.head.ranks.index(self.head(inputs))[:, None] == ranks).float()


class Member(nn.Module):
    """Maps uint8 pixels (N, H, W, 3) to features (N, width), in float32."""

    bfloat16: bool  # type: ignore[assignment]  # As in `MemberConfig`. It hides the method that would cast the weights.
    ranges: Tensor | None  # Of its linear layers' inputs, if it may run in int8

    def __init__(
        self,
        encoder: Encoder,
        readouts: Sequence[Readout] = (),
        name: str = "",
        mirror: bool = False,
        bfloat16: bool = False,
    ) -> None:
        super().__init__()
        self.encoder, self.name, self.mirror, self.bfloat16 = encoder, name, mirror, bfloat16
        self.exact = False  # Whether to run in float32 even so
        self.readouts = cast(list[Readout], nn.ModuleList(readouts))
        self.register_buffer("ranges", None)
        if bfloat16:
            cast(PlainEncoder, encoder).tower.bfloat16().float()

    @classmethod
    def build(cls, config: MemberConfig, scales: Sequence[ordinal.Scale], module: nn.Module | None = None) -> Self:
        """Ready for its saved weights. `module` is the user's own encoder, if it has one."""
        with SkipRandomInitialization():
            encoder = build_encoder(config.encoder, module=module)
        readouts = [Readout(readout, encoder.width, scales[readout.target]) for readout in config.readouts]
        member = cls(encoder, readouts, config.name, config.mirror, config.bfloat16)
        member.set_ranges(int8.no_ranges(encoder) if config.int8 else None)
        return member

    def set_ranges(self, ranges: Tensor | None) -> None:
        self.ranges = ranges
        vars(self).pop("_fastest", None)

    def __getstate__(self) -> dict[str, Any]:
        """Packed int8 weights can be neither pickled nor copied, and are quickly made again."""
        return {name: value for name, value in super().__getstate__().items() if name != "_fastest"}

    @property
    def config(self) -> MemberConfig:
        return MemberConfig(
            name=self.name,
            encoder=self.encoder.config,
            readouts=tuple(readout.config for readout in self.readouts),
            mirror=self.mirror,
            bfloat16=self.bfloat16,
            int8=self.ranges is not None,
        )

    @property
    def precision(self) -> torch.dtype:
        """What it computes in on this machine."""
        if self.exact:
            return torch.float32
        if self.ranges is not None and hardware.has_int8():
            return torch.int8
        return torch.bfloat16 if self.bfloat16 and hardware.training_dtype() == torch.bfloat16 else torch.float32

    def forward(self, pixels: Tensor) -> Tensor:
        return self._encoded(self.encoder, whole(pixels, self.encoder.config.image_size, self.encoder.config.bicubic))

    def resized(self, pixels: Tensor) -> Tensor:
        """Whole images, for `encode`. For int8 they shrink in uint8, whose steps would show in an enlarged image."""
        size = self.encoder.config.image_size
        rough = self.precision == torch.int8 and pixels.shape[1] > size[0] and pixels.shape[2] > size[1]
        return (whole_in_uint8 if rough else whole)(pixels, size, self.encoder.config.bicubic)

    def encode(self, images: Tensor) -> Tensor:
        """The features of images (N, 3, *image_size) in [0, 1], as fast as this member allows. Call `prepare` first."""
        return self._encoded(self._running, images)

    def prepare(self) -> None:
        """Put it on the device for inference, before threads share it. Its weights must not change afterwards."""
        hardware.reuse_memory()
        self.to(hardware.device()).eval()
        self._running.to(hardware.device()).eval()

    def features(
        self, pixels: np.ndarray, rows: np.ndarray, view: Callable[[Tensor, np.ndarray], Tensor] | None = None
    ) -> np.ndarray:
        """The features of some rows of stored pixels: whole, or as `view(pixels, rows)` shows them."""
        self.prepare()

        @torch.no_grad()
        def encoded(part: np.ndarray) -> np.ndarray:
            batch = torch.from_numpy(pixels[part]).to(hardware.device())
            with hardware.exact():
                return self.encode(view(batch, part) if view else self.resized(batch)).cpu().numpy()

        empty = np.empty((0, self.encoder.width), np.float32)
        return np.concatenate([empty, *hardware.map_over_cores(encoded, batches(rows, self.batch_size))])

    @property
    def batch_size(self) -> int:
        """A CPU is fastest on batches that stay in its cache, and a GPU on large ones."""
        pixels = 2**18 if hardware.device().type == "cpu" else 2**23
        return max(pixels // int(np.prod(self.encoder.config.image_size)), 4)

    @property
    def _running(self) -> Encoder:
        return self.encoder if self.precision == torch.float32 else self._fastest[0]

    @cached_property
    def _fastest(self) -> tuple[Encoder]:
        """In a tuple, so that the copy is no submodule and is never saved."""
        if self.precision == torch.int8:
            return (int8.in_int8(self.encoder, cast(Tensor, self.ranges)),)
        halved = cast(PlainEncoder, copy.deepcopy(self.encoder))
        halved.tower.bfloat16()
        return (halved,)

    def _encoded(self, encoder: Encoder, images: Tensor) -> Tensor:
        features = encoder(images).float()
        return (features + encoder(images.flip(3)).float()) / 2 if self.mirror else features


def batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
