"""`compare`'s table."""

from typing import Any

from viewlearn.models.output import Output
from viewlearn.report.page import Section
from viewlearn.report.tables import METRICS, formatted, signed

HIGHER_IS_BETTER = ("kappa", "accuracy")
SHOWN = ("mae", "balanced_mae", "rmse", *HIGHER_IS_BETTER)


def table(output: Output, runs: dict[str, Any], differences: dict[str, Any]) -> list[list[str]]:
    """A row for each run after the first and each metric, the model's own metric first."""
    first, main = next(iter(runs.values()))["all"], (output.metric or "").replace("-", "_")
    rows = [["run", "metric", "images", "first run", "this run", "difference", "verdict"]]
    for run, found in differences.items():
        for name in sorted((name for name in SHOWN if found["all"].get(name) is not None), key=main.__ne__):
            figures = formatted(first, name), formatted(runs[run]["all"], name), signed(_gain(found["all"], name), name)
            rows.append([run, METRICS[name], f"{first['count']:,}", *figures, _verdict(found["all"], name)])
    return rows


def section(target: str, images: str, rows: list[list[str]]) -> Section:
    text = (
        f"On {images}. Brackets hold the 95 % range of the difference, from resampling the same groups for both runs. "
        "Where it includes 0, these labels cannot tell the runs apart."
    )
    return Section(f"{target}: differences from the first run", text, rows)


def _gain(row: dict[str, Any], name: str) -> dict[str, Any]:
    return {"difference": row[name], "difference_interval": row.get(f"{name}_interval")}


def _verdict(row: dict[str, Any], name: str) -> str:
    if not (interval := row.get(f"{name}_interval")):
        return "too few groups"
    if interval[0] <= 0 <= interval[1]:
        return "unclear"
    return "better" if (interval[0] > 0) == (name in HIGHER_IS_BETTER) else "worse"
