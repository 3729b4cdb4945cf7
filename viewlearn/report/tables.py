"""Metrics as rows of text, for the page and for the terminal."""

from typing import Any

from viewlearn.report.page import number

SUBSETS = {"all": "all", "many": "common (over 100)", "medium": "medium (20 to 100)", "few": "rare (under 20)"}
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


def formatted(row: dict[str, Any], name: str, with_interval: bool = False) -> str:
    def text(value: float | None) -> str:
        if value is not None and name in SHARES:
            return f"{100 * value:.1f} %"
        return f"{value:z.3f}" if value is not None and name == "kappa" else number(value)

    interval = row.get(f"{name}_interval") if with_interval else None
    return text(row.get(name)) + (f" ({text(interval[0])} to {text(interval[1])})" if interval else "")


def main_metric(row: dict[str, Any], metric: str | None = None) -> str:
    """The key of `--metric`, or else of the usual one."""
    return metric.replace("-", "_") if metric else "mae" if "mae" in row else "accuracy"


def headline(scores: dict[str, Any], metric: str | None = None) -> str:
    name = main_metric(scores["all"], metric)
    return f"{METRICS[name]} {formatted(scores['all'], name, with_interval=True)}"


def score_table(scores: dict[str, Any], metric: str | None = None) -> list[list[str]]:
    """A row for each subset of labels that has images. The main metric has its 95 % range."""
    main = main_metric(scores["all"], metric)
    names = [main, *(name for name in METRICS if name in scores["all"] and name != main)]
    rows = [
        [label, f"{row['count']:,}", *(formatted(row, name, name == main) for name in names)]
        for subset, label in SUBSETS.items()
        if (row := scores[subset])["count"] and (subset == "all" or row["count"] < scores["all"]["count"])
    ]
    return [["labels (training images)", "images", *(METRICS[name] for name in names)], *rows]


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
