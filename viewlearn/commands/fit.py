"""`viewlearn fit`: from a folder and a few labels to the best model that the time allows."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from viewlearn.console import say
from viewlearn.data import Dataset, write_table
from viewlearn.errors import InputError
from viewlearn.fitting.plan import Plan, make_plan
from viewlearn.fitting.routes import CONSTANT, Routes, choose, validation_error
from viewlearn.models.config import ModelConfig
from viewlearn.models.encoders import SplitEncoder
from viewlearn.models.heads import head_for
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.report import learning
from viewlearn.report.page import Section, render
from viewlearn.report.tables import comparison_table
from viewlearn.runs import Result, Run, is_finished
from viewlearn.settings import FitSettings
from viewlearn.commands.assessment import assess, score
from viewlearn.studies.chain import Chain
from viewlearn.commands.inputs import open_data
from viewlearn.models.initialization import Initialization

STARTUP_SECONDS = 4  # Imports


@torch.random.fork_rng(devices=[])
def fit(data: str | Path | None = None, **options: Any) -> Result:
    """Check, learn views, pretrain, fine-tune, calibrate and report. The options are those of `FitSettings`."""
    began = time.monotonic()
    settings = FitSettings.resolve(data=data, **options)
    dataset = Initialization.at(None, settings.encoder, None, settings.image_size).open(settings)
    constant = _constant_model(settings, dataset)
    if len(dataset.rows("val", labeled=True)) < 2:
        raise InputError("`fit` chooses on validation images, and there are too few labels to set some aside")
    settings = _planned(settings, dataset, began + 60 * settings.minutes - STARTUP_SECONDS)
    plan = Plan(**settings.plan or {})

    with Run(settings, dataset.fingerprint) as run:
        chain = Chain(run.path / "stages", settings.replace(encoder=None, init=None, image_size=None))
        candidates = Routes(chain, settings, plan, dataset).train()
        scores = {CONSTANT: _constant_scores(constant, dataset)} | {name: c.metrics for name, c in candidates.items()}
        chosen = choose(scores)
        say(f"Chosen on validation images: {chosen}.")
        model = candidates[chosen].model if chosen in candidates else constant
        histories = sorted(chain.folder.glob("*/history.csv"))
        rows = pd.concat({path.parent.name: pd.read_csv(path) for path in histories}, names=["run"]).reset_index("run")
        write_table(rows, run.path / "history.csv")

        dataset = open_data(settings, model.config.preprocessing.size)
        assessment = assess(model, dataset)
        split = "test" if "test" in assessment.metrics else "val"
        comparison = {name: metrics[split] for name, metrics in scores.items()}
        sections = [_comparison(comparison, chosen, split, _cast(settings, plan)), *assessment.sections]
        if is_finished(views := chain.folder / "views") and isinstance(learned := load(views).encoder, SplitEncoder):
            sections.append(learning.color_views(dataset, {"Learned": learned.color}))
        assert dataset.target is not None
        report = render(
            f"Predicting {dataset.target.name}", sections, settings, dataset.notes, assessment.metrics["warnings"]
        )
        validation = {name: validation_error(metrics) for name, metrics in scores.items()}
        return run.finish(
            assessment.metrics | {"chosen": chosen, "validation_errors": validation, "comparison": comparison},
            report,
            model,
        )


def _planned(settings: FitSettings, dataset: Dataset, deadline: float) -> FitSettings:
    if settings.plan is None and settings.out and (config := settings.out / "config.yaml").exists():
        settings = settings.replace(plan=FitSettings.resolve(config).plan)  # The same command again, after a stop
    if settings.plan is None:
        return settings.replace(plan=asdict(make_plan(settings, dataset, deadline)))
    try:
        Plan(**settings.plan)
    except TypeError as error:
        raise InputError(f"the plan is faulty: {error}") from None
    return settings


def _constant_model(settings: FitSettings, dataset: Dataset) -> Model:
    """Answers with the training labels' own distribution, whatever the image."""
    head = head_for(dataset, None, settings.period)
    encoder = Initialization.at(None, "small", 1, 16).encoder(dataset, 0)
    model = Model(ModelConfig(preprocessing=dataset.preprocessing, encoder=encoder.config, head=head), encoder)
    assert model.head is not None
    counts = torch.tensor(model.head.scale.counts + 1e-6)
    model.head.get_submodule("linear").load_state_dict(
        {"weight": torch.zeros(len(counts), encoder.width), "bias": counts.log()}
    )
    return model


def _constant_scores(model: Model, dataset: Dataset) -> dict[str, Any]:
    return {
        split: score(
            model,
            model.answer(np.zeros((len(rows), model.encoder.width), "f4")),
            dataset.targets[rows],
            False,
        )
        for split in ("val", "test")
        if len(rows := dataset.rows(split, labeled=True))
    }


def _cast(settings: FitSettings, plan: Plan) -> str:
    """Which network stands behind each name."""
    ours = f"Our own architecture, from scratch or pretrained, is {settings.encoder}."
    if not plan.public:
        return f"{ours} No public weights were tried."
    brief = f"Their first tuning, like their architecture from scratch, had {plan.public:,} steps."
    second = f" The second, and the frozen ones, are {settings.adviser}." if plan.adviser else ""
    return f"{ours} The public weights are {settings.init}. {brief}{second}"


def _comparison(scores: dict[str, dict[str, Any]], chosen: str, split: str, cast: str) -> Section:
    text = (
        f"Every model that was tried, on the same {scores[chosen]['all']['count']:,} {split} images. The one "
        f"chosen on validation images is delivered: {chosen}. Brackets hold 95 % ranges; where two overlap "
        f"widely, the difference may be chance. {cast}"
    )
    return Section("Did pretraining help?", text, comparison_table(scores))
