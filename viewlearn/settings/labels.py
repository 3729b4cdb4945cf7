"""The options of the verbs that improve the labels."""

from typing import Any

from pydantic import Field, PositiveInt, model_validator

from viewlearn.settings.base import Location, NameOrPath, Settings


class AuditSettings(Settings):
    """Rank the labels of a `fit` run, the most doubtful first."""

    verb = "audit"
    positional = ("run",)

    run: Location
    """A run folder of `fit`."""
    out: Location | None = None
    """The table to write. A gallery goes beside it, as an .html file. Default: suspects.csv."""
    count: PositiveInt = 48
    """How many images the gallery shows."""
    overwrite: bool = False
    """Replace those files if they exist."""


class SuggestSettings(Settings):
    """Choose the images to label next, and write a table to fill in."""

    verb = "suggest"
    positional = ("run", "images")

    run: NameOrPath = "timm/convnext_tiny.fb_in22k"
    """A run folder. Before there are labels: leave it out, or name pretrained weights, or `none` to use none."""
    images: Location
    """A folder or a table of images to choose from."""
    count: int = Field(default=100, ge=1, le=5000)
    """How many to choose."""
    candidates: int = Field(default=4000, ge=1, le=20_000)
    """How many of the images to consider, at least twice --count. Memory grows with its square."""
    out: Location | None = None
    """The table to write. Default: next.csv."""
    overwrite: bool = False
    """Replace that file if it exists."""

    @model_validator(mode="before")
    @classmethod
    def _one_argument_is_the_images(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given if "images" in given else {"images" if key == "run" else key: item for key, item in given.items()}
