"""The options that several verbs share. `None` means: chosen for the data and the hardware."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from viewlearn.settings.base import Location, NameOrPath, Seed
from viewlearn.settings.data import DataSettings

Space = Literal["rgb", "ydbdr", "lab", "yuv", "ycbcr", "xyz"]
FlowKind = Literal["vp", "nvp"]
HeadName = Literal["l1", "mse", "balanced-mse", "sord", "hca", "coral", "corn", "classes"]
Reweight = Literal["none", "sqrt-inverse", "inverse"]
Metric = Literal["mae", "balanced-mae", "rmse", "kappa", "accuracy", "balanced-accuracy"]
Factor = Literal["digit", "position", "background"]
Side = Annotated[int, Field(ge=16, le=1024)]
Width = Annotated[int, Field(ge=1, le=256)]
Coverage = Annotated[float, Field(gt=0, lt=1)]


def _height_and_width(size: Any) -> Any:
    """128 is a square, and 96x384 is a height and a width."""
    sides = re.split(r"\s*[x×,]\s*", size.strip().lower()) if isinstance(size, str) else size
    sides = sides if isinstance(sides, list | tuple) else [sides]
    if len(sides) not in (1, 2):
        raise ValueError("give one side, such as 128, or the height and the width, such as 96x384")
    return sides[0], sides[-1]


ImageSize = Annotated[tuple[Side, Side], BeforeValidator(_height_and_width)]


class RunSettings(DataSettings):
    out: Location | None = None
    """The run folder. Default: a new one under runs/."""
    seed: Seed = 0
    """Draws the weights, the batches and the augmentation."""


class TrainingSettings(RunSettings):
    outdates: ClassVar[dict[str, str]] = {"epochs": "steps", "steps": "epochs"}

    encoder: str | None = None
    """The architecture: small, or any timm name. Default: that of --init, else small."""
    width: Width | None = None
    """The channels of the small encoder's first layer. Default: 32, and 16 for `views`."""
    init: NameOrPath | None = None
    """Where weights come from: a run folder, pretrained weights such as timm/resnet18.tv_in1k, or a safetensors or
    torch file, whose architecture --encoder names."""
    image_size: ImageSize | None = None
    """What the encoder sees: a square's side, or height x width, as in 96x384. Default: from the images."""
    epochs: PositiveInt | None = None
    """Passes over the training images. Default: from their number."""
    steps: PositiveInt | None = None
    """The length of training in batches, in place of --epochs."""
    batch_size: int | None = Field(default=None, ge=2)
    """Images per step, over all devices."""
    learning_rate: PositiveFloat | None = None
    """AdamW's peak rate."""
    weight_decay: float = Field(default=0.05, ge=0)
    """AdamW's weight decay."""
    devices: PositiveInt = 1
    """GPUs to train on, or processes on a machine without one."""
    compile: bool | None = None
    """Compile the training step. Default: on a GPU, when the run is long enough to repay it."""
    tensorboard: bool = False
    """Also log the history to TensorBoard, in the run folder."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.steps:
            raise ValueError("--epochs and --steps both set the length of training: give one")
        return self
