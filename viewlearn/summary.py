"""What the command prints when a verb is done."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from viewlearn.report import subsets
from viewlearn.report.page import number
from viewlearn.report.tables import SPLITS, comparison_table, headline, score_table
from viewlearn.result import Result


def print_summary(verb: str, result: Result) -> None:
    metrics, console = result.metrics, Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    if not metrics:  # One of several processes
        return
    for name, own in metrics.get("targets", {"": metrics}).items():
        about = f"{name}, on" if name else "On"
        if "comparison" in own:
            console.print(
                f"\n{name}, each model:" if name else "\nEach model:",
                _table(comparison_table(own["comparison"], own["metric"])),
            )
        for split in [split for split in ("out_of_fold", "val", "test") if split in own][-1:]:
            rows = score_table(own[split], own.get("metric"), own.get("constant"))
            console.print(f"\n{about} {SPLITS[metrics.get('split', split)]}:", _table(rows))
            if neighbors := own.get("neighbors", {}).get(split):
                console.print(f"Nearest neighbors: {headline(neighbors)}")
        for section in subsets.sections(own, f"{name}: results" if name else "Results"):
            console.print(f"\n{section.title}:", _table(section.table))
        if "verdict" in own:
            console.print("", *own["verdict"], "", sep="\n")
    if "table" in metrics:
        console.print(_table(metrics["table"]))
    for moment, estimate in {
        "": metrics,
        " before": metrics.get("before"),
        " after": metrics.get("after"),
    }.items():
        if estimate and "i_nce" in estimate:
            console.print(f"I_NCE{moment}: {number(estimate['i_nce'])} nats (K = {estimate['candidates']})")
    if verb == "check":
        console.print("Training would stop at these problems:" if metrics["problems"] else "No problems found.")
    elif result.path.is_dir():
        console.print(f"Report: {result.path / 'report.html'}")
    else:
        console.print(*metrics.get("warnings", ()), f"Wrote {result.path}", sep="\n")
    if "advice" in metrics:
        console.print(metrics["advice"])


def _table(rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, header in enumerate(rows[0]):
        table.add_column(header, justify="right" if place else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*row)
    return table
