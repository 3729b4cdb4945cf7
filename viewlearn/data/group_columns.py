"""Which of a table's columns holds the groups, and which only looks as if it might."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from viewlearn.data.columns import BOOKKEEPING, quoted
from viewlearn.data.groups import group_key
from viewlearn.data.tables import Column, Table
from viewlearn.errors import InputError

# What is photographed several times, from the widest unit to the narrowest
INDIVIDUALS = "patient|pat|pt|subject|subj|sub|participant|person|individual|donor|animal|volunteer"
UNITS = (
    "case|study|exam|examination|accession|encounter|admission|series|scan|session|visit|video|clip|sequence|seq|"
    "recording|slide|specimen|sample|lesion|eye|plant|tree|plot|cow|mouse|fish|scene|track|identity|user|family"
)
_IDENTIFIER = "id|ids|uid|uuid|guid|identifier|no|nr|num|number|#|code|key|name|idx|index"
_DISGUISE = "anon|anonymous|anonymi[sz]ed|pseudo|hashed|unique|new|original|study|de ?identified"
_CERTAIN = re.compile(
    rf"(({_DISGUISE}) ?)?((patient|subject|participant|person|individual|donor|group|mrn|medical ?record)"
    rf"( ?({_IDENTIFIER}))?|({INDIVIDUALS}|case) ?({_IDENTIFIER}))"
)
_LIKELY = re.compile(rf"(.* )?(({INDIVIDUALS}|{UNITS})( ?({_IDENTIFIER}))?|p ?id|id|uid|uuid|guid|identifier)")
# What describes an image, or is shared by too many to be held out whole
_ATTRIBUTE = re.compile(
    r"\b(age|\w*age|sex|gender|race|ethnicity|site|center|centre|hospital|clinic|country|city|region|source|dataset|"
    r"class|category|label|target|grade|score|level|type|species|breed|diagnosis|finding|color|colour|count|price|"
    r"scanner|device|camera|machine|model|vendor|annotator|rater|reader|grader|fold|view|side|quality|"
    r"width|height|w|h|x|y|z|[xy] ?(min|max|[012])|size|bytes|rows|cols|columns|length|depth|area|weight|bmi|angle|"
    r"year|month|week|day|hour|date|time|timestamp|frame|slice|iso|exposure|temperature|dose|note|comment|caption)s?\b"
)
DATE = re.compile(r"(?<!\d)((19|20)\d\d([-_./]?[01]\d)([-_./]?[0-3]\d)?|\d\d?[-./]\d\d?[-./](19|20)?\d\d)(?!\d)")
_CODE = re.compile(r"[^\W\d][\w.-]*\d\w*|\d{5,}|0\d+|[0-9a-f-]{8,}|\d+(\.\d+){3,}")
_FEW = 5  # Fewer groups than this are more likely the arms of a study


def group_column(table: Table, free: Sequence[Column]) -> Column | None:
    """The column whose header leaves no doubt. Of several, the one that holds the others: patients hold cases."""
    candidates = [column for column in free if _CERTAIN.fullmatch(_words(column)) and _counts(column)]
    candidates = [column for column in candidates if column.key != "group"] or candidates
    # `patient` with two values is a yes or a no, and is asked about.
    candidates = [column for column in candidates if not _is_arm(column)]
    widest = [column for column in candidates if all(_holds(column, other) for other in candidates)]
    if candidates and not widest:
        raise InputError(
            f"{table.path}: any of the columns {quoted(candidates)} could be the group. Choose with --group."
        )
    return widest[0] if widest else None


def is_identifier(column: Column) -> bool:
    """Whether the header names something that is counted, and so is no target."""
    return bool(re.search(rf"\b({_IDENTIFIER})$", _words(column)) and _LIKELY.fullmatch(_words(column))) and (
        not is_attribute(column)
    )


def is_attribute(column: Column) -> bool:
    return bool(_ATTRIBUTE.search(_words(column).replace("image", "")))


def doubt_about_columns(table: Table, free: Sequence[Column]) -> str | None:
    """A question for the user, if a column that was not taken for the group may be one."""
    if not (suspects := [column for column in free if _may_be_group(column)]):
        return None
    value, count = Counter(filter(group_key, suspects[0].cells)).most_common(1)[0]
    return (
        f"{table.path}: {quoted(suspects)} may tell which images belong together, as those of one patient do "
        f"({value!r} has {count:,} rows). To keep them on one side of every split, pass --group {suspects[0].name!r}; "
        "if they are unrelated, pass --group none."
    )


def doubt_about_blanks(table: Table, column: Column) -> str | None:
    """Merged cells that were saved as CSV name each group in its first row only."""
    counts, blank = _counts(column), [not cell for cell in column.cells]
    gaps = sum(is_blank for is_blank, _ in groupby(blank))
    if blank[0] or gaps < 3 or 5 * gaps < len(counts) or max(counts.values(), default=0) != 1:
        return None
    return (
        f"{table.path} row {table.row_numbers[blank.index(True)]}: {column.name!r} is blank, and no value of it is "
        "repeated, as when cells were merged. Name the group in every row, or pass --group none."
    )


def mostly_repeated(counts: Counter[str], share: float = 0.5) -> bool:
    return sum(count for count in counts.values() if count > 1) >= max(2, share * counts.total())


def _may_be_group(column: Column) -> bool:
    words, counts = _words(column), _counts(column)
    if not mostly_repeated(counts, 0):
        return False
    if _CERTAIN.fullmatch(words):
        return len(counts) > 1
    if is_attribute(column):
        return False
    if _LIKELY.fullmatch(words):
        # Visits 1, 2, 3 and left and right eyes recur in every patient.
        return len(counts) >= _FEW or (len(counts) > 1 and is_identifier(column) and len(max(counts, key=len)) > 2)
    if BOOKKEEPING.fullmatch(column.key) or len(counts) < 2 * _FEW or not mostly_repeated(counts):
        return False
    return _looks_like_identifiers(column, counts)


def _looks_like_identifiers(column: Column, counts: Counter[str]) -> bool:
    """Under a header that says nothing: codes, or values whose rows come in blocks or in equal numbers."""
    values = set(filter(group_key, column.cells))
    if any(re.fullmatch(r"[+-]?\d*[.,]\d*[1-9]\d*|-\d+", value) for value in values):
        return False
    if all(map(DATE.search, values)):
        return False
    if all(_CODE.fullmatch(value.lower()) for value in values):
        return True
    in_blocks = sum(1 for value, _ in groupby(column.cells) if value) <= 1.2 * len(counts)
    return len(counts) >= 3 * _FEW and (in_blocks or len(set(counts.values())) == 1)


def _is_arm(column: Column) -> bool:
    counts = _counts(column)
    return column.key in ("group", "patient", "subject", "person") and len(counts) < _FEW and counts.total() >= 20


def _holds(outer: Column, inner: Column) -> bool:
    pairs = {(one, other) for one, other in zip(outer.cells, inner.cells, strict=True) if other}
    return len(pairs) == len({other for _, other in pairs}) and all(one for one, _ in pairs)


def _counts(column: Column) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cell, count in Counter(column.cells).items():
        if key := group_key(cell):
            counts[key] += count
    return counts


def _words(column: Column) -> str:
    """`StudyInstanceUID` is `study instance uid`, and `Patient's #` is `patient #`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"['’]s\b", "", column.name))
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))
