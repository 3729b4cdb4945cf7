"""Reading and writing xlsx workbooks, cell by cell: a sheet may be vast and nearly empty."""

import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

import pandas as pd

from viewlearn.errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_CELLS = 50_000_000
MAX_SHEET_ROWS = 1_048_576  # Excel's own

Row = tuple[int, list[str]]  # The number that an editor shows, and the cells
_Cells = dict[int, dict[int, str]]  # The filled cells, by row and then by column, both from 1


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The rows of each sheet that has any, as text, without the rows and columns that are empty."""
    import openpyxl

    try:
        with ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # They are about styles.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: rows for sheet in book.worksheets if (rows := _rows(sheet, path))}
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # Zip, XML and openpyxl each have their own.
        raise InputError(f"{path} is not a readable xlsx workbook: {error}.") from error


def write_sheet(frame: pd.DataFrame, path: Path) -> None:
    if len(frame) >= MAX_SHEET_ROWS:
        raise InputError(f"A workbook holds {MAX_SHEET_ROWS - 1:,} rows, not {len(frame):,}. Write a CSV file.")
    safe = frame.rename(columns=_storable).map(_storable)
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        safe.to_excel(book, index=False)
        for row in book.book.active.iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):  # openpyxl takes text such as "=1+1" for a formula.
                    cell.data_type = "s"


def _storable(cell: object) -> object:
    """XML cannot hold control characters, nor the stand-ins for a file name's undecodable bytes."""
    if not isinstance(cell, str):
        return cell
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", lambda odd: ascii(odd[0])[1:-1], cell)


def _rows(sheet: Any, path: Path) -> list[Row]:
    too_large = InputError(
        f"{path}: the sheet {sheet.title!r} spans more than the limit of {MAX_CELLS:,} cells. "
        "Copy the table to a new workbook, or save it as CSV."
    )
    sheet.reset_dimensions()  # Or every row is padded to the farthest cell of the sheet.
    cells: _Cells = {}
    spanned = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if (spanned := spanned + len(values)) > MAX_CELLS or number > MAX_SHEET_ROWS:
            raise too_large
        if filled := {at: text for at, value in enumerate(values, 1) if value is not None and (text := _text(value))}:
            cells[number] = filled
    _fill_merged(cells, sheet)
    columns = sorted({column for row in cells.values() for column in row})
    if len(columns) * len(cells) > MAX_CELLS:
        raise too_large
    return [(number, [row.get(column, "") for column in columns]) for number, row in cells.items()]


def _fill_merged(cells: _Cells, sheet: Any) -> None:
    """A cell that is merged downwards, such as a patient beside three images, counts for each of its rows."""
    from openpyxl.utils import range_boundaries

    # openpyxl lists merged ranges only after making an object for each cell in them, however many.
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                column, top, _, bottom = range_boundaries(element.attrib["ref"])
                if text := cells.get(top, {}).get(column):
                    for number in filter(cells.__contains__, range(top, min(bottom, MAX_SHEET_ROWS) + 1)):
                        cells[number][column] = text
            element.clear()


def _text(value: object) -> str:
    if isinstance(value, float):
        # Typed as text, 1.234 may mean 1234. A fourth decimal tells a true number from that.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", str(value))
    return str(value).strip()
