"""Text tables and workbooks as columns of text, and results as either."""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd

from viewlearn.data.files import MAX_ROWS, is_image_name
from viewlearn.data.locating import fold
from viewlearn.data.workbooks import MAX_CELLS, Row, read_sheets, write_sheet
from viewlearn.errors import InputError
from viewlearn.files import atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".xlsx", ".xlsm")
MAX_BYTES = 1_000_000_000
PATH_HEADER = re.compile(r"(relative|full)?(image|img|file|photo|picture|scan|path)s?(file)?(path|name|id)?")

_HEAD = 100  # Rows in which the separator and the header are looked for
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_HARMLESS = re.compile(r"[+-]\d+\.?\d*|[+\-/ ]+")  # Signed numbers, and grades such as ++ and +/-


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
    separator: str = ","  # Empty for a workbook
    top: list[Row] = field(default_factory=list)  # The header, and the rows above it
    notes: list[str] = field(default_factory=list)

    def without_header(self, top: list[Row]) -> "Table":
        """The table in which these rows of its top are data."""
        body = zip(self.row_numbers, zip(*(column.cells for column in self.columns), strict=True), strict=True)
        rows = top + [(number, list(cells)) for number, cells in body]
        return _table(self.path, self.separator, [], rows, self.notes)


def header_key(name: str) -> str:
    """`Patient ID`, `patient_id` and `PatientId` are one header."""
    return re.sub(r"[\s_.\-]", "", fold(name))


def read_table(path: Path) -> Table:
    """Every cell as text, so that `007` keeps its zeros and `None` stays a grade."""
    separator, notes = "", []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES / 1e9:g} GB for a table.")
        if path.suffix.lower().startswith(".xls"):
            rows = _workbook_rows(path)
        else:
            text, encoding = _decode(path)
            notes += [f"{path} is not UTF-8, and was read as {encoding}."] if encoding != "utf-8" else []
            separator, rows = _json_rows(text, path) if path.suffix.lower() == ".jsonl" else _text_rows(text, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    start = _header_end(rows)
    return _table(path, separator, rows[:start], rows[start:], notes)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes a workbook, a TSV or else a CSV file, whole or not at all, in which no text can run as a formula."""
    with atomically(path) as draft:
        if path.suffix.lower() == ".xlsx":
            write_sheet(frame, draft)
            return
        safe = frame.rename(columns=_escape)
        for name in safe.select_dtypes(exclude="number"):
            safe[name] = safe[name].map(_escape)
        separator = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
        safe.to_csv(draft, sep=separator, index=False, lineterminator="\n", errors="backslashreplace", compression=None)


def _table(path: Path, separator: str, top: list[Row], body: list[Row], notes: list[str]) -> Table:
    if top:
        header = top[-1][1]
        body = [row for row in body if row[1] != header]  # Files that were joined end to end repeat their header.
    else:
        header = [f"column {index + 1}" for index in range(len(body[0][1]) if body else 0)]
    if not separator:  # A sheet often has jottings beside and below its table.
        named = [index for index, name in enumerate(header) if name]
        if aside := {row for row, cells in body if not any(cells[at] for at in named) and not _has_image(cells)}:
            notes = [*notes, f"Rows with cells only outside the table are ignored: {len(aside):,}, from {min(aside)}."]
            body = [row for row in body if row[0] not in aside]
    if not body:
        raise InputError(f"{path} has no rows of data.")
    _limit_cells(len(header) * len(body), path)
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
    return Table(path, columns, [number for number, _ in body], separator, top, notes)


def _escape(cell: object) -> object:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _clean(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _decode(path: Path) -> tuple[str, str | None]:
    """The text, with every line ended by a line feed, and the name of its encoding."""
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes() or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as 'CSV UTF-8' or as xlsx.")
    if text.count("\n") > MAX_ROWS + 1:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    return text, decoded.original_encoding


def _json_rows(text: str, path: Path) -> tuple[str, list[Row]]:
    try:
        lines = {number: dict(json.loads(line)) for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} must hold one JSON object a line: {error}.") from error
    header = list(dict.fromkeys(key for line in lines.values() for key in line))
    _limit_cells(len(header) * len(lines), path)
    rows = [(at, ["" if line.get(key) is None else str(line[key]) for key in header]) for at, line in lines.items()]
    return ",", [(0, header), *rows]


def _limit_cells(count: int, path: Path) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells. Delete the columns it does not need.")


def _text_rows(text: str, path: Path) -> tuple[str, list[Row]]:
    separator = _separator([line for line in text.split("\n", _HEAD)[:_HEAD] if line.strip()])
    _limit_cells(text.count(separator), path)
    # Unless it is strict, a quote left open in a note swallows the remaining rows without a word.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [_clean(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path} row {reader.line_num}: {error}. Is a quote left open?") from error
    if separator == " ":
        rows = [(number, _with_whole_name(list(filter(None, cells)))) for number, cells in rows]
    return separator, [row for row in rows if any(row[1])]


def _separator(lines: list[str]) -> str:
    """The mark that cuts an image's name out of the most lines, or else cuts the most lines at all."""

    def fit(separator: str) -> tuple[int, int]:
        rows = [cells for line in lines if len(cells := line.split(separator)) > 1]
        return sum(_has_image([cell.strip().strip('"') for cell in cells]) for cells in rows), len(rows)

    best = max("\t;,|", key=fit)
    words = [line.replace('"', "").split() for line in lines]
    # Names hold spaces too, so a space separates only after a name, or in every line alike.
    if sum(_has_image(line[:-1]) for line in words) > max(fit(best)[0], len(lines) / 2 - 1):
        return " "
    if fit(best)[1] or not words:
        return best
    (width, count), *_ = Counter(map(len, words)).most_common(1)
    numbered = all(re.fullmatch(r"[\d.+-]+", line[0]) for line in words[1:] if line)
    return " " if width > 1 and count == len(words) and (numbered or not any(map(_has_image, words))) else best


def _with_whole_name(words: list[str]) -> list[str]:
    """In `my photo.jpg 3`, only the second space separates."""
    end = next((index + 1 for index, word in enumerate(words[:-1]) if is_image_name(word)), 1)
    return [" ".join(words[:end]), *words[end:]]


def _workbook_rows(path: Path) -> list[Row]:
    sheets = read_sheets(path)
    listing = [name for name, rows in sheets.items() if _first_with_image(rows) is not None] or list(sheets)
    if len(listing) > 1:
        raise InputError(f"{path} has several sheets of data ({', '.join(listing)}). Keep one, or join them.")
    return [(number, list(map(_clean, cells))) for number, cells in sheets[listing[0]]] if listing else []


def _has_image(cells: list[str]) -> bool:
    return any(map(is_image_name, cells))


def _first_with_image(rows: list[Row]) -> int | None:
    return next((index for index, (_, cells) in enumerate(islice(rows, _HEAD)) if _has_image(cells)), None)


def _header_end(rows: list[Row]) -> int:
    """Where the data starts. The header is the fullest row above it, so titles and comments may come first."""
    first = _first_with_image(rows)
    if first == 0 or not rows:
        return 0

    def likeness(index: int) -> tuple[bool, int, int]:
        filled = [cell for cell in rows[index][1] if cell]
        names_paths = len(filled) > 1 and any(PATH_HEADER.fullmatch(header_key(cell)) for cell in filled)
        return names_paths, len(filled), index if first else -index

    return 1 + max(range(first or min(len(rows), _HEAD)), key=likeness)
