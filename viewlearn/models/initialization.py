"""Where a stage's encoder comes from: nothing, public weights, or an earlier run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.config import ColorConfig, EncoderConfig, ModelConfig
from viewlearn.models.encoders import Encoder, SplitEncoder, build_encoder
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.runs import refuse_finished
from viewlearn.settings import RunSettings, TrainingSettings
from viewlearn.commands.inputs import open_data, stored_side
from viewlearn.views.color import ColorTransform
from viewlearn.views.resample import whole

PUBLIC = "timm/"
STURDY = ("resn", "regnet", "efficientnet", "mobilenet", "densenet")
STATISTICS_IMAGES = 512


@dataclass(frozen=True)
class Initialization:
    architecture: str
    width: int | None
    image_size: int | None
    public: bool = False
    earlier: Model | None = None

    @classmethod
    def at(cls, init: str | None, encoder: str | None, width: int | None, image_size: int | None) -> Self:
        if init is None:
            architecture = encoder or "small"
            start = cls(architecture, (width or 32) if architecture == "small" else None, image_size)
        elif init.startswith(PUBLIC) and not Path(init).exists():
            start = cls(init.removeprefix(PUBLIC), None, image_size, public=True)
        else:
            config = (model := load(init)).config.encoder
            start = cls(config.architecture, config.width, image_size or config.image_size, earlier=model)
        if encoder and encoder.split(".")[0] != start.architecture.split(".")[0]:
            raise InputError(f"--encoder is {encoder}, but --init {init} holds a {start.architecture}")
        if width and width != start.width:
            raise InputError(
                f"--width is {width}, but the encoder is {start.architecture} of width {start.width or 'its own'}"
            )
        return start

    @classmethod
    def of(cls, settings: TrainingSettings) -> Self:
        gpus = torch.cuda.device_count()
        if 0 < gpus < settings.devices and hardware.world_size() == 1:
            raise InputError(f"--devices is {settings.devices}, and this machine has {gpus} GPUs")
        return cls.at(settings.init, settings.encoder, settings.width, settings.image_size)

    @property
    def fragile(self) -> bool:
        """Trained networks without batch norm, such as transformers, forget their weights at a ResNet's rate."""
        sturdy = self.architecture == "small" or any(family in self.architecture for family in STURDY)
        return self.trained and not sturdy

    @property
    def trained(self) -> bool:
        return self.public or self.earlier is not None

    def size_for(self, typical: int) -> int:
        """timm's networks shrink an image 32-fold, so small images are enlarged for them."""
        smallest, largest = (32, 96) if self.architecture == "small" else (96, 224)
        return self.image_size or min(max(typical, smallest), largest)

    def open(self, settings: RunSettings) -> Dataset:
        refuse_finished(settings.out)
        return open_data(settings, lambda typical: stored_side(typical, self.size_for(typical)))

    def resolved(self, dataset: Dataset) -> dict[str, object]:
        """The settings that this start has decided."""
        size = self.size_for(dataset.preprocessing.size)
        return {"encoder": self.architecture, "width": self.width, "image_size": size}

    def encoder(self, dataset: Dataset, seed: int, color: ColorConfig | None = None) -> Encoder:
        """The encoder, with the color statistics of the training images unless it brings its own."""
        torch.manual_seed(seed)
        size = self.size_for(dataset.preprocessing.size)
        color = self.earlier.config.encoder.color if self.earlier else color
        config = EncoderConfig(architecture=self.architecture, width=self.width, image_size=size, color=color)
        encoder = build_encoder(config, self.public)
        try:
            with torch.no_grad():
                encoder.eval()(torch.zeros(1, 3, size, size))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{self.architecture} cannot take images of {size} px: change --image-size") from error
        if self.earlier:
            try:
                encoder.load_state_dict(self.earlier.encoder.state_dict())
            except RuntimeError as error:
                raise InputError(f"{self.architecture} must keep the --image-size of its run") from error
        elif isinstance(encoder, SplitEncoder):
            fit_colors(encoder.color, dataset, size)
        return encoder

    def model(self, config: ModelConfig, encoder: Encoder, trained_on: np.ndarray) -> Model:
        """A model that remembers the hashes `trained_on`, and all that the earlier run did."""
        model = Model(config, encoder)
        model.seen = np.union1d(self.earlier.seen if self.earlier else model.seen, trained_on)
        return model


def fit_colors(color: ColorTransform, dataset: Dataset, image_size: int) -> None:
    rows = np.random.default_rng(0).permutation(dataset.rows("train"))[:STATISTICS_IMAGES]
    images = whole(torch.from_numpy(dataset.pixels[rows]), min(image_size, 64))
    color.fit(images.to(color.before.matrix.device))


def require_color(dataset: Dataset, what: str) -> None:
    if dataset.gray:
        raise InputError(
            f"{what} splits an image by color, and these images are gray, so the views would share nothing: "
            "pretrain with --views simclr or --views infomin"
        )


def held_out(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on without labels, and rows to measure on: validation, or else a few set aside."""
    training, validation = dataset.rows("train"), dataset.rows("val")
    if len(validation):
        return training, validation
    order = np.random.default_rng(0).permutation(training)
    aside = min(256, len(order) // 20)
    return np.sort(order[aside:]), order[:aside]
