"""Writing files so that a kill or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from viewlearn.errors import InputError

DRAFT = ".draft-"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a hidden draft to write, which then takes the place of `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{os.getpid()}-{path.name}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def free_file(path: Path, overwrite: bool) -> Path:
    """`path`, once it is clear that writing it loses nothing."""
    if path.is_dir():
        raise InputError(f"--out {path} is a folder: name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another --out, or pass --overwrite")
    return path


def free_folder(path: Path, overwrite: bool) -> None:
    """Raises unless writing into `path` loses nothing. A run keeps its report and metrics in any case."""
    if path.is_file() or (path / "config.yaml").exists():
        raise InputError(f"--out {path} is a file or a run: name a new folder")
    if any(path.glob("[!.]*")) and not overwrite:
        raise InputError(f"{path} exists and is not empty: choose another --out, or pass --overwrite")
