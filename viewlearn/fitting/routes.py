"""The stages that `fit` runs, and the one comparison that picks its route."""

from dataclasses import dataclass, field
from typing import Any

from viewlearn.data import Dataset
from viewlearn.fitting.costs import Counts
from viewlearn.fitting.encoders import ADVISER_BATCH, PRETRAINING_BATCH
from viewlearn.fitting.plan import FURTHER_BATCH, Plan
from viewlearn.models.heads import head_for
from viewlearn.runs import Result
from viewlearn.settings import FitSettings
from viewlearn.stages.chain import Chain

# Public weights get the remaining time if their error is below this share of the error from scratch. Our own
# pretraining gains a tenth or more where most images are unlabeled, and little where they are not.
LEAD_WITH_UNLABELED, LEAD_WITHOUT = 0.9, 1.25
TEACHER_LAG = 1.25  # A model teaches if its error is within this factor of the best one's.

BASELINES = CONSTANT, SCRATCH, FROZEN, PUBLIC_SCRATCH = (
    "a constant guess",
    "from scratch",
    "public weights, frozen",
    "public architecture, from scratch",
)


def validation_error(metrics: dict[str, Any]) -> float:
    scores = metrics["val"]["all"]
    return scores["mae"] if "mae" in scores else 1 - scores["accuracy"]


def choose(scores: dict[str, dict[str, Any]]) -> str:
    """The last model, which builds on the others, unless a baseline beats it, or another model does beyond chance."""
    errors = {name: validation_error(metrics) for name, metrics in scores.items()}
    best, last = min(errors, key=errors.__getitem__), list(errors)[-1]
    figures = scores[last]["val"]["all"]
    low, high = figures["mae_interval" if "mae" in figures else "accuracy_interval"]
    # Two models err alike on the same images, so their difference has about half the standard error of either.
    chance = (high - low) / 8
    baseline = min(error for name, error in errors.items() if name in BASELINES)
    return last if errors[last] <= min(baseline, errors[best] + chance) else best


def _error(result: Result) -> float:
    return validation_error(result.metrics)


@dataclass
class Routes:
    """`found` holds the models by their names in the report, the simple baselines first."""

    chain: Chain
    settings: FitSettings
    plan: Plan
    dataset: Dataset
    found: dict[str, Result] = field(default_factory=dict)
    safe: dict[str, Any] = field(default_factory=dict)  # The changes that trials have decided on

    def train(self) -> dict[str, Result]:
        space = None if self.dataset.gray else "ydbdr"  # The pretrained architecture has two towers.
        scratch = self._tune(SCRATCH, "scratch", **self._ours, space=space, steps=self.plan.scratch)
        theirs = self._try_public() if self.plan.public else []
        lead = LEAD_WITH_UNLABELED if Counts.of(self.dataset).mostly_unlabeled else LEAD_WITHOUT
        if any(_error(result) < lead * _error(scratch) for result in theirs):
            self._public_route(*theirs)
        else:
            tuned = self._pretrain()
            self._teach("pretrained", tuned, [scratch, *theirs], self.plan.teach)
        return self.found

    def _try_public(self) -> list[Result]:
        plan, settings = self.plan, self.settings
        init, size = (settings.adviser, plan.adviser_size) if plan.adviser else (settings.init, plan.public_size)
        self.found[FROZEN] = self.chain.probe("frozen", run=init, image_size=size)
        tuned = [self._tune("public weights, tuned", "public", **self._theirs, steps=plan.public)]
        if plan.adviser:
            options = {"init": init, "image_size": size, "steps": plan.adviser, "batch_size": ADVISER_BATCH}
            tuned.append(
                self._tune("second public weights, tuned", "adviser", **options, **tuned[0].metrics["augmentation"])
            )
        return tuned

    def _public_route(self, public: Result, *others: Result) -> None:
        plan, card = self.plan, public.model.card.encoder
        same = {"encoder": card.architecture, "width": card.width, "image_size": card.image_size, "steps": plan.public}
        same |= {"space": card.color.space if card.color else None} | public.metrics["augmentation"]
        self._tune(PUBLIC_SCRATCH, "public-scratch", **same)
        if plan.public_tune:
            title = "public weights, tuned longer"
            public = self._tune(title, "public-long", init=public.path, steps=plan.public_tune, mirror=True)
        if plan.further:
            options = self._theirs | self._views | {"steps": plan.further, "batch_size": FURTHER_BATCH}
            further = self.chain.pretrain("further", **options)
            title = "public weights, pretrained further"
            tuned = self._tune(title, "further-tuned", init=further.path, steps=plan.public)
            public = min(public, tuned, key=_error)
        self._teach("public weights", public, list(others), plan.public_teach)

    def _pretrain(self) -> Result:
        plan, chain = self.plan, self.chain
        views = chain.views(space="ydbdr", steps=plan.views, critic_steps=0).path if plan.views else "simclr"
        options = self._ours | self._views | {"steps": plan.pretrain, "batch_size": PRETRAINING_BATCH}
        encoder = chain.pretrain(views=views, **options)
        return self._tune("pretrained, tuned", "finetune", init=encoder.path, steps=plan.tune, mirror=not plan.teach)

    def _teach(self, origin: str, student: Result, others: list[Result], steps: int) -> None:
        """The student goes on from its own weights, on the labels that the best models give together."""
        if steps:
            limit = TEACHER_LAG * min(map(_error, [student, *others]))
            teachers = [result.path for result in (student, *others) if _error(result) <= limit]
            options = {"teachers": teachers, "taught": self.plan.taught or None, "steps": steps, "mirror": True}
            self._tune(f"{origin}, self-trained", "self-trained", init=student.path, **options)

    def _tune(self, title: str, name: str, **options: Any) -> Result:
        if head_for(self.dataset, None, self.settings.period, default="hca").name == "hca":
            options["distill"] = False  # It would take a fifth of the steps, and its student only imitates.
        self.found[title] = result = self.chain.finetune(name, **self.safe | options)
        # A weak model leaves changes off for want of evidence, and then a later one tries them again.
        undecided = {*result.metrics.get("undecided", ()), *options}
        self.safe |= {key: value for key, value in result.metrics["augmentation"].items() if key not in undecided}
        return result

    @property
    def _ours(self) -> dict[str, Any]:
        return {"encoder": self.settings.encoder, "width": self.plan.width or None, "image_size": self.plan.image_size}

    @property
    def _theirs(self) -> dict[str, Any]:
        return {"init": self.settings.init, "image_size": self.plan.public_size}

    @property
    def _views(self) -> dict[str, Any]:
        """Pretraining mirrors, and changes colors, only where that leaves the target intact."""
        return {"flip": bool(self.safe.get("flip")), "jitter": None if self.safe.get("jitter") else 0.0}
