"""Metrics as rows of text, for the page and for the terminal."""

from math import inf
from typing import Any

from viewlearn.report.page import number

SUBSETS = {"many": "common (over 100)", "medium": "medium (20 to 100)", "few": "rare (under 20)"}
METRICS = {
    "mae": "MAE",
    "balanced_mae": "balanced MAE",
    "rmse": "RMSE",
    "bias": "bias",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "kappa": "kappa",
    "coverage": "in interval",
    "width": "interval width",
}
SPLITS = {
    "test": "test images",
    "out_of_fold": "held-out labels",
    "val": "validation images",
    "train": "training images",
    "all": "labeled images",
}
SHARES = ("accuracy", "balanced_accuracy", "coverage")
LOWER_IS_BETTER = ("mae", "balanced_mae", "rmse")
FEWEST_FOR_A_RANGE = 10


def formatted(row: dict[str, Any], name: str, with_interval: bool = False) -> str:
    def text(value: float | None) -> str:
        if value is not None and name in SHARES:
            return f"{100 * value:.1f} %"
        return f"{value:z.3f}" if value is not None and name == "kappa" else number(value)

    interval = row.get(f"{name}_interval") if with_interval and row.get("count", inf) >= FEWEST_FOR_A_RANGE else None
    low, high = map(text, interval or (None, None))
    return text(row.get(name)) + (f" ({low} to {high})" if low != high else "")


def signed(gain: dict[str, Any], name: str) -> str:
    """A difference in the metric `name`, with its range."""
    factor = 100 if name in SHARES else 1

    def text(value: float) -> str:
        return f"{value:+z.3f}" if name == "kappa" else "+" * (value > 0) + number(factor * value)

    if gain["difference"] is None:
        return number(None)
    ends = gain["difference_interval"]
    return (
        text(gain["difference"])
        + " points" * (name in SHARES)
        + (f" ({text(ends[0])} to {text(ends[1])})" if ends else "")
    )


def main_metric(row: dict[str, Any], metric: str | None = None) -> str:
    """The key of `--metric`, or else of the usual one."""
    return metric.replace("-", "_") if metric else "mae" if "mae" in row else "accuracy"


def headline(scores: dict[str, Any], metric: str | None = None) -> str:
    name = main_metric(scores["all"], metric)
    return f"{METRICS[name]} {formatted(scores['all'], name, with_interval=True)}"


def score_table(
    scores: dict[str, Any], metric: str | None = None, constant: dict[str, Any] | None = None
) -> list[list[str]]:
    """A row for each metric, the main one first, with its 95 % range. `constant` has a constant guess's metrics."""
    row, main = scores["all"], main_metric(scores["all"], metric)
    names = [name for name in dict.fromkeys([main, *METRICS]) if row.get(name) is not None]
    table = [
        [f"{row['count']:,} images", "value (95 % range)"],
        *([METRICS[n], formatted(row, n, True)] for n in names),
    ]
    if constant:
        for line, cell in zip(table, ["a constant", *(formatted(constant, name) for name in names)], strict=True):
            line.append(cell)
    return table


def label_table(rows: list[dict[str, Any]], title: str) -> list[list[str]]:
    """For rows that each have a "label". Only metrics that mean something within one label are shown."""
    main = "accuracy" if "accuracy" in rows[0] else "mae"
    names = [name for name in (main, "bias", "coverage") if name in rows[0]]
    lines = [[row["label"], f"{row['count']:,}", *(formatted(row, n, n == main) for n in names)] for row in rows]
    return [[title, "images", *(METRICS[name] for name in names)], *lines]


def rarity_table(scores: dict[str, Any]) -> list[list[str]]:
    """Empty unless there are both common and rare labels: among few labels, all are rare."""
    if min(scores[subset]["count"] for subset in ("many", "few")) < FEWEST_FOR_A_RANGE:
        return []
    rows = [scores[subset] | {"label": label} for subset, label in SUBSETS.items() if scores[subset]["count"]]
    return label_table(rows, "labels (training images)")


def comparison_table(models: dict[str, dict[str, Any]], metric: str | None = None) -> list[list[str]]:
    """A row for each model: its main metric, and its weight and time where it has them."""
    main = main_metric(next(iter(models.values()))["all"], metric)
    rows = [
        [
            name,
            f"{scores['all']['count']:,}",
            formatted(scores["all"], main, with_interval=True),
            f"{100 * scores['weight']:.0f} %" if "weight" in scores else "",
            f"{scores['seconds']:.0f} s" if "seconds" in scores else "",
        ]
        for name, scores in models.items()
    ]
    return [["model", "labels", METRICS[main], "weight", "time"], *rows]
