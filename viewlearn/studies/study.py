"""`viewlearn study`: every condition of an experiment for every seed, then a table, a plot and a page."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from viewlearn.commands.inputs import MOVING_MNIST, in_files, open_for, require_color
from viewlearn.console import say
from viewlearn.data import write_table
from viewlearn.errors import InputError
from viewlearn.files import atomically
from viewlearn.models.initialization import Initialization
from viewlearn.models.scales import training_scales
from viewlearn.report.page import Section, number, render
from viewlearn.runs import Result, Run
from viewlearn.settings import StudySettings
from viewlearn.studies import factors, heads, views
from viewlearn.studies.chain import Chain

EXPERIMENTS = {
    "colors": views.colors,
    "flows": views.flows,
    "patches": views.patches,
    "augment": views.augment,
    "factors": factors.factors,
    "heads": heads.heads,
    "gaps": heads.gaps,
}


def study(name: str | None = None, data: Any = None, **options: Any) -> Result:
    """Run an experiment, or go on with it. The options are those of `StudySettings`."""
    settings = StudySettings.resolve(name=name, **in_files(data, options))
    settings = settings.filled(
        data=MOVING_MNIST if settings.name == "factors" else "stl10",
        out=Path("runs", f"study-{settings.name}").absolute(),
    )
    dataset = open_for(
        settings, Initialization.of(settings.init, settings.encoder, settings.width, settings.image_size)
    )
    training_scales(dataset)  # Every study ends on labels, so their lack is refused before training.
    if len(dataset.targets) > 1:
        raise InputError("a study takes one --target")
    if min(len(dataset.rows(split, labeled=True)) for split in ("val", "test")) < 2:
        raise InputError("a study needs two or more labeled images in both val and test")
    if settings.name in ("colors", "flows"):
        require_color(dataset, f"`study {settings.name}`")
    experiment = EXPERIMENTS[settings.name](settings, dataset)
    conditions = _chosen(experiment.conditions, settings.only)

    with Run(settings, dataset) as run:
        rows = []
        for seed in range(settings.seed, settings.seed + settings.seeds):
            for condition, given in conditions.items():
                chain = Chain(run.path / _slug(condition) / f"seed-{seed}", settings.replace(seed=seed))
                rows.append({"condition": condition, "seed": seed} | experiment.measure(chain, given))
                write_table(pd.DataFrame(rows), run.path / "results.csv")

        by_condition = (
            pd.DataFrame(rows).drop(columns="seed").dropna(axis=1, how="all").groupby("condition", sort=False)
        )
        means, deviations = by_condition.mean(), by_condition.std().fillna(0)
        table, plot = _table(means, deviations), experiment.plot(means, deviations)
        with atomically(run.path / "plot.png") as draft:
            draft.write_bytes(plot.png)
        seeds = (
            f"Means of {settings.seeds} seeds, ± their standard deviation."
            if settings.seeds > 1
            else ("One seed: small differences may be noise.")
        )
        say(verdict := f"{seeds} {experiment.conclude(means)}".strip())
        section = Section("Results", f"{experiment.description} {verdict}", table, [plot])
        return run.finish(
            {"results": rows, "table": table},
            render(f"Study: {settings.name}", [section], settings, dataset.notes),
        )


def _slug(condition: str) -> str:
    return re.sub(r"[^\w.]+", "-", condition).lower()


def _chosen(conditions: dict[str, dict[str, Any]], only: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    if unknown := set(map(_slug, only)) - set(map(_slug, conditions)):
        raise InputError(f"--only names {unknown.pop()!r}; this study has {', '.join(map(_slug, conditions))}")
    return {name: given for name, given in conditions.items() if not only or _slug(name) in map(_slug, only)}


def _table(means: pd.DataFrame, deviations: pd.DataFrame) -> list[list[str]]:
    cells = means.map(number) + deviations.map(lambda value: f" ± {value:.2g}" if value else "")
    return [["condition", *means.columns], *cells.reset_index().to_numpy().tolist()]
