"""What every run produces: one or more networks, and an output for each target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from viewlearn import hardware
from viewlearn.data import ImageBatch, Images, Preprocessing, read_images
from viewlearn.errors import InputError
from viewlearn.models.config import ModelConfig
from viewlearn.models.encoders import Encoder
from viewlearn.models.member import Member, batches
from viewlearn.models.neighbors import Familiarity
from viewlearn.models.output import Output, Predictions

ROWS_AT_ONCE = 4096
NO_HEAD = "this run holds an encoder and no head: `probe` or `finetune --init` it first"


@dataclass(frozen=True)
class Encoded:
    """What the members make of N images, before calibration. The lists have an entry for each target."""

    embeddings: np.ndarray  # (N, width): the first member's pooled features
    distributions: list[np.ndarray]  # (N, K): the heads' weighted mean
    values: list[np.ndarray]  # (N,): the first head's own predictions
    names: list[str] = field(default_factory=list)
    unreadable: dict[int, str] = field(default_factory=dict)  # A message for each row that could not be read

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names: list[str] = []
        unreadable: dict[int, str] = {}
        for part in parts:
            unreadable |= {len(names) + row: message for row, message in part.unreadable.items()}
            names += part.names
        return cls(
            np.concatenate([part.embeddings for part in parts]),
            [np.concatenate(pieces) for pieces in zip(*(part.distributions for part in parts), strict=True)],
            [np.concatenate(pieces) for pieces in zip(*(part.values for part in parts), strict=True)],
            names,
            unreadable,
        )


class Model(nn.Module):
    """An ensemble, or an ensemble of one. `predict` and `embed` read files, images and arrays.

        model = viewlearn.load("runs/mine")
        model.predict("new-photos")  # path, prediction, lower, upper, unfamiliar

    Attributes:
        members: the networks, the weightiest first.
        outputs: one for each target. A model that is only an encoder has none.
        seen: hashes of the images that this model, or any stage before it, was trained on.
        seen_unlabeled: those of them that `fit` used without any label.
    """

    def __init__(self, preprocessing: Preprocessing, members: Sequence[Member], outputs: Sequence[Output] = ()) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self.members = cast(list[Member], nn.ModuleList(members))
        self.outputs = cast(list[Output], nn.ModuleList(outputs))
        self.seen = self.seen_unlabeled = np.empty(0, np.uint64)
        self.familiarity: Familiarity | None = None

    @classmethod
    def build(cls, config: ModelConfig, module: nn.Module | None = None) -> Self:
        outputs = [Output.build(output) for output in config.outputs]
        scales = [output.scale for output in outputs]
        return cls(config.preprocessing, [Member.build(member, scales, module) for member in config.members], outputs)

    @property
    def config(self) -> ModelConfig:
        return ModelConfig(
            preprocessing=self.preprocessing,
            members=tuple(member.config for member in self.members),
            outputs=tuple(output.config for output in self.outputs),
        )

    @property
    def encoder(self) -> Encoder:
        """The first member's: what `embed`, `--init` and `probe` use."""
        return self.members[0].encoder

    def may_know_labels(self, hashes: np.ndarray) -> np.ndarray:
        """For each of these images, whether its label can have shaped this model."""
        return np.isin(hashes, np.setdiff1d(self.seen, self.seen_unlabeled))

    @property
    def warnings(self) -> list[str]:
        return [warning for output in self.outputs for warning in output.warnings]

    def require_head(self) -> None:
        if not self.outputs:
            raise InputError(NO_HEAD)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 pixels (N, H, W, 3) → predictions (N,), or (N, targets) for several. All in float32."""
        self.require_head()
        if not torch.compiler.is_exporting():
            self.to(pixels.device)
        mixed = zip(self.outputs, *self.mix([member(pixels) for member in self.members]), strict=True)
        predictions = [output(distributions, values)[0] for output, distributions, values in mixed]
        return torch.stack(predictions, 1) if len(predictions) > 1 else predictions[0]

    def mix(self, features: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Each member's features → for each target, the heads' mean distribution and the first head's values."""
        distributions, values = [], []
        for target in range(len(self.outputs)):
            readers = [
                (readout, own)
                for member, own in zip(self.members, features, strict=True)
                for readout in member.readouts
                if readout.config.target == target
            ]
            distributions.append(torch.stack([readout.config.weight * readout(own) for readout, own in readers]).sum(0))
            first, own = readers[0]
            values.append(first.head(first.inputs(own)))
        return distributions, values

    def predict(
        self, images: Images, probabilities: bool = False, *, folder: str | Path | None = None, sharded: bool = False
    ) -> pd.DataFrame:
        """A row for each image, in order: path, prediction, lower, upper, unfamiliar.

        `images` is a folder, a table, a DataFrame, a data set, or paths, PIL images, arrays or tensors. `folder`
        holds a table's images, if they are not beside it. With several targets, a target A has the columns A,
        A_lower and A_upper. The row of an unreadable file is blank, and
        `.attrs["unreadable"]` says why. `.attrs["warnings"]` says so if the model has learned nothing.
        `sharded` is as in `read`.
        """
        self.require_head()
        if probabilities and not self._has_probabilities():
            raise InputError("this model has no probabilities: train it again, with validation images")
        tables = []
        unreadable: list[str] = []
        for part in self.read(images, sharded, folder):
            table = pd.DataFrame({"path": part.names} | self._columns(part, probabilities))
            if part.unreadable:
                table.iloc[list(part.unreadable), 1:] = None
            tables.append(table)
            unreadable += part.unreadable.values()
        predictions = pd.concat(tables, ignore_index=True)
        predictions.attrs = {"unreadable": unreadable, "warnings": self.warnings}
        return predictions

    def embed(self, images: Images, *, folder: str | Path | None = None) -> np.ndarray:
        """The encoder's features (N, width), which are NaN for an unreadable image."""
        return np.concatenate([part.embeddings for part in self.encoder_alone().read(images, folder=folder)])

    def encoder_alone(self) -> "Model":
        return Model(self.preprocessing, self.members[:1])

    def read(self, images: Images, sharded: bool = False, folder: str | Path | None = None) -> Iterator[Encoded]:
        """Encodes files, images or arrays, and yields a few thousand at a time.

        With `sharded`, all of torchrun's processes must call this. Each encodes its share, and gets the whole.
        """
        size = min(256, max(2 * self._prepared_batch_size(), 16))
        parts: list[Encoded] = []
        count = 0
        shard, shards = (hardware.rank(), hardware.world_size()) if sharded else (0, 1)
        decoded = read_images(images, self.preprocessing, batch=size, folder=folder, shard=shard, shards=shards)
        own = hardware.map_over_cores(self._named, decoded)
        for part in hardware.from_each_in_turn(own) if sharded else own:
            if count >= ROWS_AT_ONCE:
                yield Encoded.joined(parts)
                parts, count = [], 0
            parts.append(part)
            count += len(part.names)
        yield Encoded.joined(parts)

    def encode(self, pixels: np.ndarray, rows: np.ndarray) -> Encoded:
        """Encodes one or more rows of stored pixels."""
        parts = (pixels[part] for part in batches(rows, self._prepared_batch_size()))
        return Encoded.joined(list(hardware.map_over_cores(self._encoded, parts)))

    def decode(self, encoded: Encoded) -> list[Predictions]:
        """The predictions for each target."""
        parts = zip(self.outputs, encoded.distributions, encoded.values, strict=True)
        return [output.predict(distributions, values) for output, distributions, values in parts]

    @torch.no_grad()
    def from_features(self, features: Sequence[Tensor]) -> Encoded:
        distributions, values = ([part.cpu().numpy() for part in parts] for parts in self.mix(features))
        return Encoded(features[0][:, : self.encoder.pooled_width].cpu().numpy().copy(), distributions, values)

    def _prepared_batch_size(self) -> int:
        for member in self.members:
            member.prepare()
        return min(member.batch_size for member in self.members)

    @torch.no_grad()
    def _encoded(self, pixels: np.ndarray) -> Encoded:
        batch = torch.from_numpy(pixels).to(hardware.device())
        with hardware.exact():
            return self.from_features(
                [
                    torch.cat([member.encode(member.resized(part)) for part in batch.split(member.batch_size)])
                    for member in self.members
                ]
            )

    def _named(self, batch: ImageBatch) -> Encoded:
        encoded = self._encoded(batch.pixels)
        encoded.embeddings[list(batch.errors)] = np.nan
        unreadable = {row: f"{batch.names[row]}: {why}" for row, why in sorted(batch.errors.items())}
        return replace(encoded, names=batch.names, unreadable=unreadable)

    def _has_probabilities(self) -> bool:
        """Uncalibrated, a regression head has only its one value."""
        heads = [readout.config for member in self.members for readout in member.readouts]
        return all(self.outputs[head.target].calibration or head.head not in ("l1", "mse") for head in heads)

    def _columns(self, encoded: Encoded, probabilities: bool) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        chances: dict[str, Any] = {}
        for output, predictions in zip(self.outputs, self.decode(encoded), strict=True):
            name = output.target.name if len(self.outputs) > 1 else ""
            prefix = name and f"{name}_"
            lower, upper = (np.nan, np.nan) if predictions.bounds is None else map(output.named, predictions.bounds)
            columns |= {name or "prediction": output.named(predictions.values)}
            columns |= {f"{prefix}lower": lower, f"{prefix}upper": upper}
            if probabilities and predictions.probabilities is not None:
                ranks = (f"{r:.10g}" if isinstance(r, float) else r for r in output.named(output.scale.values))
                chances |= {f"{prefix}p({r})": p for r, p in zip(ranks, predictions.probabilities.T, strict=True)}
        embeddings = np.nan_to_num(encoded.embeddings)
        unfamiliar = self.familiarity.unfamiliar(embeddings) if self.familiarity else [None] * len(embeddings)
        return columns | {"unfamiliar": pd.array(unfamiliar, "boolean")} | chances
