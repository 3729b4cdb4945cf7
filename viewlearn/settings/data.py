"""The options that say which data to read, and how."""

import os
import re
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PositiveFloat, ValidationInfo, field_validator

from viewlearn.settings.base import Location, NameOrPath, Seed, Settings

# Up to the next comma that is in neither quotes nor brackets
_LEVEL = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|((?:[(\[][^()\[\]]*[)\]]|\\,|[^,])*))\s*(?:,|$)""")


def _split_levels(levels: Any) -> Any:
    if isinstance(levels, str):
        parts = [match for match in _LEVEL.finditer(levels) if match[0]]
        return tuple("".join(part.groups("")).replace("\\,", ",").strip() for part in parts)
    return tuple(str(level).strip() for level in levels) if hasattr(levels, "__iter__") else levels


def _by_target(value: Any, targets: tuple[str, ...]) -> Any:
    """`["a=1", "b=2"]`, as a repeated flag gives it, as a dictionary. One text without a name stays a text."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not items or not all(isinstance(item, str) for item in items):
        return value
    pairs = [item.partition("=") for item in items]
    # Grades may hold an equals sign too: `<=5`, `0=none,1=mild`.
    if all(
        equals and (name.strip() in targets or (re.fullmatch(r"[^\W\d][\w .-]*", name) and "=" not in rest))
        for name, equals, rest in pairs
    ):
        named = {name.strip(): rest for name, _, rest in pairs}
        if len(named) == len(pairs):
            return named
    return items[0] if len(items) == 1 else value


class DataSettings(Settings):
    positional: ClassVar[tuple[str, ...]] = ("data",)

    data: NameOrPath
    """A table, a folder, or a named set: stl10 or moving-mnist."""
    more_labels: Annotated[
        tuple[Location, ...], BeforeValidator(lambda paths: (paths,) if isinstance(paths, str | os.PathLike) else paths)
    ] = ()
    """A further table of labels, such as one from `suggest`; repeat it for several."""
    unlabeled: Location | None = None
    """A folder of further images, without labels."""
    images: Location | None = None
    """The folder that holds a table's images, if they are not found beside it."""
    target: Annotated[
        tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)
    ] = ()
    """The column to predict; repeat it for several."""
    group: str | None = None
    """What must stay on one side of every split, such as the patient: a column; a part of the path (`folder`,
    `prefix`, `number` or `regex:PATTERN`); or `none`."""
    levels: tuple[str, ...] | dict[str, tuple[str, ...]] = ()
    """The order of grades that are words, lowest first: none,mild,severe. With several targets, repeat it as
    TARGET=none,mild,severe."""
    period: PositiveFloat | dict[str, PositiveFloat] | None = None
    """One full turn of a target that wraps around, such as 360. With several targets, TARGET=360."""
    split_seed: Seed = 0
    """Draws the splits that the data does not give. Keep it the same in every stage."""
    digits: Location | None = None
    """moving-mnist: the folder that holds MNIST/raw. Default: download it."""
    backgrounds: NameOrPath = "stl10"
    """moving-mnist: labeled images to cut backgrounds from."""
    scenes: int = Field(default=10_000, ge=20, le=1_000_000)
    """moving-mnist: the number of labeled training images."""
    unlabeled_scenes: int = Field(default=0, ge=0, le=1_000_000)
    """moving-mnist: the number of further training images, without labels."""
    tail: float = Field(default=1.0, ge=1)
    """moving-mnist: how many times more often training digits sit at the left edge than at the right."""

    @field_validator("levels", mode="before")
    @classmethod
    def _read_levels(cls, value: Any, info: ValidationInfo) -> Any:
        levels = _by_target(value, info.data.get("target", ()))
        if isinstance(levels, dict):
            return {name: _split_levels(grades) for name, grades in levels.items()}
        return _split_levels(levels)

    @field_validator("period", mode="before")
    @classmethod
    def _read_period(cls, value: Any, info: ValidationInfo) -> Any:
        return _by_target(value, info.data.get("target", ()))

    def data_options(self) -> dict[str, Any]:
        """The arguments of `load_dataset` that these settings give."""
        names = ("more_labels", "target", "group", "levels", "period", "unlabeled", "images", "split_seed")
        return {name: getattr(self, name) for name in names}
