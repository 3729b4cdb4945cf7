"""Groups that are written in the images' paths, as in `patient7/a.png` and `7_left.png`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from viewlearn.data.files import is_image_name
from viewlearn.data.group_columns import DATE, INDIVIDUALS, UNITS, mostly_repeated
from viewlearn.data.groups import group_key
from viewlearn.errors import InputError

FORMS = "folder, prefix, number (each also with :2, :3, …) or regex:PATTERN"

_MANY = 8  # Fewer names than this are more likely classes or sources
_SAMPLE = 20_000
_NAMED = re.compile(rf"(.*[\W_])?({INDIVIDUALS}|{UNITS})[\W_]?\d+")
_SHARD = re.compile(r"(images?|imgs?|batch|part|shard|chunk|class|grade|fold|folder|dir|set|data|site|day)[\W_]?\d+")
_CODE = re.compile(r".*[^\W\d_]\d{2,}|(.*[\W_])?(\d{4,}|0\d{2,})")
_VIEW = re.compile(r"l|r|left|right|od|os|ap|pa|lat|cc|mlo|front|back|side|top|before|after|pre|post")


@dataclass(frozen=True)
class PathRule:
    """The `count`th folder up, the first `count` words of the file's name, its `count`th number, or a pattern."""

    kind: str
    count: int = 1
    pattern: str = ""

    def __str__(self) -> str:
        return self.kind + (f":{self.pattern or self.count}" if self.pattern or self.count > 1 else "")

    def read(self, file: str) -> str:
        """The group, or blank where the path has no such part."""
        return self.cut(file)[0]

    def cut(self, file: str) -> tuple[str, str]:
        """The group, and what is left of the file's name."""
        *folders, name = file.replace("\\", "/").split("/")
        stem = name.rpartition(".")[0] if is_image_name(name) else name
        if self.kind == "folder":
            return folders[-self.count] if len(folders) >= self.count else "", stem
        if self.kind == "regex":
            match = re.search(self.pattern, "/".join([*folders, name]))
            return (match[match.lastindex or 0] if match else ""), ""
        match = _in_name(self.kind, self.count).match(stem)
        return (match[1], stem[: match.start(1)] + stem[match.end(1) :]) if match else ("", stem)


_RULES = [PathRule(kind, count) for kind in ("folder", "prefix", "number") for count in (1, 2, 3)]


def path_rule(text: str) -> PathRule | None:
    """The rule that a value of `--group` spells, if any."""
    if text.startswith("regex:") and (pattern := text.removeprefix("regex:")):
        try:
            re.compile(pattern)
        except re.error as error:
            raise InputError(f"--group {text} is not a regular expression: {error}.") from error
        return PathRule("regex", pattern=pattern)
    match = re.fullmatch(r"(folder|prefix|number)(?::([1-9]\d?))?", text.lower())
    return PathRule(match[1], int(match[2] or 1)) if match else None


def groups_of_others(files: Sequence[str], groups: Sequence[str], others: Sequence[str]) -> tuple[list[str], str]:
    """The groups of images that have none given, and the part of the path that tells them, or blanks.

    That part is the one that goes with the groups of `files`, or else the one that spells their names.
    """
    known = [(file, group) for file, group in zip(files, groups, strict=True) if group]
    names = {group_key(group): group for _, group in known}
    found, used = [""] * len(others), []
    for rule in _RULES:
        parts = [group_key(rule.read(file)) for file in others]
        meanings = _meanings(rule, known) or _spelled(rule, set(parts), names)
        if meanings.keys() & {part for part, group in zip(parts, found, strict=True) if not group}:
            found = [group or meanings.get(part, "") for group, part in zip(found, parts, strict=True)]
            used.append(str(rule))
    return found, " and ".join(used)


def doubt_about_paths(own: Sequence[str], extra: Sequence[str], descriptions: Sequence[Sequence[str]]) -> str | None:
    """A question for the user, if the paths of the data's `own` files seem to name groups, with the `extra` ones.

    `descriptions` are columns, such as the labels, by which the files may be sorted instead.
    """
    files = [*own, *extra]
    rows = sorted({file: row for row, file in reversed(list(enumerate(files)))}.items())
    sample = [(file, row) for file, row in rows if row < len(own)][:_SAMPLE]
    further = [(file, row) for file, row in rows if row >= len(own)][:_SAMPLE]
    suspects = []
    for rule in _RULES:
        # A whole name that recurs is a serial number that starts anew in each folder.
        cuts = {row: cut for file, row in sample if all(cut := rule.cut(file))}
        if not cuts or 2 * len(cuts) < len(sample):
            continue
        seen = {part for part, _ in cuts.values()}
        cuts |= {row: cut for file, row in further if (cut := rule.cut(file))[0] in seen}
        parts = {row: part.lower() for row, (part, _) in cuts.items()}
        if not _looks_like_groups(rule, Counter(parts.values()), cuts):
            continue
        if not any(_names_values(parts, cells) for cells in descriptions):
            suspects.append((len(set(parts.values())), rule, parts))
    if not suspects:
        return None
    _, rule, parts = min(suspects, key=lambda suspect: suspect[0])
    common = Counter(parts.values()).most_common(1)[0][0]
    one, other, *_ = (files[row] for row, part in parts.items() if part == common)
    return (
        f"The paths may tell which images belong together, as those of one patient do: {one} and {other} share "
        f"{rule.read(one)!r}. To keep them on one side of every split, pass --group {rule}; if they are unrelated, "
        "pass --group none."
    )


@lru_cache
def _in_name(kind: str, count: int) -> re.Pattern[str]:
    if kind == "prefix":
        return re.compile(rf"[\W_]*+((?:[^\W_]++[\W_]++){{{count - 1}}}[^\W_]+)")
    return re.compile(rf"\D*+(?:\d++\D++){{{count - 1}}}(\d+)")


def _meanings(rule: PathRule, known: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The group that each value of a path's part stands for, if that part goes with the groups."""
    meanings: dict[str, str] = {}
    for file, group in known:
        part = group_key(rule.read(file))
        if not part or group_key(meanings.setdefault(part, group)) != group_key(group):
            return {}
    # A running number goes with any grouping. It must spell the group, or recur.
    spelled = all(_digits(part) == _digits(group_key(group)) for part, group in meanings.items())
    recurs = 1.2 * len(meanings) <= len(known)
    return meanings if len(meanings) > 1 and (spelled or recurs or rule.kind == "folder") else {}


def _spelled(rule: PathRule, parts: set[str], names: dict[str, str]) -> dict[str, str]:
    """The parts that are names of groups. A few short numbers prove nothing, as classes and files have them too."""
    shared = parts & names.keys()
    if rule.kind == "folder" and len(shared) >= _MANY:
        return {part: names[part] for part in shared}
    return {part: names[part] for part in shared if len(part) > (5 if part.isdigit() else 1)}


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name).lstrip("0") if re.search(r"\d", name) else name


def _looks_like_groups(rule: PathRule, counts: Counter[str], cuts: dict[int, tuple[str, str]]) -> bool:
    if len(counts) < 2 or not mostly_repeated(counts, 0.1):
        return False
    if all(DATE.search(part) or _SHARD.fullmatch(part) for part in counts):
        return False
    if all(map(_NAMED.fullmatch, counts)):
        return True
    if len(counts) < _MANY:
        return False
    coded, small = all(map(_CODE.fullmatch, counts)), counts.total() <= 50 * len(counts)
    if rule.kind == "folder":
        return small or (coded and not all(map(str.isdigit, counts)))
    # Grades and ages recur in names too, but are followed by a serial number; a group, by `left` or `1`, again and
    # again.
    rests = Counter(rest.lower() for _, rest in cuts.values())
    if rule.kind == "number":
        words = {word for rest in rests for word in re.findall(r"[a-z]+", rest) if _VIEW.fullmatch(word)}
        return len(words) > 1 and len(rests) <= 2 * _MANY
    if len(rests) < 2:
        return False
    numbered = all(re.search(r"\d", part) for part in counts)
    return coded or (2 * len(rests) <= len(cuts) and (numbered or (small and len(counts) >= 2 * _MANY)))


def _names_values(parts: dict[int, str], cells: Sequence[str]) -> bool:
    """Whether a part of the paths only repeats a column, as the folders of classes do."""
    pairs = {(part, cells[row].lower()) for row, part in parts.items() if row < len(cells) and cells[row]}
    spelled = sum(group_key(cell) in re.sub(r"(?<!\d)0+(?=\d)", "", part) for part, cell in pairs)
    values = {cell for _, cell in pairs}
    if not pairs or len(pairs) > 1.2 * len(values):
        return False
    return spelled >= 0.8 * len(pairs) or not any(re.search(r"\d", value) for value in values)
