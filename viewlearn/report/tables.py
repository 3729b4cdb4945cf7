"""Figures as rows of text, for the page and for the terminal."""

from typing import Any

from viewlearn.report.page import number

GROUPS = {"all": "all", "many": "common (over 100)", "medium": "medium (20 to 100)", "few": "rare (under 20)"}
FIGURES = {
    "mae": "mean error",
    "rmse": "RMSE",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "kappa": "kappa",
    "coverage": "in interval",
    "width": "interval width",
}
SHARES = ("accuracy", "balanced_accuracy", "coverage")


def figure(row: dict[str, Any], name: str, with_interval: bool = False) -> str:
    def text(value: float | None) -> str:
        if value is not None and name in SHARES:
            return f"{100 * value:.1f} %"
        return f"{value:z.3f}" if value is not None and name == "kappa" else number(value)

    interval = row.get(f"{name}_interval") if with_interval else None
    return text(row.get(name)) + (f" ({text(interval[0])} to {text(interval[1])})" if interval else "")


def main_figure(row: dict[str, Any]) -> str:
    return "mae" if "mae" in row else "accuracy"


def score_table(scores: dict[str, Any]) -> list[list[str]]:
    """A row for each group of labels that has images. The main figure has its 95 % interval."""
    names = [name for name in FIGURES if name in scores["all"]]
    rows = [
        [label, f"{row['count']:,}", *(figure(row, name, name == main_figure(row)) for name in names)]
        for group, label in GROUPS.items()
        if (row := scores[group])["count"] and (group == "all" or row["count"] < scores["all"]["count"])
    ]
    return [["labels (training images)", "images", *(FIGURES[name] for name in names)], *rows]


def comparison_table(models: dict[str, dict[str, Any]]) -> list[list[str]]:
    """A row for each model's scores on the same images."""
    first = next(iter(models.values()))
    main = main_figure(first["all"])
    columns = {FIGURES[main]: ("all", main)}
    if 0 < first["few"]["count"] < first["all"]["count"]:
        columns["on rare labels"] = ("few", main)
    if "kappa" in first["all"]:
        columns["kappa"] = ("all", "kappa")
    rows = [
        [name, *(figure(scores[group], key, True) for group, key in columns.values())]
        for name, scores in models.items()
    ]
    return [["model", *columns], *rows]
