"""How files become the pixels that a model sees."""

from dataclasses import dataclass

Size = tuple[int, int]  # Height and width, in pixels


@dataclass(frozen=True)
class Preprocessing:
    """How files become pixels. It is saved with a model, so that prediction reads as training did.

    The whole image is resized to `size`. `white` is the value that means white in files deeper than 8 bits.
    """

    size: Size
    white: float | None = None
