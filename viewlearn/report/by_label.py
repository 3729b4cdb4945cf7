"""Errors for each grade or class by its name, or for a few ranges of a number."""

from typing import Any

import numpy as np

from ordinal.circle import wrapped
from ordinal.metrics import covers
from ordinal.resampling import share_interval, summarize
from viewlearn.models.output import Output, Predictions

MOST_GRADES, MOST_RANGES = 10, 6
FEWEST_IN_A_RANGE = 10


def names_of(output: Output, values: np.ndarray) -> list[str]:
    digits = 1 - int(np.floor(np.log10(output.scale.step)))
    return [f"{round(name, digits):.10g}" if isinstance(name, float) else str(name) for name in output.named(values)]


def by_grade(output: Output) -> bool:
    return bool(output.target.levels) or (output.scale.discrete and len(output.scale) <= MOST_GRADES)


def by_label(output: Output, predictions: Predictions, labels: np.ndarray, groups: np.ndarray) -> list[dict[str, Any]]:
    """A row of metrics for each, as plain JSON. Kappa and balanced figures are left out: they need the whole scale."""
    scale, target = output.scale, output.target
    signed, predicted = wrapped(predictions.values - labels, target.period), scale.index(predictions.values)
    hits = {"accuracy": predicted == scale.index(labels)} if by_grade(output) else {}
    if predictions.bounds is not None and np.isfinite(predictions.bounds).all():
        hits["coverage"] = covers(predictions.bounds[0], predictions.bounds[1], labels, scale, target.period)
    errors = {"mae": np.abs(signed), "bias": signed} if target.ordered else {}

    def metrics(own: np.ndarray) -> dict[str, Any]:
        low, high = names_of(output, np.array([labels[own].min(), labels[own].max()]))
        row = {"label": low if low == high else f"{low} to {high}", "count": int(own.sum())}
        row |= summarize(lambda weights: {name: weights @ e[own] for name, e in errors.items()}, groups[own], 400, 0)
        for name, hit in hits.items():
            row |= {name: float(hit[own].mean()), f"{name}_interval": share_interval(hit[own], groups[own])}
        if "accuracy" in hits and (missed := own & ~hits["accuracy"]).any():
            row["taken_for"] = names_of(output, scale.values[[np.bincount(predicted[missed]).argmax()]])[0]
        return row

    bands = scale.index(labels) if by_grade(output) else _ranges(output, labels)
    return [metrics(bands == band) for band in np.unique(bands)]


def _ranges(output: Output, labels: np.ndarray) -> np.ndarray:
    """Equal stretches of the scale, each joined to a neighbor until it has enough images to say something."""
    bands = output.scale.index(labels) * MOST_RANGES // len(output.scale)
    while True:
        kinds, counts = np.unique(bands, return_counts=True)
        if len(kinds) == 1 or counts[least := int(counts.argmin())] >= FEWEST_IN_A_RANGE:
            return bands
        neighbors = [place for place in (least - 1, least + 1) if 0 <= place < len(kinds)]
        bands[bands == kinds[least]] = kinds[min(neighbors, key=lambda place: counts[place])]
