"""Image sizes, each a height and a width: those that encoders see, and those that images are stored at."""

import math

Size = tuple[int, int]  # Height and width, in pixels

SHARED_SIDE = 128
LONGEST_SIDE = 1024


def side_of(size: Size) -> float:
    """The side of a square with the same area."""
    return math.sqrt(size[0] * size[1])


def scaled(shape: Size, side: float, multiple: int = 1) -> Size:
    """The aspect ratio of `shape` with about the area of a square of `side`, in multiples of `multiple`."""
    factor = side / side_of(shape)
    fewest, most = math.ceil(16 / multiple), LONGEST_SIDE // multiple
    height, width = (multiple * min(max(round(factor * length / multiple), fewest), most) for length in shape)
    return height, width


def large_enough(size: Size) -> Size:
    """For a network that shrinks an image 32-fold."""
    return max(size[0], 32), max(size[1], 32)


def default_size(typical: Size, architecture: str = "small") -> Size:
    """The files' own size, within bounds. timm's networks shrink an image 32-fold, so small images are enlarged."""
    smallest, largest = (32, 96) if architecture == "small" else (96, 224)
    return scaled(typical, min(max(side_of(typical), smallest), largest))


def stored_size(typical: Size, image_size: Size) -> Size:
    """Somewhat above the encoder's size, so that crops keep detail, and never above the files' own.

    Sizes up to 128 share one store, so the stages of a chain decode the files only once.
    """
    height, width = (
        min(own, shared if wanted <= shared else wanted * 8 // 7, LONGEST_SIDE)
        for own, shared, wanted in zip(typical, scaled(typical, SHARED_SIDE), image_size, strict=True)
    )
    return height, width
