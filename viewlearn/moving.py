"""Lets an unfinished run go on after its folder has moved, along with the data in it or beside it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from viewlearn.files import atomically, write_text

HOME = ".home"  # Holds where the run was when its config.yaml was written


def follow_move(run: Path) -> None:
    """Point each path in config.yaml that is gone to the same place as seen from the run, if something is there."""
    record, config = run / HOME, run / "config.yaml"
    home = os.fsdecode(record.read_bytes()) if record.exists() else str(run)
    if home == str(run) or not config.exists():
        return

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return [moved(item) for item in value]
        if isinstance(value, str) and Path(value).is_absolute() and not Path(value).exists():
            with suppress(ValueError):  # On another drive
                if (path := Path(os.path.normpath(run / os.path.relpath(value, home)))).exists():
                    return str(path)
        return value

    with suppress(yaml.YAMLError):  # Reading the settings will say what is wrong with it.
        if isinstance(recipe := yaml.safe_load(config.read_bytes()), dict):
            found = {name: moved(value) for name, value in recipe.items()}
            if found != recipe:
                write_text(config, yaml.safe_dump(found, sort_keys=False, allow_unicode=True))


def note_home(run: Path) -> None:
    with atomically(run / HOME) as draft:
        draft.write_bytes(os.fsencode(run))
