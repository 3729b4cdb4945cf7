"""Where an encoder's weights come from: nothing, pretrained weights, a file, the user's module or an earlier run."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.config import ColorConfig, EncoderConfig
from viewlearn.models.custom import CUSTOM, NO_MODULE
from viewlearn.models.encoders import Encoder, SplitEncoder, build_encoder
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.models.towers import Traits, traits_of
from viewlearn.sizes import Size, default_size
from viewlearn.views.color import ColorTransform
from viewlearn.views.resample import whole

HUB = "timm/"
STATISTICS_IMAGES = 512


@dataclass(frozen=True)
class Initialization:
    architecture: str
    width: int | None = None
    image_size: Size | None = None
    pretrained: bool = False
    earlier: Model | None = None
    weights: Path | None = None  # A file of the user's
    module: nn.Module | None = None  # The user's own network, which is taken to be trained

    @classmethod
    def of(
        cls,
        init: str | None,
        encoder: str | None = None,
        width: int | None = None,
        image_size: Size | None = None,
        module: nn.Module | None = None,
    ) -> Self:
        """From the settings of the same names. `module` is what the encoder `custom` stands for."""
        weights = Path(init) if init and Path(init).is_file() else None
        if encoder == CUSTOM and module is None:
            raise InputError(NO_MODULE)
        if weights and encoder is None:
            raise InputError(f"{init} is a file of weights: name its architecture, as in --encoder resnet18")
        if weights and module is not None:
            raise InputError(f"load {init} into your module yourself, and leave out `init`")
        if init is None or weights:
            architecture = encoder or "small"
            own_width = (width or 32) if architecture == "small" else None
            start = cls(architecture, own_width, image_size, weights=weights, module=module)
        elif init.startswith(HUB) and not Path(init).exists():
            start = cls(init.removeprefix(HUB), None, image_size, pretrained=True)
        else:
            config = (model := load(init, module)).encoder.config
            start = cls(
                config.architecture, config.width, image_size or config.image_size, earlier=model, module=module
            )
        if encoder and encoder.split(".")[0] != start.architecture.split(".")[0]:
            raise InputError(f"--encoder is {encoder}, but --init {init} holds a {start.architecture}")
        if width and width != start.width:
            raise InputError(
                f"--width is {width}, but the encoder is {start.architecture} of width {start.width or 'its own'}"
            )
        return start

    @property
    def fragile(self) -> bool:
        """Trained networks without batch norm, such as transformers, forget their weights at a ResNet's rate."""
        return self.trained and not self._traits.batch_norm

    @property
    def _traits(self) -> Traits:
        return traits_of(self.architecture) if self.module is None else Traits.of(self.module)

    @property
    def trained(self) -> bool:
        return self.pretrained or any(source is not None for source in (self.earlier, self.weights, self.module))

    @property
    def layer_decay(self) -> float | None:
        return 0.85 if self.fragile else None

    def tuning_rate(self, self_training: bool = False) -> float:
        if self.architecture == "small":
            return 1.5e-3 if self.trained and not self_training else 3e-3
        return 5e-5 if self.fragile else 5e-4 if self.trained and self_training else 1e-3

    @property
    def seen(self) -> np.ndarray:
        """Hashes of the user's images that these weights were trained on."""
        return self.earlier.seen if self.earlier else np.empty(0, np.uint64)

    @property
    def labels_seen(self) -> np.ndarray:
        """Those of them whose labels may have shaped these weights."""
        color = self.earlier and self.earlier.encoder.config.color
        supervised = self.earlier and (self.earlier.outputs or (color and color.flow))
        return self.seen if supervised else np.empty(0, np.uint64)

    def size_for(self, typical: Size) -> Size:
        """A transformer drops the pixels past its last whole patch, so its size is rounded up to whole ones."""
        size = self.image_size or default_size(typical, self.architecture)
        if self.earlier and size == self.earlier.encoder.config.image_size:
            return size
        height, width = (patch * math.ceil(side / patch) for side, patch in zip(size, self._traits.patch, strict=True))
        return height, width

    def resolved(self, dataset: Dataset) -> dict[str, object]:
        """The settings that this has decided."""
        size = self.size_for(dataset.preprocessing.size)
        return {"encoder": self.architecture, "width": self.width, "image_size": size}

    def encoder(self, dataset: Dataset, seed: int, color: ColorConfig | None = None, **form: Any) -> Encoder:
        """The encoder, with the color statistics of the training images unless it brings its own.

        `form` holds further fields of `EncoderConfig`.
        """
        torch.default_generator.manual_seed(seed)
        size = self.size_for(dataset.preprocessing.size)
        config = EncoderConfig(architecture=self.architecture, width=self.width, image_size=size, color=color)
        if self.earlier:
            config = self.earlier.encoder.config.model_copy(update={"image_size": size, "grids": ()})
        encoder = build_encoder(config.model_copy(update=form), self.weights or self.pretrained, self.module)
        try:
            with torch.no_grad():
                encoder.eval()(torch.zeros(1, 3, *size))
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{self.architecture} cannot take images of {size[0]} × {size[1]} px: change --image-size"
            ) from error
        if self.earlier:
            try:
                encoder.load_state_dict(self.earlier.encoder.state_dict())
            except RuntimeError as error:
                raise InputError(f"{self.architecture} must keep the --image-size of its run") from error
        elif isinstance(encoder, SplitEncoder):
            fit_colors(encoder.color, dataset, size)
        return encoder


def fit_colors(color: ColorTransform, dataset: Dataset, image_size: Size) -> None:
    rows = np.random.default_rng(0).permutation(dataset.rows("train"))[:STATISTICS_IMAGES]
    images = whole(torch.from_numpy(dataset.pixels[rows]), (min(image_size[0], 64), min(image_size[1], 64)))
    color.fit(images.to(color.before.matrix.device))
