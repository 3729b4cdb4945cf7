"""The options of the verbs that run several stages."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from viewlearn.settings.base import Commas, Location, NameOrPath, Seed, Settings
from viewlearn.settings.shared import Coverage, HeadName, ImageSize, Metric, RunSettings, TrainingSettings


class FitSettings(RunSettings):
    """Train several models on your data, and average those that help."""

    verb = "fit"
    outdates: ClassVar[dict[str, str]] = dict.fromkeys(
        (
            "data",
            "more_labels",
            "unlabeled",
            "target",
            "minutes",
            "encoder",
            "init",
            "backbones",
            "adviser",
            "image_size",
            "small",
        ),
        "plan",
    )

    minutes: PositiveFloat = 20
    """The most time to spend."""
    metric: Metric | None = None
    """What to be best at. Default: kappa for grades, balanced-accuracy for classes, else balanced-mae."""
    small: bool = False
    """Deliver one small network, which predicts many times as fast as the ensemble."""
    coverage: Coverage = 0.9
    """The share of true values that the prediction intervals hold."""
    image_size: ImageSize | None = None
    """What the networks see: a square's side, or height x width, as in 96x384. Default: the size that pays."""
    backbones: Annotated[tuple[NameOrPath, ...], Commas] = (
        "timm/convnext_tiny.fb_in22k",
        "timm/vit_small_patch14_dinov2.lvd142m",
        "timm/vit_base_patch14_dinov2.lvd142m",
    )
    """Pretrained weights or runs to use frozen: the first always, and the others as the time allows."""
    adviser: NameOrPath | None = None
    """One second backbone in place of the others, or `none`."""
    init: NameOrPath = "timm/resnet18.tv_in1k"
    """The pretrained weights or the run to fine-tune. With `none`, no pretrained weights are used at all."""
    encoder: str = "small"
    """The architecture to pretrain on your images: small, whose width is sized to the time, or any timm name."""
    devices: PositiveInt = 1
    """GPUs to train on, or processes on a machine without one."""
    tensorboard: bool = False
    """Also log the training history to TensorBoard."""
    plan: dict[str, NonNegativeInt] | None = None
    """The choices that the clock made, as a run's config.yaml holds them. Default: from timing this machine."""

    @field_validator("plan")
    @classmethod
    def _without_the_plan_of_format_1(cls, plan: dict[str, int] | None) -> dict[str, int] | None:
        return None if plan and "scratch" in plan else plan

    @property
    def frozen_backbones(self) -> list[str]:
        names = [*self.backbones[:1], self.adviser] if self.adviser else self.backbones
        offline = self.init.lower() == "none"
        return [name for name in names if name.lower() != "none" and not (offline and name.startswith("timm/"))]


class DemoSettings(Settings):
    """The whole pipeline on built-in images, offline."""

    verb = "demo"

    out: Location | None = None
    """The folder for the images and the run. Default: a new one under runs/."""
    minutes: PositiveFloat = 2
    """The time to spend on training."""
    seed: Seed = 0
    """Draws the images and the weights."""


class StudySettings(TrainingSettings):
    """Rerun one of the papers' experiments on any data."""

    verb = "study"
    positional = ("name", "data")

    name: Literal["colors", "flows", "factors", "patches", "augment", "heads", "gaps"]
    """The experiment."""
    data: NameOrPath | None = None  # type: ignore[assignment]
    """A table, a folder or a named set. Default: moving-mnist for factors, else stl10."""
    seeds: PositiveInt = 1
    """How many times to repeat each run, counting up from --seed."""
    only: Annotated[tuple[str, ...], Commas] = ()
    """The conditions to run, by their names in the table. Default: all."""
    flow_steps: PositiveInt | None = None
    """flows: the length of view learning."""
    frames: int = Field(default=10, ge=2, le=19)
    """factors: the number of past frames."""
    head: HeadName | None = None
    """gaps: the head. Default: l1, as in the paper."""

    @model_validator(mode="after")
    def _head_is_for_gaps(self) -> Self:
        if self.head and self.name != "gaps":
            raise ValueError("--head belongs to `study gaps` alone")
        return self
