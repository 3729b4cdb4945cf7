"""How files become the pixels that a model sees."""

from dataclasses import dataclass
from typing import Literal

from viewlearn.sizes import Size

TiffReader = Literal["pillow", "tifffile"]


@dataclass(frozen=True)
class Preprocessing:
    """How files become pixels. It is saved with a model, so that prediction reads as training did.

    The defaults are how models of format 1 were trained.
    """

    size: Size  # The whole image is resized to it
    white: float | None = None  # The value that means white in files deeper than 8 bits; None if there were none
    black: float = 0.0
    # In data of mixed bit depths, the whites below `white`, rising. An image gets the first that it does not exceed.
    lower_whites: tuple[float, ...] = ()
    # Pillow misreads some scientific TIFFs, and a model that was trained on its reading needs it again.
    tiff_reader: TiffReader = "pillow"
