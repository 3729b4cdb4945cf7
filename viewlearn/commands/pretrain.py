"""`viewlearn pretrain`: train an encoder to match two views of each image."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from viewlearn import hardware
from viewlearn.commands.augmentation import chosen_views
from viewlearn.commands.inputs import MOVING_MNIST, held_out, in_files, open_for, require_color
from viewlearn.commands.own_objects import OwnObjects
from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.data.moving_mnist import open_worlds
from viewlearn.errors import InputError
from viewlearn.models.clips import ClipAndImage
from viewlearn.models.config import ColorConfig
from viewlearn.models.encoders import SplitEncoder
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member
from viewlearn.models.model import Model
from viewlearn.models.saving import load
from viewlearn.report import augmentation, learning
from viewlearn.report.page import render
from viewlearn.runs import Result, Run
from viewlearn.settings import PretrainSettings
from viewlearn.settings.shared import Space
from viewlearn.settings.stages import VIEW_NAMES
from viewlearn.sizes import side_of
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.contrastive import Contrastive, MoCo
from viewlearn.training.critic import Critic, shared_information
from viewlearn.training.trainer import train
from viewlearn.views.augment import Augment
from viewlearn.views.choice import LADDERS, Changes, Ladder, ViewChoice
from viewlearn.views.clips import ClipAndFrame
from viewlearn.views.pairs import CROP_AREA, TwoCrops, TwoPatches, ViewMaker

COLLAPSED = 0.05
CHANGES = ("flip", "crop_area", "shift", "jitter", "gray", "blur")


@torch.random.fork_rng(devices=[])
def pretrain(
    data: Any = None, *, encoder: str | torch.nn.Module | None = None, logger: Any = None, **options: Any
) -> Result:
    """Pretrain an encoder to match two views of each image. The options are those of `PretrainSettings`.

    `encoder` may be a module of your own, which is copied, and `logger` a Lightning logger.
    """
    own = OwnObjects.of(encoder, logger)
    settings = PretrainSettings.resolve(encoder=own.setting_for(encoder), **in_files(data, options))
    start = Initialization.of(settings.init, settings.encoder, settings.width, settings.image_size, own.module)
    learned = _learned_views(settings)
    dataset = open_for(settings, start)
    settings = _with_defaults(settings.replace(**start.resolved(dataset)), start, dataset)
    assert settings.batch_size and settings.temperature
    network = start.encoder(dataset, settings.seed, _color(settings, start, learned, dataset))
    if learned:
        network.color = learned.encoder.color
    fixed_views = _fixed_views(settings)
    critic = Critic(ClipAndImage(network) if settings.views == "clips" else network)
    store, (rows, unseen) = Store(dataset.pixels), held_out(dataset)
    sampler = BatchSampler(store, rows, settings.batch_size, settings.seed)
    own.require_one_process(hardware.needs_processes(settings.devices))

    with Run(settings, dataset) as run:
        run.loggers = own.loggers
        if hardware.needs_processes(settings.devices):
            return run.in_processes(settings.devices)

        choice, used = ViewChoice(), {}
        if fixed_views:
            views, unseen_views = fixed_views
        else:
            choice = chosen_views(run, dataset, start, _ladders(settings))
            augment = _augment(settings, choice, splits_channels=isinstance(network, SplitEncoder))
            views = unseen_views = TwoCrops(augment)
            used = {"augmentation": {change: getattr(augment, change) for change in CHANGES}}
        history = train((MoCo if settings.moco else Contrastive)(settings, sampler, critic, views), "pretrain", run)
        if not run.writes:
            return Result(run.path, {})
        estimate = shared_information(critic, unseen_views, store, unseen, settings.temperature)
        warnings = []
        if estimate.get("spread", 1) < COLLAPSED or estimate.get("i_nce", 1) < 0.01:
            warnings.append("The features have collapsed or learned nothing: they do not tell images apart.")
        say(*warnings)
        model = Model(dataset.preprocessing, [Member(network)])
        model.seen = np.union1d(start.seen, dataset.hashes[rows])
        model.seen = np.union1d(model.seen, learned.seen) if learned else model.seen
        sections = [learning.information({"pretrained": estimate}), learning.view_pairs(views, store[rows[:8]])]
        if choice.trials:
            sections.append(augmentation.section(choice, dataset, {}))
        if isinstance(network, SplitEncoder):
            sections.append(learning.color_views(dataset, {str(network.config.color): network.color}))
        report = render("Pretraining", [*sections, learning.history(history)], settings, dataset.notes, warnings)
        metrics = estimate | used | {"loss": history[-1]["loss"], "warnings": warnings}
        return own.completed(run.finish(metrics, report, model))


def _learned_views(settings: PretrainSettings) -> Model | None:
    if settings.views is None or settings.views in VIEW_NAMES:
        return None
    if not Path(settings.views).exists():
        raise InputError(f"--views is {settings.views!r}: give a `views` run, or one of {', '.join(VIEW_NAMES)}")
    learned = load(settings.views)
    if learned.encoder.config.color is None:
        raise InputError(f"--views {settings.views} holds no color space: it must be a `views` run")
    return learned


def _with_defaults(settings: PretrainSettings, start: Initialization, dataset: Dataset) -> PretrainSettings:
    if start.earlier:
        color = start.earlier.encoder.config.color
        settings = settings.filled(views=color.space if color else "simclr")
    elif settings.data == MOVING_MNIST:
        settings = settings.filled(views="clips")
    settings = settings.filled(views="simclr" if dataset.gray or start.trained else "ydbdr")
    return settings.filled(
        epochs=None if settings.steps else 20,
        batch_size=256,
        learning_rate=5e-5 if start.fragile else 5e-4 if start.trained and start.architecture != "small" else 4e-3,
        temperature=0.15 if settings.views == "infomin" else 0.2 if settings.views == "clips" else 0.1,
    )


def _color(
    settings: PretrainSettings, start: Initialization, learned: Model | None, dataset: Dataset
) -> ColorConfig | None:
    """The color transform that the views ask for, if they split channels."""
    if learned:
        color = learned.encoder.config.color
    elif settings.views in get_args(Space):
        color = ColorConfig.model_validate({"space": settings.views, "whiten": settings.whiten})
    else:
        return None
    require_color(dataset, f"--views {settings.views}")
    if start.earlier:
        own = start.earlier.encoder.config.color
        if learned or own is None or own.space != settings.views:
            raise InputError(f"--init {settings.init} brings its own views ({own or 'simclr'}): leave out --views")
    return color


def _fixed_views(settings: PretrainSettings) -> tuple[ViewMaker, ViewMaker] | None:
    """Where the views are no augmentations: those of training images, and of held-out ones."""
    size = settings.image_size
    assert size
    if settings.views == "patches":
        return (patches := TwoPatches(size, settings.patch, settings.offset)), patches
    if settings.views != "clips":
        return None
    if settings.data != MOVING_MNIST:
        raise InputError(f"--views clips needs the data {MOVING_MNIST}")
    worlds = open_worlds(settings)[0]
    training, unseen = (
        ClipAndFrame(worlds[split].to(hardware.device()), settings.shared, settings.frames, size)
        for split in ("train", "val")
    )
    return training, unseen


def _changes(settings: PretrainSettings) -> tuple[Changes, Changes]:
    """The changes that the options set, and the defaults of the others. Gray goes with jitter."""
    infomin, simclr = settings.views == "infomin", settings.views == "simclr"
    given = {change: value for change in CHANGES if (value := getattr(settings, change, None)) is not None}
    defaults: Changes = {"crop_area": CROP_AREA}
    if infomin or simclr:
        defaults |= {"jitter": 1.0 if infomin else 0.5, "gray": 0.2}
        if "jitter" in given:
            given["gray"] = defaults["gray"] if given["jitter"] else 0.0
    if infomin or (simclr and side_of(settings.image_size or (0, 0)) >= 96):
        defaults["blur"] = 0.5
    return given, {change: value for change, value in defaults.items() if change not in given}


def _ladders(settings: PretrainSettings) -> list[Ladder]:
    """Each default, with the milder changes that lead up to it."""
    defaults = _changes(settings)[1] if settings.keep_label else {}
    return [
        LADDERS[change].up_to(value) if change in ("crop_area", "jitter") else Ladder(((change, value),))
        for change, value in defaults.items()
    ]


def _augment(settings: PretrainSettings, choice: ViewChoice, splits_channels: bool) -> Augment:
    """Unless their channels are split, two views that nothing changes would be equal."""
    assert settings.image_size
    given, defaults = _changes(settings)
    view = Augment(settings.image_size, **(choice.changes if choice.trials else defaults) | given)
    if choice.trials and not splits_channels and view == Augment(view.size):
        view = replace(choice.second_view, size=view.size, **given)
    view = replace(view, randaugment=settings.views == "infomin")
    if not splits_channels and view == Augment(view.size):
        raise InputError(
            "an image's two views would be equal, since every change is turned off or loses the label: "
            "allow one, as with --blur 1"
        )
    return view
