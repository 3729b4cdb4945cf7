"""The `viewlearn` command: parse, call, print."""

import argparse
import gc
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

import viewlearn
from viewlearn import settings
from viewlearn.errors import InputError, TrainingError

VERBS: tuple[type[settings.Settings], ...] = (
    settings.DemoSettings,
    settings.FitSettings,
    settings.CheckSettings,
    settings.ViewsSettings,
    settings.PretrainSettings,
    settings.ProbeSettings,
    settings.FinetuneSettings,
    settings.PredictSettings,
    settings.EvaluateSettings,
    settings.EmbedSettings,
    settings.ExportSettings,
    settings.ResumeSettings,
    settings.StudySettings,
)
REPEATED = ("target", "levels", "period")  # Once for each target


def command() -> NoReturn:
    """The program. Collecting garbage among torch's many objects would slow its start and its exit."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Status 0 is success, 1 a failed run or unreadable images, 2 bad input, and 130 Ctrl-C."""
    try:
        options = vars(_parser().parse_args(arguments))
        verb = options.pop("verb")
        result = viewlearn.function_of(verb)(**options)
    except InputError as error:
        return _fail(str(error), 2)
    except (TrainingError, OSError) as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("interrupted; `viewlearn resume RUN` goes on with a run", 130)
    from viewlearn.summary import print_summary

    print_summary(verb, result)
    return _fail("\n".join(problems), 1) if (problems := result.metrics.get("problems")) else 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="viewlearn", description="Ordered, lopsided labels from many unlabeled images.")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb in VERBS:
        command = verbs.add_parser(verb.verb, help=verb.__doc__, description=verb.__doc__, allow_abbrev=False)
        for name in verb.positional:
            command.add_argument(name, nargs="?", metavar=name.upper(), help=_help(verb, name))
        command.add_argument("--config", metavar="FILE", help="A YAML file of these settings. Flags win over it.")
        for name, field in verb.model_fields.items():
            if name not in verb.positional:
                command.add_argument(
                    "--" + name.replace("_", "-"), help=_help(verb, name), **_form(name, field.annotation)
                )
    return parser


def _form(name: str, annotation: Any) -> dict[str, Any]:
    """Values stay text here: the settings convert and check them, as they do for YAML and Python."""
    if bool in (annotation, *get_args(annotation)):
        return {"action": argparse.BooleanOptionalAction}
    return {"metavar": "X", "action": "append" if name in REPEATED else "store"}


def _help(verb: type[settings.Settings], name: str) -> str:
    field, choices = verb.model_fields[name], verb.choices(name)
    text = f"{field.description} One of: {', '.join(choices)}." if choices else str(field.description)
    if not field.is_required() and field.default not in (None, ()):
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        text += f" Default: {default}."
    return text.replace("%", "%%")


def _fail(message: str, status: int) -> int:
    print(f"viewlearn: {message}", file=sys.stderr)
    return status
