"""`model.json`: all that is needed to rebuild a model, as plain data."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from viewlearn.data import Preprocessing, Target
from viewlearn.settings.shared import FlowKind, HeadName, ImageSize, Metric, Space, Width

FORMAT = 3


class _Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ColorConfig(_Config):
    space: Space
    flow: FlowKind | None = None
    whiten: bool = False

    def __str__(self) -> str:
        return f"a {self.flow.upper()} flow from {self.space}" if self.flow else self.space


class EncoderConfig(_Config):
    architecture: str
    width: Width | None = None  # Of the small encoder
    image_size: ImageSize
    color: ColorConfig | None = None  # With one, each of its two views has a tower
    stages: int | None = None  # How many of a ResNet's four stages are kept
    grids: tuple[tuple[int, int], ...] = ()  # Further features: a middle layer's index, and its cells a side
    bicubic: bool = False  # How images are resized for it; otherwise bilinearly


class ReadoutConfig(_Config):
    head: HeadName | Literal["kernel-ridge"]
    options: dict[str, Any] = {}
    target: int = 0  # Its place among the outputs
    weight: float = 1.0  # The weights of one target's readouts sum to 1, over all members
    temperature: float = Field(default=1.0, gt=0)  # Its log-probabilities are divided by this
    columns: tuple[int, int] | None = None  # The features that it reads, where not all
    projected: int | None = None  # The width after a fixed projection, where there is one


class MemberConfig(_Config):
    name: str = ""
    encoder: EncoderConfig
    readouts: tuple[ReadoutConfig, ...] = ()
    mirror: bool = False  # Features are averaged over the image and its mirror image
    bfloat16: bool = False  # Its weights are rounded to that type, and it runs in it where the hardware can
    int8: bool = False  # It holds the ranges with which its linear layers run in that type, where the hardware can


class OutputConfig(_Config):
    target: Target
    scale: dict[str, Any]
    metric: Metric | None = None  # What predictions are decoded for. Without one, the only head decodes them
    calibrated: bool = False
    intervals: dict[str, Any] | None = None
    learned: bool = True  # False when it was no better than a constant on held-out labels


class ModelConfig(_Config):
    format: int = FORMAT
    preprocessing: Preprocessing
    members: tuple[MemberConfig, ...] = Field(min_length=1)
    outputs: tuple[OutputConfig, ...] = ()
