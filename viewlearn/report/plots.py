"""The plots, drawn without pyplot so that a user's own figures and backend are left alone."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ordinal
from viewlearn.report.page import Plot

BLUE, ORANGE, GRAY = "#2b6cb0", "#d9822b", "#d5dae0"
STYLE: Any = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
MOST_POINTS = 3000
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


def label_ranges(scale: ordinal.Scale, targets: np.ndarray) -> np.ndarray:
    """Each target's place among at most twenty runs of neighboring bins."""
    return scale.index(targets) * min(len(scale), 20) // len(scale)


@plot
def by_label(
    axes: Axes,
    title: str,
    scale: ordinal.Scale,
    targets: np.ndarray,
    series: dict[str, np.ndarray],
    names: tuple[str, str],
    levels: Sequence[str] = (),
    goal: float | None = None,
) -> None:
    """Each series' mean in ranges of the label, over the training histogram."""
    behind = axes.twinx()
    behind.stairs(scale.counts, scale.edges, fill=True, color=GRAY)
    behind.set_ylabel("training images", color="#6b7480")
    axes.set_zorder(1)
    axes.patch.set_visible(False)
    ranges = label_ranges(scale, targets)
    counts = np.bincount(ranges)
    filled = counts > 0
    centers = np.bincount(ranges, targets.clip(*scale.edges[[0, -1]]))[filled] / counts[filled]
    for name, values in series.items():
        axes.plot(centers, np.bincount(ranges, values)[filled] / counts[filled], "o-", markersize=4, label=name)
    if goal:
        axes.axhline(goal, color=ORANGE, linestyle="--")
    if scale.discrete:
        axes.set_xticks(scale.values, levels or None)
    if len(series) > 1:
        axes.legend(frameon=False, fontsize="small")
    axes.set(title=title, xlabel=names[0], ylabel=names[1], ylim=(0, 1.02 if goal else None))


@plot
def predicted_against_true(axes: Axes, targets: np.ndarray, predictions: np.ndarray, name: str) -> None:
    shown = slice(None, None, len(targets) // MOST_POINTS + 1)
    axes.scatter(targets[shown], predictions[shown], s=8, alpha=0.35, color=BLUE, linewidths=0)
    axes.plot(*[[targets.min(), targets.max()]] * 2, color=ORANGE, linestyle="--")
    axes.set(title="Predicted against true", xlabel=f"true {name}", ylabel=f"predicted {name}")


@plot
def confusion(axes: Axes, actual: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> None:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (actual, predicted), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(names) <= 20:
        axes.set_xticks(range(len(names)), names, rotation=45 if max(map(len, names)) > 3 else 0)
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color, fontsize=8)
    axes.set(title="Confusion matrix", xlabel="predicted", ylabel="true")


@plot
def feature_order(axes: Axes, means: np.ndarray, labels: Sequence[str], name: str) -> None:
    """`means` are the unit mean features of each range of the label, in order."""
    image = axes.imshow(means @ means.T, cmap="RdBu_r", vmin=-1, vmax=1, origin="lower")
    ticks = range(0, len(labels), len(labels) // 8 + 1)
    axes.set_xticks(ticks, [labels[tick] for tick in ticks])
    axes.set_yticks(ticks, [labels[tick] for tick in ticks])
    axes.figure.colorbar(image, label="cosine similarity")
    axes.set(title="Similarity of features, by label", xlabel=name, ylabel=name)


@plot
def curves(axes: Axes, title: str, lines: dict[str, tuple[Sequence[float], Sequence[float]]]) -> None:
    for name, (steps, values) in lines.items():
        axes.plot(steps, values, "o-", markersize=3, label=name)
    if len(lines) > 1:
        axes.legend(frameon=False)
    axes.locator_params(axis="x", integer=True)
    axes.set(title=title, xlabel="step")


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
