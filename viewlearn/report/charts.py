"""Charts as plain data, which `chart.html` draws as inline SVG: sharp at any width, and with no library to load."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

MOST_TICKS = 7
LONGEST_NAME = 16
LINE, LETTER = 13, 8  # The room that a point's label needs


@dataclass(frozen=True)
class Axis:
    """`stops` are spread evenly along it, so two make it linear and a geometric series logarithmic."""

    label: str
    stops: Sequence[float]
    ticks: dict[float, str]

    @classmethod
    def around(cls, label: str, *values: ArrayLike, unit: str = "") -> Self:
        """A linear axis that holds all of these, with ticks at round numbers."""
        known = np.concatenate([np.ravel(np.asarray(part, float)) for part in values])
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        margin = 0.04 * (high - low) or 0.1 * abs(high) or 1.0
        low, high = low - margin, high + margin
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low) / MOST_TICKS))
        step = steps[np.argmax((high - low) / steps <= MOST_TICKS)]
        ticks = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
        return cls(label, (low, high), {tick: f"{tick:z,.8g}{unit}" for tick in ticks.tolist()})

    @classmethod
    def of_names(cls, label: str, names: Sequence[str]) -> Self:
        """A slot for each name, at 0, 1, 2 and so on."""
        short = [name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…" for name in names]
        return cls(label, (-0.5, len(names) - 0.5), dict(list(enumerate(short))[:: len(names) // 21 + 1]))

    def shares(self, values: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(values, float), self.stops, np.linspace(0, 1, len(self.stops)))

    @property
    def letters(self) -> int:
        return max(map(len, self.ticks.values()), default=1)


@dataclass(frozen=True)
class Series:
    """A "guide" is a dashed line to compare with, and a "cloud" many small dots. `ranges` are drawn as error bars."""

    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "cloud", "guide"] = "line"
    name: str = ""
    ranges: Sequence[Sequence[float] | None] = ()
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class Cell:
    """Of a heat map on two axes of names. `shade` is from −1 to 1."""

    column: int
    row: int
    shade: float
    text: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    cells: Sequence[Cell] = ()
    width: int = field(default=440, init=False)
    height: int = field(default=310, init=False)

    @property
    def slanted(self) -> bool:
        """Whether the names along the bottom would overlap if they lay flat."""
        return (7 * self.x.letters + 4) * len(self.x.ticks) > self.right - self.left

    @property
    def left(self) -> int:
        return 28 + 8 * self.y.letters

    @property
    def right(self) -> int:
        return self.width - 16

    @property
    def top(self) -> int:
        return 48 if any(series.name for series in self.series) else 30

    @property
    def bottom(self) -> int:
        return self.height - 42 - 4 * self.x.letters * self.slanted

    def across(self, x: ArrayLike) -> np.ndarray:
        return (self.left + (self.right - self.left) * self.x.shares(x)).round(1)

    def down(self, y: ArrayLike) -> np.ndarray:
        return (self.bottom - (self.bottom - self.top) * self.y.shares(y)).round(1)

    def points(self, series: Series) -> list[tuple[float, float, int]]:
        """Where each known point lies in the picture, and its place in the series."""
        x, y = self.across(series.x), self.down(series.y)
        return [(x[place].item(), y[place].item(), place) for place in np.flatnonzero(np.isfinite(x + y)).tolist()]

    def label_heights(self, series: Series) -> dict[int, float]:
        """Each point's label lies beside it, or higher where another is in the way."""
        placed: dict[int, tuple[float, float]] = {}
        width = LETTER * max(map(len, series.labels))
        for x, y, place in sorted(self.points(series), key=lambda point: -point[1]):
            taken = [height - LINE for other, height in placed.values() if abs(other - x) < width]
            placed[place] = x, min([y, *taken])
        return {place: height for place, (_, height) in placed.items()}
