"""Closed-form heads on a backbone's features. Each kind of feature, pooled or a grid, gets its own."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

import ordinal
from ordinal.heads.kernel_ridge import MOST_CENTERS
from viewlearn.learners.backbone import Backbone
from viewlearn.learners.problem import Problem
from viewlearn.models.config import ReadoutConfig
from viewlearn.models.encoders import Encoder, PlainEncoder
from viewlearn.models.member import Readout
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.task import Task

SCREENED_LABELS = 600


@dataclass(frozen=True)
class Kind:
    """Some columns of the features, and the fixed map that a head reads them through."""

    columns: tuple[int, int]
    cells: int  # 0 for the last layer's pooled features
    center: Tensor
    spread: Tensor
    projection: Tensor | None = None

    @classmethod
    def all_of(cls, encoder: Encoder, features: Tensor) -> list[Self]:
        """A middle layer's channels differ a hundredfold in size, so each is standardized. The last layer's do not."""
        spans = encoder.spans if isinstance(encoder, PlainEncoder) else [(0, encoder.width)]
        kinds = []
        for columns, cells in zip(spans, (0, *(cells for _, cells in encoder.config.grids)), strict=True):
            own = features[:, slice(*columns)]
            spread = torch.ones(own.shape[1])
            if cells:
                channels = own.var(0).view(cells**2, -1).mean(0).sqrt()
                spread = (channels + 0.1 * channels.mean() + 1e-12).repeat(cells**2)
            kinds.append(cls(columns, cells, own.mean(0), spread))
        return kinds

    def __call__(self, features: Tensor) -> Tensor:
        standardized = (features[:, slice(*self.columns)] - self.center) / self.spread
        return standardized if self.projection is None else standardized @ self.projection


def new_head(task: Task, width: int, count: int) -> ordinal.KernelRidge:
    return ordinal.KernelRidge(width, task.scale, **_options(task, count))


def best_kinds(task: Task, kinds: list[Kind], features: Tensor, places: np.ndarray) -> list[Kind]:
    """The kinds from best to worst, judged on a few hundred of the labeled rows `places` and their `features`."""
    usable = np.flatnonzero(task.known[places])
    chosen = np.sort(np.random.default_rng(0).permutation(usable)[:SCREENED_LABELS])
    rows = places[chosen]
    groups = task.groups[rows] if len(np.unique(task.groups[rows])) > 1 else None

    def agreement(kind: Kind) -> float:
        inputs = kind(features[chosen])
        left_out = new_head(task, inputs.shape[1], len(rows)).fit(inputs, task.labels[rows], groups)
        return task.agreement(left_out, rows)

    return sorted(kinds, key=agreement, reverse=True)


def ridge_candidate(
    learner: str, problem: Problem, target: int, backbone: Backbone, kind: Kind, places: np.ndarray, seen: np.ndarray
) -> Candidate:
    """A head on the labeled rows `places`. `seen` are the data set's rows that shaped it."""
    task = problem.tasks[target]
    places = places[task.known[places]]
    config = ReadoutConfig(
        head="kernel-ridge",
        options=_options(task, len(places)),
        target=target,
        columns=kind.columns,
        projected=None if kind.projection is None else kind.projection.shape[1],
    )
    readout = Readout(config, backbone.member.encoder.width, task.scale)
    readout.center, readout.spread, readout.projection = kind.center, kind.spread, kind.projection
    inputs = readout.inputs(backbone.features(problem.rows[places]))
    out_of_fold = np.full((len(problem.rows), len(task.scale)), np.nan, np.float32)
    out_of_fold[places] = cast(ordinal.KernelRidge, readout.head).fit(inputs, task.labels[places], task.groups[places])
    out_of_fold[~problem.unknown_to(backbone.start)] = np.nan
    hashes = np.union1d(backbone.start.seen, problem.dataset.hashes[np.union1d(seen, problem.rows[places])])
    return Candidate(learner, target, ((backbone.member, readout),), out_of_fold, backbone.seconds, hashes)


def _options(task: Task, count: int) -> dict:
    return {"ordered": task.target.ordered, "period": task.target.period, "centers": min(count, MOST_CENTERS)}
