"""The metric that `fit` works toward, and the loss on distributions that stands in for it when models are weighed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

import ordinal
from ordinal.decoding import PRIOR_EXPONENT
from ordinal.indicators import indicators, prior
from ordinal.weights import rarity_weights
from viewlearn.data import Target
from viewlearn.errors import InputError
from viewlearn.settings.shared import Metric


def metrics_for(target: Target, scale: ordinal.Scale) -> tuple[Metric, ...]:
    """Those that suit a target, the default first. Each default counts rare values, where a constant does worst."""
    if not target.ordered:
        return "balanced-accuracy", "accuracy"
    errors: tuple[Metric, ...] = ("balanced-mae", "mae", "rmse")
    if not scale.discrete:
        return errors
    return (*errors, "accuracy") if target.period else ("kappa", *errors, "accuracy", "balanced-accuracy")


@dataclass(frozen=True)
class Task:
    """One target: its labels on the labeled rows (NaN where missing), their groups, and what counts as good."""

    target: Target
    scale: ordinal.Scale
    metric: Metric
    labels: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(
        cls, target: Target, scale: ordinal.Scale, metric: Metric | None, labels: np.ndarray, groups: np.ndarray
    ) -> Self:
        accepted = metrics_for(target, scale)
        if metric and metric not in accepted:
            raise InputError(f"--metric {metric} does not suit {target.name!r}, which takes {', '.join(accepted)}")
        return cls(target, scale, metric or accepted[0], labels, groups)

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def favors_rare(self) -> bool:
        return self.metric not in ("mae", "rmse", "accuracy")

    def effective_count(self, rows: np.ndarray) -> float:
        """What these rows' labels are worth as evidence: between their number and that of their groups."""
        rows = rows[self.known[rows]]
        return float(np.sqrt(len(rows) * len(np.unique(self.groups[rows]))))

    def deviations(self, distributions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How distributions (n, K) for these rows differ from the prior, as vectors (n, C).

        The squared distance to the `truth` is the loss. Unlike the metric itself it is smooth, and it rewards any
        knowledge, also where the best single guess is still the commonest value.
        """
        return (distributions - prior(self.scale)) @ self._answers * self._row_weights[self._ranks(rows), None]

    def truth(self, rows: np.ndarray) -> np.ndarray:
        return self.deviations(np.eye(len(self.scale))[self._ranks(rows)], rows)

    def losses(self, distributions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.square(self.deviations(distributions, rows) - self.truth(rows)).sum(1)

    def agreement(self, distributions: np.ndarray, rows: np.ndarray) -> float:
        """The cosine between predicted and true deviations: a correlation that ignores how bold a model is."""
        predicted, truth = self.deviations(distributions, rows), self.truth(rows)
        predicted, truth = predicted - predicted.mean(0), truth - truth.mean(0)
        return float((predicted * truth).sum() / max(np.linalg.norm(predicted) * np.linalg.norm(truth), 1e-12))

    def _ranks(self, rows: np.ndarray) -> np.ndarray:
        return self.scale.index(self.labels[rows])

    @cached_property
    def _row_weights(self) -> np.ndarray:
        return np.sqrt(rarity_weights(self.scale, PRIOR_EXPONENT * self.metric.startswith("balanced")))

    @cached_property
    def _answers(self) -> np.ndarray:
        """(K, C): the ranked probability score, and for an ordered target an equal share for the mean's error."""
        answers = indicators(self.scale, self.target.ordered, self.target.period)
        if not self.target.ordered or self.target.period:
            return answers
        axis = self.scale if self.metric in ("mae", "rmse") else self.scale.axis
        gaps = np.ones(len(axis) - 1) if self.metric == "kappa" else np.diff(axis.values)
        parts = answers * np.sqrt(gaps), answers @ gaps[:, None]
        shares = prior(self.scale)
        return np.hstack([part / np.sqrt(shares @ np.square(part - shares @ part).sum(1)) for part in parts])
