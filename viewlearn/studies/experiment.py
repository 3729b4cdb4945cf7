"""What a study consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from viewlearn.report.page import Plot
from viewlearn.studies.chain import Chain

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Experiment:
    """Named conditions, each measured once for every seed.

    `plot` takes the figures' means and standard deviations over the seeds, with a row for each condition.
    `conclude` takes the means, where the study answers a question by itself.
    """

    description: str
    conditions: dict[str, dict[str, Any]]
    measure: Callable[[Chain, dict[str, Any]], Figures]
    plot: Callable[[pd.DataFrame, pd.DataFrame], Plot]
    conclude: Callable[[pd.DataFrame], str] = lambda means: ""
