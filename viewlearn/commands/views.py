"""`viewlearn views`: learn a color space by InfoMin."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

import ordinal
from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.models.config import ColorConfig, ModelConfig
from viewlearn.models.encoders import SplitEncoder
from viewlearn.models.heads import build_head, head_for
from viewlearn.report import learning
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import PretrainSettings, ViewsSettings
from viewlearn.models.initialization import Initialization, fit_colors, held_out, require_color
from viewlearn.training.adversarial import Adversarial
from viewlearn.training.contrastive import Contrastive
from viewlearn.training.critic import Critic, shared_information
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.trainer import train
from viewlearn.views.augment import Augment
from viewlearn.views.color import ColorTransform
from viewlearn.views.pairs import TwoCrops

DEFAULT_SIZE = 32  # The flow sees one pixel at a time, so what it learns on small images carries over.


@torch.random.fork_rng(devices=[])
def learn_views(data: str | Path | None = None, **options: Any) -> Result:
    """Learn a color space for `pretrain(views=...)`. The options are those of `ViewsSettings`."""
    settings = ViewsSettings.resolve(data=data, **options)
    if settings.init is None and settings.encoder in (None, "small"):
        settings = settings.filled(width=16, image_size=DEFAULT_SIZE)
    start = Initialization.of(settings)
    if start.earlier:
        raise InputError("`views` starts from a color space, so --init takes only public weights")
    dataset = start.open(settings)
    require_color(dataset, "`views`")
    settings = settings.replace(**start.resolved(dataset)).filled(
        objective="semi" if len(dataset.rows("train", labeled=True)) else "unsupervised",
        steps=None if settings.epochs else 400,
        batch_size=128,
        learning_rate=2e-3,
        flow_rate=1e-2 if settings.space in ("rgb", "xyz") else 3e-3,
    )
    color = ColorConfig(space=settings.space, flow=settings.flow, whiten=settings.whiten)
    encoder = start.encoder(dataset, settings.seed, color)
    assert isinstance(encoder, SplitEncoder)
    store, (rows, unseen) = Store(dataset.pixels), held_out(dataset)
    loop = _loop(settings, dataset, encoder, store, rows)

    with Run(settings, dataset.fingerprint) as run:
        if settings.devices > 1 == hardware.world_size():
            return run.in_processes(settings.devices)

        history = train(loop, "views", run)
        fit_colors(encoder.color, dataset, encoder.config.image_size)
        fit_colors(base := ColorTransform(settings.space), dataset, encoder.config.image_size)
        metrics = {}
        for moment, transform in {"before": base, "after": encoder.color}.items() if settings.critic_steps else ():
            fresh = start.encoder(dataset, settings.seed + 1, color)
            metrics[moment] = _fresh_estimate(settings, fresh, transform, loop, rows, unseen)
        if not run.writes:
            return Result(run.path, {})
        model = start.model(
            ModelConfig(preprocessing=dataset.preprocessing, encoder=encoder.config), encoder, dataset.hashes[rows]
        )
        sections = [
            learning.information(metrics),
            learning.color_views(dataset, {f"Before ({settings.space})": base, "After": encoder.color}),
            learning.history(history),
        ]
        return run.finish(metrics, render(f"Views: {color}", sections, settings, dataset.notes), model)


def _loop(
    settings: ViewsSettings, dataset: Dataset, encoder: SplitEncoder, store: Store, rows: np.ndarray
) -> Adversarial:
    assert settings.batch_size
    crops = TwoCrops(Augment(encoder.config.image_size, crop_area=0.2, flip=True))
    sampler = BatchSampler(store, rows, settings.batch_size, settings.seed)
    if settings.objective == "unsupervised":
        return Adversarial(settings, sampler, encoder, crops)
    head = head_for(dataset, settings.head, settings.period)
    objectives = tuple(ordinal.Objective(build_head(head, width)) for width in encoder.view_widths)
    known = rows[~np.isnan(dataset.targets[rows])]
    labeled = BatchSampler(store, known, max(settings.batch_size // 2, 2 * hardware.world_size()), settings.seed + 1)
    return Adversarial(settings, sampler, encoder, crops, labeled, dataset.targets, objectives)


def _fresh_estimate(
    settings: ViewsSettings,
    encoder: Any,
    color: ColorTransform,
    loop: Adversarial,
    rows: np.ndarray,
    unseen: np.ndarray,
) -> dict[str, float]:
    """I_NCE from new critics on frozen views. The old critics' estimate falls also when they merely lose."""
    encoder.color = color
    shared: dict[str, Any] = settings.shared_with(PretrainSettings) | {"epochs": None, "steps": settings.critic_steps}
    critic = Critic(encoder)
    sampler = BatchSampler(loop.sampler.store, rows, loop.sampler.batch_size, settings.seed)
    train(Contrastive(PretrainSettings.resolve(**shared), sampler, critic, loop.views), "fresh critics")
    return shared_information(critic, loop.views, sampler.store, unseen, settings.temperature)
