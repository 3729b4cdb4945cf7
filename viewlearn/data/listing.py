"""What a table or a folder says about its images, before any of them is opened."""

from dataclasses import dataclass, field

from viewlearn.data.decoding import Packed


@dataclass(slots=True)
class Entry:
    """One image. The text fields are blank where the data says nothing."""

    name: str
    source: str | Packed
    where: str  # How a message points at it
    labels: tuple[str, ...] = ()  # One for each target, or none at all
    split: str = ""  # "train", "val", "test" or "excluded"
    group: str = ""


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    target_names: tuple[str, ...] = ()
    columns: dict[str, list[str]] = field(default_factory=dict)  # The whole table, by its headers
    separator: str = ","  # The table's, which hints at its decimal mark
    group_column: str = ""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    doubt: str | None = None  # A question about groups, to ask unless the images themselves turn out to name them


@dataclass(frozen=True)
class Choices:
    """The columns that the user chose, and what else helps to choose them."""

    targets: tuple[str, ...] = ()
    group: str | None = None
    levels: tuple[str, ...] = ()
    known: tuple[str, ...] = ()  # The targets of a saved model, which is to be evaluated
