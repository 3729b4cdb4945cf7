"""What a model says about one target: calibrated probabilities, a prediction and an interval."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import ordinal
from viewlearn.data import Target
from viewlearn.models.config import OutputConfig
from viewlearn.settings.shared import Metric


@dataclass(frozen=True)
class Predictions:
    """For N images. Grades that are words are their indices here."""

    values: np.ndarray  # (N,)
    probabilities: np.ndarray | None = None  # (N, K), over the scale's ranks
    bounds: np.ndarray | None = None  # (2, N): lower and upper

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return Predictions(
            self.values[rows],
            None if self.probabilities is None else self.probabilities[rows],
            None if self.bounds is None else self.bounds[:, rows],
        )


class Output(nn.Module):
    """Turns the heads' mean distribution into predictions. With no `metric`, they are the only head's own values."""

    def __init__(self, target: Target, scale: ordinal.Scale, metric: Metric | None = None) -> None:
        super().__init__()
        self.target, self.scale, self.metric = target, scale, metric
        self.decoder = ordinal.Decoder(scale, metric, target.period, snap=bool(target.levels)) if metric else None
        self.calibration: ordinal.Calibration | None = None
        self.intervals: ordinal.Intervals | None = None
        self.learned = True

    @classmethod
    def build(cls, config: OutputConfig) -> Self:
        output = cls(config.target, ordinal.Scale.from_dict(config.scale), config.metric)
        output.calibration = output._new_calibration() if config.calibrated else None
        output.intervals = ordinal.Intervals.from_dict(config.intervals) if config.intervals else None
        output.learned = config.learned
        return output

    @property
    def config(self) -> OutputConfig:
        return OutputConfig(
            target=self.target,
            scale=self.scale.to_dict(),
            metric=self.metric,
            calibrated=self.calibration is not None,
            intervals=self.intervals.to_dict() if self.intervals else None,
            learned=self.learned,
        )

    def forward(self, distributions: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor | None]:
        """Predictions (N,), probabilities (N, K) and, if it has intervals, their bounds (2, N)."""
        probabilities = self.calibration(distributions) if self.calibration else distributions
        if self.decoder:
            values = self.decoder(probabilities)
        assert values is not None
        if self.intervals is None:
            return values, probabilities, None
        return values, probabilities, torch.stack(self.intervals.bounds(values.double(), probabilities.double()))

    @torch.no_grad()
    def predict(self, distributions: np.ndarray, values: np.ndarray | None = None) -> Predictions:
        """`forward` for arrays. So little work is left that it stays on the CPU."""
        own = None if values is None else torch.from_numpy(values)
        predicted, probabilities, bounds = self.cpu()(torch.from_numpy(distributions).float(), own)
        return Predictions(
            predicted.double().numpy(), probabilities.numpy(), None if bounds is None else bounds.numpy()
        )

    def calibrate(self, distributions: np.ndarray, labels: np.ndarray, values: np.ndarray | None = None) -> Self:
        """Fit the probabilities and the decoding to held-out predictions."""
        self.calibration = self._new_calibration().fit(distributions, labels)
        if self.decoder and self.learned:  # Stretching what is only noise would make it worse than a constant.
            self.decoder.fit(self.predict(distributions, values).probabilities, labels)  # type: ignore[arg-type]
        return self

    def fit_intervals(self, held_out: Predictions, labels: np.ndarray, coverage: float) -> list[str]:
        """Fit the intervals, if the target has an order. Returns warnings."""
        if not self.target.ordered:
            return []
        try:
            self.intervals = ordinal.Intervals.calibrate(
                held_out.values, labels, self.scale, held_out.probabilities, coverage, self.target.period
            )
        except ordinal.TooFewToCalibrate as error:
            return [f"No intervals for {self.target.name!r}: {error}."]
        return []

    @property
    def warnings(self) -> list[str]:
        nothing = (
            f"Nothing was learned about {self.target.name!r}: on held-out labels the model is no better than a "
            "constant, so do not use its predictions. Check that each label belongs to its image "
            "(`viewlearn check --preview`), then try more labels, more --minutes or a larger --image-size."
        )
        return [] if self.learned else [nothing]

    def named(self, values: np.ndarray) -> Any:
        """Values as the user wrote them: words, whole grades, or numbers without float32's noise."""
        scale, levels, period = self.scale, self.target.levels, self.target.period
        if levels:  # On a circle, an interval may reach into the turn before or after.
            return np.array(levels, object)[scale.index((values + 0.5) % period - 0.5 if period else values)]
        if scale.discrete and scale.holds(values).all():
            values = scale.values[scale.index(values)]
            return pd.array(values, "Int64") if (scale.values % 1 == 0).all() else values
        return values.round(3 - int(np.floor(np.log10(scale.step))))

    def _new_calibration(self) -> ordinal.Calibration:
        return ordinal.Calibration(self.scale, self.target.ordered, self.target.period)
