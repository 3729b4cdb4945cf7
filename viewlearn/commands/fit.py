"""`viewlearn fit`: from images and a few labels to the best model that the time allows."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from viewlearn import hardware
from viewlearn.commands.ensemble_assessment import assess_ensemble
from viewlearn.commands.inputs import in_files, open_data
from viewlearn.commands.own_objects import OwnObjects
from viewlearn.console import overall_progress
from viewlearn.data import Dataset, write_table
from viewlearn.errors import InputError
from viewlearn.files import atomically, write_text
from viewlearn.learners.budget import Budget
from viewlearn.learners.problem import Problem
from viewlearn.learners.search import Search
from viewlearn.models.encoders import SplitEncoder
from viewlearn.report import augmentation, learning, methods
from viewlearn.report.page import render
from viewlearn.report.tables import headline
from viewlearn.runs import Result, Run, refuse_finished
from viewlearn.selection.ensemble import Ensemble, assemble
from viewlearn.selection.scoring import score
from viewlearn.selection.validation import cross_validate
from viewlearn.selection.weighing import scored_rows
from viewlearn.settings import FitSettings
from viewlearn.sizes import Size, scaled, side_of, stored_size

IMPORT_SECONDS = 2  # Before this module can look at the clock
LARGEST_SIDE, LARGEST_STORE = 448, 4e9  # Images are stored as large as a learner may want them, within so many bytes.


@torch.random.fork_rng(devices=[])
def fit(
    data: Any = None,
    *,
    unlabeled: Any = None,
    minutes: float | None = None,
    metric: str | None = None,
    out: str | Path | None = None,
    logger: Any = None,
    **options: Any,
) -> Result:
    """Train several models, average those that help, calibrate and report.

        result = viewlearn.fit("labels.csv", unlabeled="photos", minutes=5)
        result.metrics["out_of_fold"]["all"]["mae"]
        result.model.predict("new-photos")

    `data` is a table, a folder, a DataFrame, or a Hugging Face or torch data set. `logger` is Lightning's.
    The options are those of `FitSettings`.
    """
    began = time.monotonic() - IMPORT_SECONDS
    options |= {"unlabeled": unlabeled, "minutes": minutes, "metric": metric, "out": out}
    settings = _with_saved_plan(FitSettings.resolve(**in_files(data, options)))
    own = OwnObjects.of(None, logger)
    own.require_one_process(hardware.needs_processes(settings.devices))
    refuse_finished(settings.out)
    dataset = open_data(settings, lambda typical, count: _stored_size(settings, typical, count), draw_splits=False)
    problem = Problem.of(settings, dataset)

    with Run(settings, dataset) as run:
        run.loggers = own.loggers
        if hardware.needs_processes(settings.devices):
            return run.in_processes(settings.devices)
        search = Search(problem, Budget(run, 60 * settings.minutes, settings.plan, began))
        with overall_progress(search.budget.seconds, lambda: search.budget.spent) as progress:
            for learner in search:
                progress.finished(learner, _best_so_far(search))
        if not run.writes:
            return Result(run.path, {})

        ensembles = []
        for target, task in enumerate(problem.tasks):
            if not (eligible := search.deliverable(target)):
                raise InputError(
                    f"no label of {task.target.name!r} could be held out: give --backbones that have not seen them"
                )
            ensembles.append(Ensemble.of(task, search.found.of_target(target), settings.coverage, eligible))
        model = assemble(ensembles, dataset.preprocessing)
        model.seen_unlabeled = np.intersect1d(model.seen, problem.never_labeled)
        _write_out_of_fold(problem, ensembles, run.path)
        assessment = assess_ensemble(model, dataset, problem.rows, ensembles, search.seconds, search.found.warnings)

        choice = search.opening.views
        views = {"Second views": choice.second_view, "For tuning": choice.for_tuning}
        sections = [*assessment.sections, augmentation.section(choice, dataset, views)]
        flows = [c.network.encoder for c in search.found.candidates if isinstance(c.network.encoder, SplitEncoder)]
        sections += [learning.color_views(dataset, {"Learned": encoder.color}) for encoder in flows[:1]]
        decided = methods.resolved(model, dataset)
        sections.append(methods.section(settings, dataset, ensembles, decided))
        write_text(run.path / "config.yaml", methods.annotated(run.settings.recipe(), decided))
        report = render(assessment.title, sections, run.settings, dataset.notes, assessment.metrics["warnings"])
        run.started = search.budget.began
        return run.finish(assessment.metrics | {"augmentation": choice.changes, "resolved": decided}, report, model)


def _with_saved_plan(settings: FitSettings) -> FitSettings:
    """The same command again, after a stop, goes on with the choices made so far."""
    if settings.out and (config := settings.out / "config.yaml").exists():
        saved = FitSettings.resolve(config).plan
        if saved and (settings.plan or {}).items() <= saved.items():
            return settings.replace(plan=saved)
    return settings


def _stored_size(settings: FitSettings, typical: Size, count: int) -> Size:
    if settings.image_size:
        return stored_size(typical, settings.image_size)
    side = min(LARGEST_SIDE, max((LARGEST_STORE / 3 / count) ** 0.5 // 32 * 32, 128))
    return stored_size(typical, scaled(typical, min(side, side_of(typical))))


def _best_so_far(search: Search) -> str:
    parts = []
    for target, task in enumerate(search.problem.tasks):
        if candidates := search.deliverable(target):
            found = cross_validate(task, candidates, rows := scored_rows(task, candidates))
            if len(rows := rows[~np.isnan(found.values[rows])]):
                scores = score(task.target, task.scale, found[rows], task.labels[rows], bootstrap=0)
                name = f"{task.target.name} " * (len(search.problem.tasks) > 1)
                subset = f", on {len(rows):,} of the labels" * bool(len(rows) < task.known.sum())
                parts.append(name + headline(scores, task.metric) + subset)
    return "; ".join(parts)


def _write_out_of_fold(problem: Problem, ensembles: list[Ensemble], folder: Path) -> None:
    """The table for people, and the probabilities behind it for programs."""
    dataset: Dataset = problem.dataset
    tables, arrays = [], {"hashes": dataset.hashes[problem.rows]}
    for place, ensemble in enumerate(ensembles):
        task, found, named = ensemble.task, ensemble.out_of_fold, ensemble.output.named
        assert found.bounds is not None and found.probabilities is not None
        table = pd.DataFrame({"path": np.array(dataset.names, object)[problem.rows], "target": task.target.name})
        columns = {"label": task.labels, "prediction": found.values, "lower": found.bounds[0], "upper": found.bounds[1]}
        for name, values in columns.items():
            known = np.flatnonzero(~np.isnan(values))
            exact = name == "label" and not task.scale.discrete
            table[name] = pd.Series(values[known] if exact else named(values[known]), known)
        tables.append(table[task.known])
        arrays |= {f"labels_{place}": task.labels, f"probabilities_{place}": found.probabilities}
    table = pd.concat(tables, ignore_index=True)
    write_table(table if len(ensembles) > 1 else table.drop(columns="target"), folder / "out-of-fold.csv")
    with atomically(folder / "out-of-fold.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
