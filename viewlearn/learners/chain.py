"""Our own chain, which needs no download: learn color views, pretrain an encoder on them, and fine-tune it."""

from dataclasses import dataclass, replace

import numpy as np

from viewlearn.learners.budget import Budget
from viewlearn.learners.pacing import seconds_per_step, train_within
from viewlearn.learners.problem import Problem
from viewlearn.learners.trainable import Trainable
from viewlearn.learners.tuned import Tuned
from viewlearn.models.config import ColorConfig
from viewlearn.models.encoders import Encoder, SplitEncoder
from viewlearn.models.initialization import Initialization, fit_colors
from viewlearn.selection.candidate import Candidate
from viewlearn.settings import PretrainSettings, ViewsSettings
from viewlearn.sizes import default_size, scaled, side_of
from viewlearn.training.adversarial import Adversarial
from viewlearn.training.batches import BatchSampler, Store
from viewlearn.training.contrastive import Contrastive
from viewlearn.training.critic import Critic
from viewlearn.views.augment import Augment
from viewlearn.views.choice import ViewChoice
from viewlearn.views.color import ColorTransform
from viewlearn.views.pairs import CROP_AREA, TwoCrops

LADDER = ((16, 48), (32, 64), (32, 96), (64, 96))  # The small encoder's widths and image sides, cheapest first
VIEWS_SHARE, PRETRAINING_SHARE = 0.1, 0.4
BATCH_SIZE = 256
FEWEST_STEPS, ENOUGH_STEPS, MOST_EPOCHS = 60, 600, 200
FLOW = ColorConfig(space="ydbdr", flow="vp", whiten=True)


@dataclass(frozen=True)
class Chain:
    """The views are learned with the last fold's labels, so that fold is always trained on and never scored."""

    choice: ViewChoice
    share: float
    fewest_seconds: float
    name: str = "Our encoder, pretrained on views"

    def fit(self, problem: Problem, budget: Budget) -> list[Candidate]:
        rung = budget.decide(f"{self.name}: size", lambda: self._affordable(problem, self.share * budget.left))
        if not rung:
            return []
        seconds, store, dataset = self.share * budget.left, Store(problem.dataset.pixels), problem.dataset
        start, scorable = own_start(problem, rung - 1), np.ones(len(problem.rows), bool)
        encoder = start.encoder(dataset, problem.settings.seed, None if dataset.gray else FLOW)
        if isinstance(encoder, SplitEncoder):
            scorable = problem.folds != problem.folds.max()
            encoder.color = self._views(problem, store, problem.rows[~scorable], VIEWS_SHARE * seconds, budget)
        self._pretrain(problem, encoder, store, PRETRAINING_SHARE * seconds, budget)

        network = Trainable(start).after_pretraining(problem, encoder, dataset.hashes[problem.pool])
        tuned = Tuned(self.name, network, (0,), self.choice.for_tuning, self.share, scorable)
        return replace(tuned, single=problem.settings.small, from_views=True).fit(problem, budget)

    def _affordable(self, problem: Problem, seconds: float) -> int:
        """One more than the highest rung of the ladder that can be pretrained for long enough, or 0."""
        if seconds < self.fewest_seconds:
            return 0
        for rung in range(len(LADDER) if problem.settings.encoder == "small" else 1):
            encoder = own_start(problem, rung).encoder(problem.dataset, 0)
            pace = seconds_per_step(encoder, problem.dataset, Augment(encoder.config.image_size, 0.2), 64)
            if PRETRAINING_SHARE * seconds / (2 * pace * BATCH_SIZE / 64) < (ENOUGH_STEPS if rung else FEWEST_STEPS):
                return rung
        return rung + 1

    def _views(
        self, problem: Problem, store: Store, labeled: np.ndarray, seconds: float, budget: Budget
    ) -> ColorTransform:
        settings = ViewsSettings(data="", space=FLOW.space, seed=problem.settings.seed).completed(
            labeled=len(labeled) > 1
        )
        size = scaled(problem.dataset.preprocessing.size, ViewsSettings.default_side)
        encoder = Initialization("small", 16, size).encoder(problem.dataset, settings.seed, FLOW)
        assert isinstance(encoder, SplitEncoder)
        scales = [task.scale for task in problem.tasks]
        loop = Adversarial.of(settings, problem.dataset, encoder, store, problem.pool, labeled, scales)
        train_within(loop, "Learning color views", seconds, budget)
        fit_colors(encoder.color, problem.dataset, size)
        return encoder.color.cpu()

    def _pretrain(self, problem: Problem, encoder: Encoder, store: Store, seconds: float, budget: Budget) -> None:
        settings = PretrainSettings(
            data="",
            seed=problem.settings.seed,
            steps=budget.decide("Pretraining: steps", lambda: MOST_EPOCHS * -(-len(problem.pool) // BATCH_SIZE)),
            learning_rate=4e-3,
            temperature=0.1,
            tensorboard=problem.settings.tensorboard,
        )
        # Contrastive learning needs tight crops, unless all crops lose the label. Color images are split by channel.
        kept = self.choice.second_view if self.choice.trials else Augment((0, 0), CROP_AREA, jitter=0.5)
        kept = kept if problem.dataset.gray else replace(kept, jitter=0.0, gray=0.0, blur=0.0)
        crop_area = CROP_AREA if kept.crop_area < 1 else 1.0
        views = TwoCrops(replace(kept, size=encoder.config.image_size, crop_area=crop_area))
        sampler = BatchSampler(store, problem.pool, BATCH_SIZE, settings.seed)
        train_within(Contrastive(settings, sampler, Critic(encoder), views), "Pretraining", seconds, budget)


def own_start(problem: Problem, rung: int = 0) -> Initialization:
    """`--encoder` without trained weights, at a rung of the ladder."""
    settings, stored = problem.settings, problem.dataset.preprocessing.size
    if settings.encoder != "small":
        return Initialization(settings.encoder, None, settings.image_size or default_size(stored, settings.encoder))
    width, side = LADDER[min(rung, len(LADDER) - 1)]
    return Initialization("small", width, settings.image_size or scaled(stored, min(side, max(side_of(stored), 32))))
