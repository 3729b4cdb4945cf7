"""The cache folder: where it is, how processes share it, and how it is kept to its size."""

import math
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs
from filelock import FileLock

from viewlearn.errors import InputError

DEFAULT_GB = 20
# The sub-folders whose entries may be removed, and for how many hours after its last use an entry is safe.
# A run that was started on data in memory needs its table to resume.
_SAFE_HOURS = {"images": 0, "features": 1, "memory": 30 * 24, "memory/images": 30 * 24}
# Entries are named by digests. Anything else is the user's, who may have named a folder that holds other things.
_ENTRY = re.compile(r"[0-9a-f]{12}")


def cache_folder() -> Path:
    """`VIEWLEARN_CACHE`, or else the platform's cache folder for this user."""
    return Path(os.environ.get("VIEWLEARN_CACHE") or platformdirs.user_cache_dir("viewlearn")).expanduser()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes a folder of the cache, and keeps other processes out of it."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir(exist_ok=True)
            yield
    except OSError as error:
        raise InputError(
            f"Cannot use the cache in {folder}: {error.strerror or error}. Set VIEWLEARN_CACHE to another folder."
        ) from error


def map_bytes(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only array, which may be larger than memory. Its file stays in the cache for as long as it lives."""
    with path.open("rb") as file:
        _lock(file, shared=True)  # The map inherits the lock.
        return np.memmap(file, np.uint8, "r", shape=shape)


def mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def trim_cache(room: int = 0) -> None:
    """Removes the entries that were used least recently, until the rest and `room` more bytes fit the limit."""
    entries = []
    for kind, hours in _SAFE_HOURS.items():
        for entry in (cache_folder() / kind).glob("*"):
            if _ENTRY.search(entry.name) and entry.suffix != ".lock":
                with suppress(OSError):  # Another process may be trimming too.
                    entries.append((*_use_and_size(entry), hours, entry))
    if (excess := room + sum(size for _, size, _, _ in entries) - _limit()) <= 0:
        return
    listed = _listed_images()
    entries = [(max(used, listed.get(entry.name, 0)), size, hours, entry) for used, size, hours, entry in entries]
    for used, size, hours, entry in sorted(entries):
        if excess > 0 and time.time() - used >= 3600 * hours and _remove(entry):
            excess -= size


def _limit() -> float:
    given = os.environ.get("VIEWLEARN_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if not math.isnan(limit := float(given)) and limit >= 0:
            return limit * 1e9
    raise InputError(f"VIEWLEARN_CACHE_GB is {given!r}. It is a number of gigabytes, such as {DEFAULT_GB}.")


def _use_and_size(entry: Path) -> tuple[float, int]:
    status = entry.stat()
    if stat.S_ISDIR(status.st_mode):  # Listing it counts as access, so its access time tells nothing.
        return status.st_mtime, sum(path.stat().st_size for path in entry.rglob("*") if path.is_file())
    # Tables are read by `_listed_images`, and marked when they are used.
    return status.st_mtime if entry.suffix == ".csv" else max(status.st_mtime, status.st_atime), status.st_size


def _listed_images() -> dict[str, float]:
    """When a table of data in memory that names each image was last used. Tables share their images."""
    uses: dict[str, float] = {}
    for table in (cache_folder() / "memory").glob("*.csv"):
        with suppress(OSError):
            used = table.stat().st_mtime
            for name in re.findall(r"images/(\w+\.\w+)", table.read_text("utf-8", "replace")):
                uses[name] = max(used, uses.get(name, 0))
    return uses


def _remove(entry: Path) -> bool:
    """False if a process is building it or has it mapped."""
    try:
        if not entry.is_dir():
            entry.unlink()
            return True
        with FileLock(entry.with_suffix(".lock"), timeout=0), ExitStack() as held:
            for path in entry.glob("*/*.bin") if sys.platform != "win32" else ():
                _lock(held.enter_context(path.open("rb")), shared=False)
            # Windows refuses this while a file inside is mapped. Elsewhere it ensures that none is seen half gone.
            shutil.rmtree(entry.rename(entry.with_suffix(".removed")))
    except OSError:  # The lock's Timeout is one.
        return False
    return True


def _lock(file: BinaryIO, *, shared: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError) if shared else ExitStack():  # Some network file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)
