"""Whether the probabilities hold: of the events given 30 %, about 30 % should happen."""

import numpy as np

from viewlearn.models.output import Output
from viewlearn.report.charts import Axis, Chart, Series
from viewlearn.report.page import Section

BINS, FEWEST_IMAGES, FEWEST_IN_A_BIN = 10, 30, 10


def sections(output: Output, probabilities: np.ndarray, labels: np.ndarray) -> list[Section]:
    chances, happened, events = _events(output, probabilities, output.scale.index(labels))
    if len(labels) < FEWEST_IMAGES or not chances.size:
        return []
    bins = np.minimum(chances * BINS, BINS - 1).astype(int).ravel()
    counts = np.bincount(bins)
    shown = counts >= FEWEST_IN_A_BIN
    given, found = (100 * np.bincount(bins, own.ravel())[shown] / counts[shown] for own in (chances, happened))
    text = (
        f"The model gives each image a probability {events}. On the dashed line, what is given 30 % happens 30 % of "
        f"the time. The mean gap is {np.average(np.abs(given - found), weights=counts[shown]):.1f} points."
    )
    x, y = (Axis.around(label, [0, 100], unit=" %") for label in ("predicted probability", "share that happened"))
    chart = Chart("Calibration", x, y, [Series(given, found), Series([0, 100], [0, 100], "guide")])
    return [Section("Do the probabilities hold?", text, plots=[chart])]


def _events(output: Output, probabilities: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
    """(N, events) probabilities and outcomes, and the events in words."""
    count = len(output.scale)
    if output.target.ordered and not output.target.period:
        # Thresholds that nearly every label passes or fails would flatter any model.
        cuts = np.unique(np.quantile(ranks, np.linspace(0.05, 0.95, 19), method="lower"))
        cuts = cuts[cuts < count - 1]
        return (1 - probabilities.cumsum(1)[:, cuts]).clip(0, 1), ranks[:, None] > cuts, "of lying above each value"
    if output.scale.discrete:
        return probabilities, ranks[:, None] == np.arange(count), "for each class"
    sectors = np.arange(count) * 8 // count
    return probabilities @ np.eye(8)[sectors], sectors[ranks][:, None] == np.arange(8), "for each eighth of the circle"
