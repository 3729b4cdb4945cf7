"""`viewlearn probe`: what a frozen encoder's features are worth."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

import ordinal
from ordinal.ranks import Ranks
from viewlearn import hardware
from viewlearn.commands.assessment import assess
from viewlearn.commands.inputs import in_files, open_for
from viewlearn.data import Dataset
from viewlearn.models.heads import heads_for
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member, Readout
from viewlearn.models.model import Model
from viewlearn.models.neighbors import directions, nearest
from viewlearn.models.output import Output, Predictions
from viewlearn.models.scales import training_scales
from viewlearn.report import results
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.selection.scoring import score
from viewlearn.settings import ProbeSettings

PENALTIES = (1.0, 0.1, 0.01, 0.001, 0.0001)
PENALTY_WITHOUT_VALIDATION = 0.01
VOTE_TEMPERATURE = 0.1


@torch.random.fork_rng(devices=[])
def probe(run: str | Path | None = None, data: Any = None, **options: Any) -> Result:
    """Fit a linear head and nearest neighbors on frozen features. The options are those of `ProbeSettings`."""
    settings = ProbeSettings.resolve(run=run, **in_files(data, options))
    start = Initialization.of(settings.run, settings.encoder, settings.width, settings.image_size)
    dataset = open_for(settings, start)
    scales = training_scales(dataset, as_classes=settings.head == "classes")
    heads = heads_for(dataset, settings.head, default="mse")
    encoder = start.encoder(dataset, settings.seed)
    settings = settings.replace(
        head=heads[0].head if len(heads) == 1 else settings.head, image_size=encoder.config.image_size
    )
    member = Member(encoder, [Readout(head, encoder.width, scale) for head, scale in zip(heads, scales, strict=True)])
    model = Model(dataset.preprocessing, [member], list(map(Output, dataset.targets, scales)))
    model.seen = np.union1d(start.seen, dataset.hashes[dataset.rows("train", labeled=True)])

    with Run(settings, dataset) as folder:
        labeled = np.flatnonzero(dataset.labeled)
        features = torch.zeros(labeled[-1] + 1, encoder.width)
        features[labeled] = torch.from_numpy(member.features(dataset.pixels, labeled))
        features = features.to(hardware.device())
        penalties = [_fit_linear(readout, dataset, features) for readout in member.readouts]
        assessment = assess(model, dataset, encode=lambda rows: model.from_features([features[rows]]))
        metrics, sections = assessment.metrics, assessment.sections
        for readout, output, penalty in zip(member.readouts, model.outputs, penalties, strict=True):
            votes = _neighbors(readout, output, dataset, features.cpu().numpy(), settings.neighbors)
            metrics.get("targets", {}).get(output.target.name, metrics).update(neighbors=votes, penalty=penalty)
            sections += results.neighbors(votes, settings.neighbors)
        return folder.finish(
            metrics, render("Linear probe", sections, settings, dataset.notes, metrics["warnings"]), model
        )


def _labeled(dataset: Dataset, split: str, readout: Readout) -> np.ndarray:
    rows = dataset.rows(split)
    return rows[~np.isnan(dataset.labels[rows, readout.config.target])]


def _fit_linear(readout: Readout, dataset: Dataset, features: torch.Tensor) -> float:
    """Fit the head from the strongest L2 penalty down, while its loss on validation images improves."""
    head, (training, validation) = readout.head, (_labeled(dataset, split, readout) for split in ("train", "val"))
    targets = torch.from_numpy(dataset.labels[: len(features), readout.config.target]).to(features)
    deviation = features[training].std(0)
    readout.center, readout.spread = features[training].mean(0), deviation + 0.01 * deviation.mean() + 1e-8
    inputs = readout.inputs(features)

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


def _neighbors(readout: Readout, output: Output, dataset: Dataset, features: np.ndarray, count: int) -> dict[str, Any]:
    """Scores when the nearest training images by cosine similarity vote: for the likeliest class, or the median."""
    training, scale, labels = (
        _labeled(dataset, "train", readout),
        output.scale,
        dataset.labels[:, readout.config.target],
    )
    ranks = Ranks(scale, "argmax" if readout.config.head == "classes" else "median", output.target.period)
    scores = {}
    for split in ("val", "test"):
        if len(rows := _labeled(dataset, split, readout)):
            bank, queries = (directions(features[part] - readout.center.cpu().numpy()) for part in (training, rows))
            distances, indices = nearest(bank, queries, count)
            votes = np.zeros((len(rows), len(scale)))
            weights = np.exp(-(distances**2) / 2 / VOTE_TEMPERATURE)
            np.add.at(votes, (np.arange(len(rows))[:, None], scale.index(labels[training][indices])), weights)
            voted = ranks.decode(torch.tensor(votes / votes.sum(1, keepdims=True)).float()).double().numpy()
            scores[split] = score(output.target, scale, Predictions(voted), labels[rows], dataset.groups[rows])
    return scores
