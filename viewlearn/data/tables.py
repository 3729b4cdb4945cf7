"""CSV, TSV and xlsx files as columns of text, and results as CSV."""

import csv
import io
import math
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from viewlearn.data.files import MAX_ROWS, is_image_name
from viewlearn.data.locating import fold
from viewlearn.errors import InputError
from viewlearn.files import atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm")
MAX_BYTES = 1_000_000_000
PATH_HEADER = re.compile(r"(relative|full)?(image|img|file|photo|picture|scan|path)s?(file)?(path|name|id)?")

_HEAD = 100  # Rows in which the separator and the header are looked for
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+\.?\d*")

Row = tuple[int, list[str]]  # The number that an editor shows, and the cells


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: list[str]

    @property
    def key(self) -> str:
        return header_key(self.name)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[Column]
    row_numbers: list[int]
    separator: str  # Empty for a workbook


def header_key(name: str) -> str:
    """`Patient ID`, `patient_id` and `PatientId` are one header."""
    return re.sub(r"[\s_.\-]", "", fold(name))


def read_table(path: Path) -> Table:
    """Every cell as text, so that `007` keeps its zeros and `None` stays a grade."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES / 1e9:g} GB for a table.")
        separator, rows = ("", _workbook_rows(path)) if path.suffix.lower().startswith(".xls") else _text_rows(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    header, body = _split_header(rows) if rows else ([], [])
    if not body:
        raise InputError(f"{path} has no rows of data.")
    for number, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path} row {number} has {len(cells)} cells, and the header has {len(header)}. "
                f"Put quotes around a cell that contains {separator!r}."
            )
    columns = [
        Column(name, [cells[index] if index < len(cells) else "" for _, cells in body])
        for index, name in enumerate(header)
    ]
    return Table(path, columns, [number for number, _ in body], separator)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes a CSV file, whole or not at all, in which no text can run as a spreadsheet's formula."""
    safe = frame.rename(columns=_escape)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(_escape)
    with atomically(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n", errors="backslashreplace", compression=None)


def _escape(cell: object) -> object:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _clean(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _text_rows(path: Path) -> tuple[str, list[Row]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    if text.count("\n") > MAX_ROWS + 1:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    head = text.split("\n", _HEAD)[:_HEAD]
    separator = max("\t;,|", key=lambda separator: _fit(separator, head))
    # Unless it is strict, a quote left open in a note swallows the remaining rows without a word.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [_clean(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path} row {reader.line_num}: {error}. Is a quote left open?") from error
    return separator, [row for row in rows if any(row[1])]


def _fit(separator: str, lines: list[str]) -> tuple[int, int]:
    """How many lines a separator cuts an image's name out of, and how many it cuts at all."""
    rows = [cells for line in lines if len(cells := line.split(separator)) > 1]
    return sum(any(is_image_name(cell.strip().strip('"')) for cell in cells) for cells in rows), len(rows)


def _workbook_rows(path: Path) -> list[Row]:
    try:
        frames = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    except Exception as error:  # Zip, XML and openpyxl each have their own.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}.") from error
    sheets = {name: rows for name, frame in frames.items() if (rows := _sheet_rows(frame))}
    listing = [name for name, rows in sheets.items() if _first_with_image(rows) is not None] or list(sheets)
    if len(listing) > 1:
        raise InputError(f"{path} has several sheets of data ({', '.join(listing)}). Keep one, or join them.")
    return sheets[listing[0]] if listing else []


def _sheet_rows(frame: pd.DataFrame) -> list[Row]:
    rows = [(index + 1, list(map(_as_text, cells))) for index, cells in enumerate(frame.to_numpy().tolist())]
    return [row for row in rows if any(row[1])]


def _as_text(cell: object) -> str:
    if not isinstance(cell, float):
        return _clean(str(cell))
    if math.isnan(cell):  # pandas' reading of a cell such as #DIV/0!, which must not pass for a blank
        return "#ERROR"
    # Typed as text, 1.234 may mean 1234. A fourth decimal tells a true number from that.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", str(cell))


def _first_with_image(rows: list[Row]) -> int | None:
    head = enumerate(islice(rows, _HEAD))
    return next((index for index, (_, cells) in head if any(map(is_image_name, cells))), None)


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header is the fullest row above the data, so titles and comments may come before it."""
    first = _first_with_image(rows)
    if first == 0:
        return [f"column {index + 1}" for index in range(len(rows[0][1]))], rows

    def likeness(index: int) -> tuple[bool, int, int]:
        filled = [cell for cell in rows[index][1] if cell]
        names_paths = len(filled) > 1 and any(PATH_HEADER.fullmatch(header_key(cell)) for cell in filled)
        return names_paths, len(filled), index if first else -index

    position = max(range(first or min(len(rows), _HEAD)), key=likeness)
    header = rows[position][1]
    # Files that were joined end to end repeat their header.
    return header, [row for row in rows[position + 1 :] if row[1] != header]
