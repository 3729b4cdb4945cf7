"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $1,234 or 12 %, and units after them."""

import math
import re
from collections.abc import Collection

from viewlearn.errors import InputError

# How programs and people write that there is no value, in lower case. Among words, only the first set can mean that.
NO_VALUE = frozenset(
    (
        "na",
        "n/a",
        "n.a.",
        "n.a",
        "n\\a",
        "#n/a",
        "#na",
        "<na>",
        "nan",
        "null",
        "\\n",
        "?",
        "??",
        "???",
        ".",
        "-",
        "–",
        "—",
    )
)
NO_NUMBER = NO_VALUE | {"", "--", "---", "missing", "unknown", "unk", "unlabeled", "unlabelled", "not available", "tbd"}

# The full-width forms of East Asian keyboards become ASCII, and currency and percent signs go.
_PLAIN = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans("−", "-", "$€£¥%＄￡￥％")


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{3}})+"
    return re.compile(rf"([+-]?)\s*({whole})(?:[{decimal}](\d*))?([eE][+-]?\d+)?")


_WITH_UNIT = re.compile(r"(.*\d)\s*((?:[^\W\d_]|°)(?:[^\W\d_]|[°/. ])*[23]?)")
_POINT, _COMMA = _notation(".", ","), _notation(",", ".")


def read_numbers(cells: dict[str, str], separator: str) -> dict[str, float]:
    """The value of each cell that is a number, all in one notation. `cells` tells where each text stands."""
    point, comma = _read_all(cells, _POINT), _read_all(cells, _COMMA)
    if len(point) != len(comma):
        return max(point, comma, key=len)
    # 1.234 and 1,234 are fractions where that is the file's usual decimal mark. A workbook's text has none.
    mark = {";": ",", "": None}.get(separator, ".")
    for cell, where in cells.items():
        if cell in point and cell in comma and point[cell] != comma[cell] and not (mark and mark in cell):
            low, high = sorted((point[cell], comma[cell]))
            remedy = f"with {mark!r} as the decimal mark and no thousands separator" if mark else "as numbers"
            raise InputError(f"{where}: {cell!r} could be {low:g} or {high:g}. Save the targets {remedy}.")
    return comma if mark == "," else point


def split_unit(cell: str) -> tuple[str, str]:
    """`20 Years` is `20` and `year`. A cell that is not a number with a unit is itself, and a blank."""
    match = _WITH_UNIT.fullmatch(cell)
    if not match or all(_read(match[1], notation) is None for notation in (_POINT, _COMMA)):
        return cell, ""
    unit = match[2].lower().rstrip(". ")
    return match[1], unit.removesuffix("s") if len(unit) > 2 else unit


def _read_all(cells: Collection[str], notation: re.Pattern[str]) -> dict[str, float]:
    return {cell: value for cell in cells if (value := _read(cell, notation)) is not None}


def _read(cell: str, notation: re.Pattern[str]) -> float | None:
    match = notation.fullmatch(cell.translate(_PLAIN).strip())
    if not match or not (match[2] or match[3]):
        return None
    sign, whole, fraction, exponent = match.groups("")
    value = float(f"{sign}{''.join(filter(str.isdigit, whole))}.{fraction}{exponent}")
    return value + 0.0 if math.isfinite(value) else None  # Adding zero turns −0 into 0.
