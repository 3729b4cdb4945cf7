"""The options of `check`."""

from pathlib import Path

from pydantic import field_validator

from viewlearn.settings.base import Location
from viewlearn.settings.data import DataSettings
from viewlearn.settings.shared import ImageSize


class CheckSettings(DataSettings):
    """Say what was read and what is wrong with it. Trains nothing."""

    verb = "check"

    preview: Location | None = None
    """A PNG file to write, with a sample of the images as a model will see them."""
    image_size: ImageSize | None = None
    """What a model will see: a square's side, or height x width, as in 96x384. Default: from the images."""

    @field_validator("preview")
    @classmethod
    def _is_png(cls, path: Path | None) -> Path | None:
        if path and path.suffix.lower() != ".png":
            raise ValueError("name a PNG file, such as sheet.png")
        return path
