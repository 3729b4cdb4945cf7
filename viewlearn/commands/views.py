"""`viewlearn views`: learn a color space by InfoMin."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from viewlearn import hardware
from viewlearn.commands.inputs import held_out, in_files, open_for, require_color
from viewlearn.errors import InputError
from viewlearn.models.config import ColorConfig
from viewlearn.models.encoders import SplitEncoder
from viewlearn.models.initialization import Initialization, fit_colors
from viewlearn.models.member import Member
from viewlearn.models.model import Model
from viewlearn.models.scales import training_scales
from viewlearn.report import learning
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import PretrainSettings, ViewsSettings
from viewlearn.sizes import scaled
from viewlearn.training.adversarial import Adversarial
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.contrastive import Contrastive
from viewlearn.training.critic import Critic, shared_information
from viewlearn.training.trainer import train
from viewlearn.views.color import ColorTransform


@torch.random.fork_rng(devices=[])
def learn_views(data: Any = None, **options: Any) -> Result:
    """Learn a color space for `pretrain(views=...)`. The options are those of `ViewsSettings`."""
    settings = ViewsSettings.resolve(**in_files(data, options))
    own = settings.init is None and settings.encoder in (None, "small")
    settings = settings.filled(width=16) if own else settings
    start = Initialization.of(settings.init, settings.encoder, settings.width, settings.image_size)
    if start.earlier:
        raise InputError("`views` starts from a color space, so --init takes only pretrained weights")
    dataset = open_for(settings, start)
    require_color(dataset, "`views`")
    if own and not settings.image_size:
        start = replace(start, image_size=scaled(dataset.preprocessing.size, settings.default_side))
    labeled = dataset.rows("train", labeled=True)
    settings = settings.replace(**start.resolved(dataset)).completed(labeled=len(labeled) > 0)
    color = ColorConfig(space=settings.space, flow=settings.flow, whiten=settings.whiten)
    encoder = start.encoder(dataset, settings.seed, color)
    assert isinstance(encoder, SplitEncoder)
    store, (rows, unseen) = Store(dataset.pixels), held_out(dataset)
    scales = [] if settings.objective == "unsupervised" else training_scales(dataset)
    loop = Adversarial.of(settings, dataset, encoder, store, rows, np.intersect1d(rows, labeled), scales)

    with Run(settings, dataset) as run:
        if hardware.needs_processes(settings.devices):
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
        model = Model(dataset.preprocessing, [Member(encoder)])
        model.seen = np.union1d(start.seen, dataset.hashes[rows])
        sections = [
            learning.information(metrics),
            learning.color_views(dataset, {f"Before ({settings.space})": base, "After": encoder.color}),
            learning.history(history),
        ]
        return run.finish(metrics, render(f"Views: {color}", sections, settings, dataset.notes), model)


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
