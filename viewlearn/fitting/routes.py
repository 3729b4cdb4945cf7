"""The stages that `fit` runs, and the one comparison that picks its route."""

from typing import Any

from viewlearn.data import Dataset
from viewlearn.fitting.plan import PRETRAINING_BATCH, Plan
from viewlearn.runs import Result
from viewlearn.settings import FitSettings
from viewlearn.stages.chain import Chain

# Public weights get the remaining time if their trial's error is below this share of the error from scratch.
# Where unlabeled images outnumber the labels, our pretraining gained a tenth on ages and a quarter in the demo.
PUBLIC_LEAD = {True: 0.8, False: 1.05}
SECOND_TEACHER_LAG = 1.25


def validation_error(metrics: dict[str, Any]) -> float:
    scores = metrics["val"]["all"]
    return scores["mae"] if "mae" in scores else 1 - scores["accuracy"]


def train_candidates(chain: Chain, settings: FitSettings, plan: Plan, dataset: Dataset) -> dict[str, Result]:
    """Models by their names in the report, the simple baselines first."""
    ours = {"encoder": settings.encoder, "width": plan.width or None, "image_size": plan.image_size}
    # The same architecture as the pretrained one: with color, that is two towers.
    scratch = chain.finetune("scratch", **ours, space=None if dataset.gray else "ydbdr", steps=plan.scratch)
    found = {"from scratch": scratch}
    teachers = []
    if plan.public:
        theirs = {"init": settings.init, "image_size": plan.public_size}
        found["public weights, frozen"] = chain.probe("frozen", run=settings.init, image_size=plan.public_size)
        found["public weights, tuned"] = public = chain.finetune("public", **theirs, steps=plan.public)
        if validation_error(public.metrics) < PUBLIC_LEAD[plan.teach > 0] * validation_error(scratch.metrics):
            if plan.public_tune:
                public = chain.finetune("public-long", **theirs, steps=plan.public_tune)
                found["public weights, tuned longer"] = public
            return found | _self_trained(chain, "public weights", [public], plan.public_teach)
        teachers.append(public)

    views = chain.views(space="ydbdr", steps=plan.views, critic_steps=0).path if plan.views else "simclr"
    flip = scratch.metrics["augmentation"]["flip"]
    pretrained = chain.pretrain(**ours, views=views, flip=flip, steps=plan.pretrain, batch_size=PRETRAINING_BATCH)
    found["pretrained, tuned"] = tuned = chain.finetune(init=pretrained.path, steps=plan.tune)
    limit = SECOND_TEACHER_LAG * validation_error(tuned.metrics)
    teachers = [tuned, *(teacher for teacher in teachers if validation_error(teacher.metrics) < limit)]
    return found | _self_trained(chain, "pretrained", teachers, plan.teach)


def _self_trained(chain: Chain, origin: str, teachers: list[Result], steps: int) -> dict[str, Result]:
    if not steps:
        return {}
    runs = [teacher.path for teacher in teachers]
    # The student starts as its first teacher, so the augmentation that was found safe for that one holds.
    safe = teachers[0].metrics["augmentation"]
    return {f"{origin}, self-trained": chain.finetune("self-trained", init=runs[0], teachers=runs, steps=steps, **safe)}
