"""Charts of a model's errors."""

from typing import Any

import numpy as np

from viewlearn.models.output import Output
from viewlearn.report.by_label import names_of
from viewlearn.report.charts import Axis, Cell, Chart, Series

MOST_POINTS, MOST_CELLS_A_SIDE, MOST_NUMBERED = 1000, 40, 15


def against_truth(output: Output, labels: np.ndarray, values: np.ndarray) -> list[Chart]:
    scale, name = output.scale, output.target.name
    if scale.discrete and len(scale) <= MOST_CELLS_A_SIDE:
        return [_confusion(output, labels, values)]
    if not output.target.ordered:
        return []
    shown, ends = slice(None, None, len(labels) // MOST_POINTS + 1), [labels.min(), labels.max()]
    x, y = (Axis.around(f"{side} {name}", labels, values) for side in ("true", "predicted"))
    if scale.long_tailed:  # By rank, or nearly every point would lie in one corner.
        ticks = {float(f"{value:.2g}") for value in scale.values[np.linspace(0, len(scale) - 1, 6).astype(int)]}
        x, y = (Axis(axis.label, scale.values.tolist(), {tick: f"{tick:,.8g}" for tick in ticks}) for axis in (x, y))
    series = [Series(labels[shown], values[shown], "cloud"), Series(ends, ends, "guide")]
    return [Chart("Predicted against true", x, y, series)]


def along_the_scale(output: Output, by_label: list[dict[str, Any]]) -> list[Chart]:
    if not output.target.ordered or len(by_label) < 2:
        return []
    errors, ranges = [row["mae"] for row in by_label], [row["mae_interval"] for row in by_label]
    x = Axis.of_names(f"true {output.target.name}", [row["label"] for row in by_label])
    y = Axis.around("MAE", [0], errors, *filter(None, ranges))
    return [Chart("Error by label", x, y, [Series(range(len(errors)), errors, ranges=ranges)])]


def _confusion(output: Output, labels: np.ndarray, values: np.ndarray) -> Chart:
    scale, names = output.scale, names_of(output, output.scale.values)
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (scale.index(labels), scale.index(values)), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    cells = [
        Cell(
            column,
            len(names) - 1 - row,
            shares[row, column].item(),
            str(counts[row, column]) * (len(names) <= MOST_NUMBERED),
        )
        for row, column in np.argwhere(counts).tolist()
    ]
    return Chart("Confusion matrix", Axis.of_names("predicted", names), Axis.of_names("true", names[::-1]), cells=cells)
