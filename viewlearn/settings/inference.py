"""The options of the verbs that use a run."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from viewlearn.settings.base import Location, NameOrPath, Settings
from viewlearn.settings.data import DataSettings


class ResumeSettings(Settings):
    """Go on with a run that was stopped."""

    verb = "resume"
    positional = ("run",)

    run: Location
    """A run folder."""


class ImageSettings(Settings):
    positional = ("run", "images")
    flags: ClassVar[dict[str, str]] = {"folder": "--images"}

    run: Location
    """A run folder."""
    images: Path
    """A folder, a table or one file."""
    folder: Location | None = None
    """The folder that holds a table's images, if they are not found beside it."""
    out: Location | None = None
    """The file to write."""
    overwrite: bool = False
    """Replace that file if it exists."""


class PredictSettings(ImageSettings):
    """Write a prediction and an interval for each image. The default file is predictions.csv."""

    verb = "predict"

    probabilities: bool = False
    """Add a column for each grade or class."""
    exact: bool = False
    """Compute in float32, as the ONNX file does, also where bfloat16 or int8 would be faster."""


class EmbedSettings(ImageSettings):
    """Write the encoder's features for each image. The default file is features.npz."""

    verb = "embed"


class EvaluateSettings(DataSettings):
    """Score a model on labeled images."""

    verb = "evaluate"
    positional = ("run", "data")

    run: Location
    """A run folder."""
    out: Location | None = None
    """The folder for the figures and the report. Default: a new one under runs/."""
    split: Literal["test", "val", "train", "all"] | None = None
    """The images to score. Default: the test split, or all images of data that the model has not seen."""
    shots: Literal["model", "data"] = "model"
    """Whose training labels say which values are rare."""
    by: str | None = None
    """A column of the table, such as the site or the sex: score each of its values by itself."""
    threshold: Annotated[str, BeforeValidator(str)] | None = None
    """Add the AUC, sensitivity and specificity for this grade or above. With several targets, TARGET=GRADE."""


class CompareSettings(DataSettings):
    """Score runs on the same images, and give each one's difference from the first."""

    verb = "compare"
    positional = ("runs",)

    runs: tuple[Location, ...] = Field(min_length=2)
    """Two or more run folders."""
    data: NameOrPath | None = None  # type: ignore[assignment]
    """Labeled images. Default: the held-out labels that runs of `fit` share, or else the first run's test images."""
    out: Location | None = None
    """The folder for the figures and the report. Default: a new one under runs/."""
    overwrite: bool = False
    """Write into the folder of an earlier comparison."""


class ExplainSettings(ImageSettings):
    """Show where the model looks in each image, and the most similar labeled images."""

    verb = "explain"

    out: Location | None = None
    """The folder to write. Default: a new one under runs/."""
    overwrite: bool = False
    """Write into that folder even if it is not empty."""
    cells: int = Field(default=8, ge=3, le=24)
    """The heat map's cells along each side. An image costs about the square of this in predictions."""
    similar: PositiveInt = 4
    """How many similar labeled images to show."""


class ExportSettings(Settings):
    """Write a model for use without viewlearn."""

    verb = "export"
    positional = ("run",)

    run: Location
    """A run folder."""
    format: Literal["onnx", "safetensors"] = "onnx"
    """onnx: pixels in; prediction, interval and probabilities out. safetensors: the encoder's weights."""
    out: Location | None = None
    """The file to write. Default: model.onnx or model.safetensors."""
    overwrite: bool = False
    """Replace that file if it exists."""
