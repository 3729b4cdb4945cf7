"""The options of the verbs that run several stages."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from viewlearn.settings.base import Commas, Location, NameOrPath, Seed, Settings
from viewlearn.settings.shared import HeadName, RunSettings, Side, TrainingSettings


class FitSettings(RunSettings):
    """The whole pipeline on your data, with the choices made for you."""

    verb = "fit"
    outdates: ClassVar[dict[str, str]] = dict.fromkeys(
        ("data", "unlabeled", "minutes", "encoder", "init", "adviser", "image_size"), "plan"
    )

    minutes: PositiveFloat = 20
    """The time to spend."""
    encoder: str = "small"
    """The architecture to pretrain: small, whose width is sized to the time, or any timm name."""
    init: NameOrPath = "timm/resnet18.tv_in1k"
    """The public weights or the run to try beside it, or `none`."""
    adviser: NameOrPath = "timm/vit_small_patch14_dinov2.lvd142m"
    """Second, slower public weights, which are tuned too if the time allows, or `none`."""
    image_size: Side | None = None
    """The side of the square that --encoder and --init see. Default: sized to the images and the time."""
    devices: PositiveInt = 1
    """GPUs to train on, or processes on a machine without one."""
    tensorboard: bool = False
    """Also log each stage's history to TensorBoard."""
    plan: dict[str, int] | None = None
    """Sizes and step counts, as a run's config.yaml holds them. Default: from timing this machine."""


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
