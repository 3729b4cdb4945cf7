"""An encoder, with or without a head: what every run produces."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import ordinal
from viewlearn import hardware
from viewlearn.data import ImageBatch, Images, read_images
from viewlearn.errors import InputError
from viewlearn.models.config import HeadConfig, ModelConfig
from viewlearn.models.encoders import Encoder, build_encoder
from viewlearn.models.heads import build_head
from viewlearn.models.neighbors import Familiarity
from viewlearn.views.resample import whole

ROWS_AT_ONCE = 4096
NO_HEAD = "this run holds an encoder and no head: `probe` or `finetune --init` it first"


@dataclass(frozen=True)
class Answers:
    """What a head makes of some features. Grades that are words are their indices here."""

    values: np.ndarray
    distributions: np.ndarray | None
    bounds: tuple[np.ndarray, np.ndarray] | None


@dataclass(frozen=True)
class Encoded:
    """Images by name, their features, and a message for each row that could not be read."""

    names: list[str]
    features: np.ndarray
    unreadable: dict[int, str]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names: list[str] = []
        unreadable: dict[int, str] = {}
        for part in parts:
            unreadable |= {len(names) + row: message for row, message in part.unreadable.items()}
            names += part.names
        return cls(names, np.concatenate([part.features for part in parts]), unreadable)


class Model(nn.Module):
    """Maps uint8 pixels (N, H, W, 3) to predictions (N,). `predict` and `embed` also read files.

    Attributes:
        seen: hashes of the images that this model, or any stage before it, was trained on.
    """

    center: Tensor
    spread: Tensor

    def __init__(self, config: ModelConfig, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.config = config
        self.encoder = encoder or build_encoder(config.encoder)
        self.head = build_head(config.head, self.encoder.width) if config.head else None
        # A probe standardizes its frozen features. Elsewhere these two change nothing.
        self.register_buffer("center", torch.zeros(self.encoder.width))
        self.register_buffer("spread", torch.ones(self.encoder.width))
        self.seen = np.empty(0, np.uint64)
        self.intervals: ordinal.Intervals | None = None
        self.familiarity: Familiarity | None = None

    @property
    def head_card(self) -> HeadConfig:
        if self.config.head is None:
            raise InputError(NO_HEAD)
        return self.config.head

    @property
    def scale(self) -> ordinal.Scale:
        return self._head().scale

    def forward(self, pixels: Tensor) -> Tensor:
        return self._head()((self.encode(pixels) - self.center) / self.spread)

    def encode(self, pixels: Tensor) -> Tensor:
        images = whole(pixels, self.config.encoder.image_size)
        features = self.encoder(images)
        return (features + self.encoder(images.flip(3))) / 2 if self.config.mirror else features

    def predict(self, images: Images, probabilities: bool = False) -> pd.DataFrame:
        """A row for each image, in order: path, prediction, lower, upper, unfamiliar.

        `images` is a folder, a table, a path, a PIL image or an array, or a list of the last three. The row of
        an unreadable image is blank, and `.attrs["unreadable"]` says why.
        """
        if self._head().distribution(self.center[None]) is None and probabilities:
            raise InputError("this model's head has no probabilities: sord, hca, coral, corn and classes do")
        tables = []
        unreadable: list[str] = []
        for part in self.read(images):
            table = pd.DataFrame({"path": part.names} | self._columns(part.features, probabilities))
            if part.unreadable:
                table.iloc[list(part.unreadable), 1:] = None
            tables.append(table)
            unreadable += part.unreadable.values()
        predictions = pd.concat(tables, ignore_index=True)
        predictions.attrs["unreadable"] = unreadable
        return predictions

    def embed(self, images: Images) -> np.ndarray:
        """The encoder's features (N, width), which are NaN for an unreadable image."""
        return np.concatenate([part.features for part in self.read(images)])

    def read(self, images: Images) -> Iterator[Encoded]:
        """The images' features, a few thousand at a time."""
        batches = read_images(images, self.config.preprocessing, batch=min(256, max(2 * self._batch_size(), 16)))
        hardware.reuse_memory()
        self.to(hardware.device()).eval()
        parts: list[Encoded] = []
        count = 0
        for part in hardware.map_over_cores(self._encoded, batches):
            if count >= ROWS_AT_ONCE:
                yield Encoded.joined(parts)
                parts, count = [], 0
            parts.append(part)
            count += len(part.names)
        yield Encoded.joined(parts)

    def _encoded(self, batch: ImageBatch) -> Encoded:
        features = self._features(batch.pixels, np.arange(len(batch.names)), exact=True)
        features[list(batch.errors)] = np.nan
        unreadable = {row: f"{batch.names[row]}: {why}" for row, why in sorted(batch.errors.items())}
        return Encoded(batch.names, features, unreadable)

    def features(self, pixels: np.ndarray, rows: np.ndarray | None = None, exact: bool = True) -> np.ndarray:
        """Features of stored pixels, or of some rows of them.

        Mixed precision is faster, but varies with the batch, so whatever users see is `exact`.
        """
        hardware.reuse_memory()
        self.to(hardware.device()).eval()
        return self._features(pixels, np.arange(len(pixels)) if rows is None else rows, exact)

    @torch.no_grad()
    def _features(self, pixels: np.ndarray, rows: np.ndarray, exact: bool) -> np.ndarray:
        features = np.empty((len(rows), self.encoder.width), np.float32)
        with hardware.exact() if exact else hardware.mixed_precision():
            for start in range(0, len(rows), size := self._batch_size()):
                batch = torch.from_numpy(pixels[rows[start : start + size]]).to(self.center.device)
                features[start : start + size] = self.encode(batch).float().cpu()
        return features

    @torch.no_grad()
    def answer(self, features: np.ndarray) -> Answers:
        head = self._head()
        inputs = (torch.from_numpy(features).to(self.center.device) - self.center) / self.spread
        values = head(inputs).cpu().numpy().astype(float)
        spread = head.distribution(inputs)
        distributions = None if spread is None else spread.cpu().numpy()
        return Answers(values, distributions, self.intervals(values, distributions) if self.intervals else None)

    def named(self, values: np.ndarray) -> Any:
        """Values as the user wrote them: words, whole grades, or numbers without float32's noise."""
        scale, levels = self.scale, self.head_card.target.levels
        if levels:
            return np.array(levels, object)[scale.index(values)]
        if scale.discrete and scale.holds(values).all():
            values = scale.values[scale.index(values)]
            return pd.array(values, "Int64") if (scale.values % 1 == 0).all() else values
        return values.round(3 - int(np.floor(np.log10(scale.step))))

    def _columns(self, features: np.ndarray, probabilities: bool) -> dict[str, Any]:
        features = np.nan_to_num(features)
        answers = self.answer(features)
        lower, upper = map(self.named, answers.bounds) if answers.bounds else (np.nan, np.nan)
        unfamiliar = self.familiarity.unfamiliar(features) if self.familiarity else [None] * len(features)
        columns = {"prediction": self.named(answers.values), "lower": lower, "upper": upper}
        columns["unfamiliar"] = pd.array(unfamiliar, "boolean")
        if probabilities and answers.distributions is not None:
            names = (f"{name:.10g}" if isinstance(name, float) else name for name in self.named(self.scale.values))
            columns |= {f"p({name})": p for name, p in zip(names, answers.distributions.T, strict=True)}
        return columns

    def _head(self) -> ordinal.Head:
        if self.head is None:
            raise InputError(NO_HEAD)
        return self.head

    def _batch_size(self) -> int:
        """A CPU is fastest on batches that stay in its cache, and a GPU on large ones."""
        pixels = 2**18 if hardware.device().type == "cpu" else 2**23
        return max(pixels // self.config.encoder.image_size**2, 4)
