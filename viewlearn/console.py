"""Notes, warnings and progress bars. They go to standard error, and users' text is never read as markup."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

# Among several processes, the first one speaks.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, quiet=os.environ.get("RANK", "0") != "0")

_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)
_overall: ContextVar["OverallProgress | None"] = ContextVar("overall", default=None)


def say(*lines: str) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)


def warn(*lines: str) -> None:
    """Like `say`, but inside `warnings_once` a line is not repeated."""
    warned = _warned.get()
    say(*(line for line in dict.fromkeys(lines) if line not in (warned or ())))
    if warned is not None:
        warned.update(lines)


@contextmanager
def warnings_once() -> Iterator[None]:
    """For one command. Python's own warnings also come as plain lines, without the source that raised them."""
    token, shown = _warned.set(set()), warnings.showwarning
    warnings.showwarning = lambda message, *_, **__: warn(f"Warning: {message}")
    try:
        yield
    finally:
        warnings.showwarning = shown
        _warned.reset(token)


def progress_bar() -> Progress:
    """A bar for one loop. Under `overall_progress`, it is only a line of text below that bar."""
    overall = _overall.get()
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[figures]}", markup=False),
        console=console if overall is None else Console(quiet=True),
        refresh_per_second=2,
        disable=overall is not None,
    )
    if overall:
        overall.loop = bar
    return bar


@dataclass
class OverallProgress:
    """The time spent, the best score so far, and the loop that is running."""

    seconds: float
    spent: Callable[[], float]
    best: str = ""
    loop: Progress | None = None

    def finished(self, step: str, best: str) -> None:
        self.best, self.loop = best, None
        if not _is_live():
            say(f"{self.spent():4.0f} s  {step}. Best so far: {best}")

    def __rich__(self) -> Group:
        spent, line = self.spent(), Table.grid(padding=(0, 1))
        bar = ProgressBar(self.seconds, min(spent, self.seconds), width=24)
        line.add_row(
            bar, Text(f"{_clock(spent)} of {_clock(self.seconds)}"), Text(self.best and f"Best so far: {self.best}")
        )
        tasks = self.loop.tasks if self.loop else []
        return Group(line, *(Text(f"{t.description}: step {t.completed:,.0f} of {t.total:,.0f}", "dim") for t in tasks))


@contextmanager
def overall_progress(seconds: float, spent: Callable[[], float]) -> Iterator[OverallProgress]:
    """One bar for a budget of `seconds`, in place of one for each loop. A log gets a plain line for each step."""
    token = _overall.set(progress := OverallProgress(seconds, spent))
    live = Live(progress, console=console, refresh_per_second=2, transient=True)
    try:
        if _is_live():
            live.start(refresh=True)
        yield progress
    finally:
        live.stop()
        _overall.reset(token)


def _is_live() -> bool:
    return console.is_interactive and not console.is_jupyter


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
