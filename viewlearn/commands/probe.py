"""`viewlearn probe`: what a frozen encoder's features are worth."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

import ordinal
from ordinal.ranks import Ranks
from viewlearn.data import Dataset
from viewlearn.models.config import ModelConfig
from viewlearn.models.heads import head_for
from viewlearn.models.model import Answers, Model
from viewlearn.models.neighbors import directions, nearest
from viewlearn.report import results
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import ProbeSettings
from viewlearn.commands.assessment import assess, score
from viewlearn.models.initialization import Initialization

PENALTIES = (1.0, 0.1, 0.01, 0.001, 0.0001)
PENALTY_WITHOUT_VALIDATION = 0.01
VOTE_TEMPERATURE = 0.1


@torch.random.fork_rng(devices=[])
def probe(run: str | Path | None = None, data: str | Path | None = None, **options: Any) -> Result:
    """Fit a linear head and nearest neighbors on frozen features. The options are those of `ProbeSettings`."""
    settings = ProbeSettings.resolve(run=run, data=data, **options)
    start = Initialization.at(settings.run, None, None, settings.image_size)
    dataset = start.open(settings)
    head = head_for(dataset, settings.head, settings.period, default="mse")
    encoder = start.encoder(dataset, settings.seed)
    settings = settings.replace(head=head.name, image_size=encoder.config.image_size)
    training = dataset.rows("train", labeled=True)
    config = ModelConfig(preprocessing=dataset.preprocessing, encoder=encoder.config, head=head)
    model = start.model(config, encoder, dataset.hashes[training])

    with Run(settings) as folder:
        labeled = np.flatnonzero(~np.isnan(dataset.targets))
        features = np.zeros((labeled[-1] + 1, encoder.width), np.float32)
        features[labeled] = model.features(dataset.pixels, labeled)
        penalty = _fit_linear(model, dataset, features)
        assessment = assess(model, dataset, features=features)
        neighbors = {
            split: score(model, _vote(model, dataset, features, rows, settings.neighbors), dataset.targets[rows], False)
            for split in ("val", "test")
            if len(rows := dataset.rows(split, labeled=True))
        }
        sections = [*assessment.sections, *results.neighbors(neighbors, settings.neighbors)]
        report = render("Linear probe", sections, settings, dataset.notes, assessment.metrics["warnings"])
        return folder.finish(assessment.metrics | {"neighbors": neighbors, "penalty": penalty}, report, model)


def _fit_linear(model: Model, dataset: Dataset, features: np.ndarray) -> float:
    """Fit the head from the strongest L2 penalty down, while its loss on validation images improves."""
    head, device = model.head, model.center.device
    assert head is not None
    training, validation = (dataset.rows(split, labeled=True) for split in ("train", "val"))
    inputs = torch.from_numpy(features).to(device)
    targets = torch.from_numpy(dataset.targets[: len(features)]).float().to(device)
    deviation = inputs[training].std(0)
    model.center, model.spread = inputs[training].mean(0), deviation + 0.01 * deviation.mean() + 1e-8
    inputs = (inputs - model.center) / model.spread

    best = (np.inf, 0.0, head.state_dict())
    for penalty in PENALTIES if len(validation) else (PENALTY_WITHOUT_VALIDATION,):
        _minimize(head, inputs[training], targets[training], penalty)
        loss = head.loss(inputs[validation], targets[validation]).mean().item() if len(validation) else 0.0
        if loss >= best[0]:
            break
        best = (loss, penalty, {name: value.clone() for name, value in head.state_dict().items()})
    head.load_state_dict(best[2])
    return best[1]


def _minimize(head: ordinal.Head, inputs: torch.Tensor, targets: torch.Tensor, penalty: float) -> None:
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=150, history_size=20, line_search_fn="strong_wolfe")

    def objective() -> torch.Tensor:
        optimizer.zero_grad()
        size = sum(weights.square().sum() for weights in head.parameters() if weights.ndim > 1)
        loss = head.loss(inputs, targets).mean() + penalty / 2 * size
        loss.backward()
        return loss.detach()

    optimizer.step(objective)


def _vote(model: Model, dataset: Dataset, features: np.ndarray, rows: np.ndarray, count: int) -> Answers:
    """The nearest training images by cosine similarity vote: for the likeliest class, or the median value."""
    training, scale = dataset.rows("train", labeled=True), model.scale
    bank, queries = (directions(features[part] - model.center.cpu().numpy()) for part in (training, rows))
    distances, indices = nearest(bank, queries, count)
    votes = np.zeros((len(rows), len(scale)))
    weights = np.exp(-(distances**2) / 2 / VOTE_TEMPERATURE)
    np.add.at(votes, (np.arange(len(rows))[:, None], scale.index(dataset.targets[training][indices])), weights)
    ranks = Ranks(scale, "argmax" if model.head_card.name == "classes" else "median", model.head_card.period)
    return Answers(ranks.decode(torch.tensor(votes / votes.sum(1, keepdims=True)).float()).double().numpy(), None, None)
