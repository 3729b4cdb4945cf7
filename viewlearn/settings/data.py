"""The options that say which data to read, and how."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PositiveFloat

from viewlearn.settings.base import Commas, Location, NameOrPath, Seed, Settings


class DataSettings(Settings):
    positional: ClassVar[tuple[str, ...]] = ("data",)

    data: NameOrPath
    """A table, a folder, or a named set: stl10 or moving-mnist."""
    unlabeled: Location | None = None
    """A folder of further images, without labels."""
    target: Annotated[
        tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)
    ] = ()
    """The column to predict; repeat it for several. For moving-mnist: digit, background or position."""
    group: str | None = None
    """A column, such as the patient, whose images must stay on one side of every split, or `none`."""
    levels: Annotated[tuple[str, ...], Commas] = ()
    """The order of grades that are words, lowest first: none,mild,severe."""
    period: PositiveFloat | None = None
    """One full turn of a target that wraps around, such as 360."""
    split_seed: Seed = 0
    """Draws the splits that the data does not give. Keep it the same in every stage."""
    digits: Location | None = None
    """moving-mnist: the folder that holds MNIST/raw. Default: download it."""
    backgrounds: NameOrPath = "stl10"
    """moving-mnist: labeled images to cut backgrounds from."""
    scenes: int = Field(default=10_000, ge=20, le=1_000_000)
    """moving-mnist: the number of training images."""
    tail: float = Field(default=1.0, ge=1)
    """moving-mnist: how many times more often training digits sit at the left edge than at the right."""

    def data_options(self) -> dict[str, Any]:
        """The arguments of `load_dataset` that these settings give."""
        names = ("target", "group", "levels", "period", "unlabeled", "split_seed")
        return {name: getattr(self, name) for name in names}


class CheckSettings(DataSettings):
    """Say what was read and what is wrong with it. Trains nothing."""

    verb = "check"
