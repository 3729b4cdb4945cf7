"""`viewlearn resume`: a verb that finds its own unfinished run goes on with it, so this only looks up which."""

from pathlib import Path
from typing import Any

import viewlearn
from viewlearn import hardware
from viewlearn.console import say
from viewlearn.errors import InputError
from viewlearn.moving import follow_move
from viewlearn.runs import Result, is_finished
from viewlearn.settings import ResumeSettings, read_recipe

RESUMABLE = ("views", "pretrain", "probe", "finetune", "evaluate", "fit", "study")


def resume(run: str | Path | None = None, *, encoder: Any = None, logger: Any = None, **options: Any) -> Result:
    """Finish a run that was stopped. On a CPU, the result is that of an unbroken run.

    A run that began with a module of your own as its `encoder` needs it again.
    """
    path = ResumeSettings.resolve(run=run, **options).run
    if is_finished(path):
        say(f"{path} is already finished.")
        return Result.of(path)
    config = path / "config.yaml"
    if not config.exists():
        raise InputError(f"{path} has no config.yaml, so no run began there: give its command again")
    if (verb := read_recipe(config).get("verb")) not in RESUMABLE:
        raise InputError(f"{config} names the verb {verb!r}, which is not one of {', '.join(RESUMABLE)}")
    if hardware.rank() == 0:
        follow_move(path)
    hardware.from_first_process(None)  # The others wait for that.
    own = {name: given for name, given in (("encoder", encoder), ("logger", logger)) if given is not None}
    return viewlearn.function_of(verb)(config=config, out=path, **own)
