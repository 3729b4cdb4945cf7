"""The studies' plots, drawn without pyplot so that a user's own figures and backend are left alone."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viewlearn.report.page import Plot

STYLE: Any = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
P = ParamSpec("P")


def plot(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Plot]:
    """Turns a function that draws on axes, and gives them a title, into one that returns the picture."""

    @wraps(draw)
    def drawn(*arguments: P.args, **options: P.kwargs) -> Plot:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(5.6, 3.8), layout="constrained")
            draw(axes := figure.subplots(), *arguments, **options)
            figure.savefig(content := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
        return Plot(content.getvalue(), axes.get_title())

    return drawn


@plot
def bars(axes: Axes, title: str, means: pd.DataFrame, deviations: pd.DataFrame) -> None:
    """A group of bars for each row, with a bar for each column."""
    rows, columns = means.shape
    axes.figure.set_figheight(max(3.0, 1.2 + 0.11 * rows * (columns + 0.5)))  # type: ignore[union-attr]
    height = 0.8 / columns
    for place, name in enumerate(means):
        middles = np.arange(rows) - 0.4 + (place + 0.5) * height
        axes.barh(middles, means[name], height, xerr=deviations[name].replace(0, np.nan), label=name)
    axes.set_yticks(range(rows), means.index, fontsize="small")
    axes.set(title=title, ylim=(rows - 0.5, -0.5))
    axes.figure.legend(frameon=False, loc="outside lower center", ncols=columns, fontsize="small")


@plot
def against_information(
    axes: Axes,
    measure: str,
    lines: dict[str, tuple[list[str], pd.Series, pd.Series, pd.Series]],
    joined: bool,
) -> None:
    """Each line has its points' names, their I_NCE, their figures and those figures' error bars."""
    for label, (names, information, values, errors) in lines.items():
        axes.errorbar(information, values, errors, fmt="o-" if joined else "o", label=label, capsize=2)
        for turn, (x, y, name) in enumerate(sorted(zip(information, values, names, strict=True))):
            # Neighbors' names go on opposite sides, or they would overlap.
            axes.annotate(name, (x, y), xytext=(4, -11 if turn % 2 else 4), textcoords="offset points", fontsize=8)
    if len(lines) > 1:
        axes.legend(frameon=False, fontsize="small")
    axes.margins(0.15)
    axes.set(title="Linear probe against shared information", xlabel="I_NCE (nats)", ylabel=measure)
