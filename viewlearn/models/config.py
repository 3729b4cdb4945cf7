"""`model.json`: all that is needed to rebuild a model, as plain data."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from viewlearn.data import Preprocessing, Target
from viewlearn.settings.shared import FlowKind, HeadName, Side, Space, Width

FORMAT = 1


class _Card(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ColorConfig(_Card):
    space: Space
    flow: FlowKind | None = None
    whiten: bool = False

    def __str__(self) -> str:
        return f"a {self.flow.upper()} flow from {self.space}" if self.flow else self.space


class EncoderConfig(_Card):
    architecture: str
    width: Width | None  # Of the small encoder
    image_size: Side
    color: ColorConfig | None = None  # With one, each of its two views has a tower


class HeadConfig(_Card):
    name: HeadName
    options: dict[str, Any] = {}
    scale: dict[str, Any]
    target: Target

    @property
    def period(self) -> float | None:
        return self.options.get("period")


class ModelConfig(_Card):
    format: int = FORMAT
    preprocessing: Preprocessing
    encoder: EncoderConfig
    head: HeadConfig | None = None
    mirror: bool = False  # Features are averaged over the image and its mirror image
