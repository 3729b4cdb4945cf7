"""The sections of `evaluate --by` and `--threshold`."""

from typing import Any

from viewlearn.report.page import Section
from viewlearn.report.tables import METRICS, formatted

RANGES = "Brackets hold 95 % ranges, which need five or more groups."


def sections(metrics: dict[str, Any], title: str) -> list[Section]:
    """From one target's metrics, with or without "by" and "threshold"."""
    found = []
    if "by" in metrics:
        ((column, subsets),) = metrics["by"].items()
        # Kappa also falls where a subset's grades merely vary less, so the error stands beside it.
        wanted = "mae", "bias", "kappa", "accuracy", "coverage"
        names = [name for name in wanted if any(row["all"].get(name) is not None for row in subsets.values())]
        rows = [
            [value, f"{scores['all']['count']:,}", *(formatted(scores["all"], name, True) for name in names)]
            for value, scores in subsets.items()
        ]
        found.append(Section(f"{title} by {column}", RANGES, [[column, "images", *(METRICS[n] for n in names)], *rows]))
    if "threshold" in metrics:
        rows = [_detection_row("all", metrics["threshold"])]
        for subsets in metrics.get("by", {}).values():
            rows += [_detection_row(value, scores["threshold"]) for value, scores in subsets.items()]
        header = [next(iter(metrics.get("by", [""]))), "images", "positives", "AUC", "sensitivity", "specificity"]
        text = f"An image counts as positive when its prediction reaches that value. {RANGES}"
        found.append(Section(f"{title} for {metrics['threshold']['grade']} or above", text, [header, *rows]))
    return found


def _detection_row(name: str, row: dict[str, Any]) -> list[str]:
    def written(key: str, like: str) -> str:
        return formatted({like: row.get(key), f"{like}_interval": row.get(f"{key}_interval")}, like, True)

    shares = (written(key, "accuracy") for key in ("sensitivity", "specificity"))
    return [name, f"{row['count']:,}", f"{row['positives']:,}", written("auc", "kappa"), *shares]
