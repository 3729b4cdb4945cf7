"""The features in which `suggest` and `explain` judge images alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from viewlearn.data import Dataset
from viewlearn.learners.backbone import Backbone
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member, Readout, batches
from viewlearn.models.model import Model

ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Likeness:
    """One network, read as its weightiest head reads it, since those features say the most about the label."""

    member: Member

    @classmethod
    def of(cls, model: Model) -> Self:
        """A frozen member if there is one: `fit` has cached its features, and tuning has not flattened them."""
        return cls(next((member for member in model.members if _is_frozen(member)), model.members[0]))

    def features(self, dataset: Dataset, rows: np.ndarray) -> Tensor:
        """The member's features of a data set's rows, through `fit`'s cache where they belong there."""
        if len(rows) and _is_frozen(self.member):
            config = self.member.encoder.config
            backbone = Backbone(Initialization(config.architecture, None, config.image_size, pretrained=True), dataset)
            if (backbone.recipe.grids, backbone.size) == (config.grids, config.image_size):
                backbone.member = self.member  # The same weights, with nothing to download
                return backbone.features(rows)
        return torch.from_numpy(self.member.features(dataset.pixels, rows))

    @torch.no_grad()
    def vectors(self, features: Tensor) -> Tensor:
        if not len(self.member.readouts):
            return features[:, : self.member.encoder.pooled_width]
        readout = max(self.member.readouts, key=lambda readout: readout.config.weight)
        return readout.inputs(features.to(readout.center.device)).cpu()

    @torch.no_grad()
    def distributions(self, features: Tensor, target: int) -> np.ndarray | None:
        """What this member alone predicts, before calibration, if it has a head for the target."""
        readouts: list[Readout] = [readout for readout in self.member.readouts if readout.config.target == target]
        if not readouts:
            return None
        parts = [
            torch.stack([r.config.weight * r(features[rows].to(r.center.device)) for r in readouts]).sum(0).cpu()
            for rows in batches(np.arange(len(features)), ROWS_AT_ONCE)
        ]
        return torch.cat(parts).numpy() / sum(readout.config.weight for readout in readouts)


def _is_frozen(member: Member) -> bool:
    """Whether it holds pretrained weights as they were published."""
    closed_form = all(readout.config.head == "kernel-ridge" for readout in member.readouts)
    return member.bfloat16 and closed_form and bool(member.encoder.config.grids) and not member.mirror
