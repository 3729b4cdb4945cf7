"""The `viewlearn` command: parse, call, print."""

import argparse
import codecs
import gc
import io
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

import viewlearn
from viewlearn import settings
from viewlearn.console import warnings_once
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
    settings.CompareSettings,
    settings.ExplainSettings,
    settings.AuditSettings,
    settings.SuggestSettings,
    settings.EmbedSettings,
    settings.ExportSettings,
    settings.ResumeSettings,
    settings.StudySettings,
)
REPEATED = ("target", "levels", "period", "more_labels")  # Once for each target or table
# `--help` lists those of these that a verb has first, in this order.
MAIN_OPTIONS = (
    *("target", "minutes", "unlabeled", "metric", "levels", "group", "init", "views", "head", "epochs"),
    *("count", "by", "threshold", "probabilities", "format", "preview", "small", "out"),
)
# Every verb takes them, and `study` lists them.
MOVING_MNIST_OPTIONS = ("digits", "backgrounds", "scenes", "unlabeled_scenes", "tail")
METAVARS = {
    "target": "COLUMN",
    "group": "COLUMN",
    "by": "COLUMN",
    "threshold": "GRADE",
    "more_labels": "TABLE",
    "levels": "A,B,C",
    "unlabeled": "FOLDER",
    "images": "FOLDER",
    "folder": "FOLDER",
    "out": "PATH",
    "minutes": "N",
    "epochs": "N",
    "count": "N",
}
ASCII = {"×": "x", "−": "-", "–": "-", "≥": ">=", "≤": "<=", "█": "#", "…": "...", "→": "->"}


def command() -> NoReturn:
    """The program. Collecting garbage among torch's many objects would slow its start and its exit."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Status 0 is success, 1 a failed run or unreadable images, 2 bad input, and 130 Ctrl-C."""
    _never_fail_to_encode()
    with warnings_once():
        return _run(arguments)


def _run(arguments: Sequence[str] | None) -> int:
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
    parser.add_argument("--version", action="version", version=f"viewlearn {viewlearn.__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb in VERBS:
        usage = " ".join(["viewlearn", verb.verb, *map(str.upper, verb.positional), "[options]"])
        command = verbs.add_parser(
            verb.verb, help=verb.__doc__, description=verb.__doc__, usage=usage, allow_abbrev=False, add_help=False
        )
        for name in verb.positional:
            command.add_argument(
                name, nargs="*" if name == "runs" else "?", metavar=name.upper(), help=_help(verb, name)
            )
        _add_options(command, verb)
    return parser


def _add_options(command: argparse.ArgumentParser, verb: type[settings.Settings]) -> None:
    main, more, scenes = map(command.add_argument_group, ("main options", "more options", "for moving-mnist"))
    names = [name for name in verb.model_fields if name not in verb.positional]
    for name in dict.fromkeys([*(name for name in MAIN_OPTIONS if name in names), *names]):
        group, text = main if name in MAIN_OPTIONS else more, _help(verb, name)
        if name in MOVING_MNIST_OPTIONS:
            group, text = (scenes, text) if verb.verb == "study" else (more, argparse.SUPPRESS)
        group.add_argument(verb.flag(name), dest=name, help=text, **_form(name, verb.model_fields[name].annotation))
    more.add_argument("--config", metavar="FILE", help="A YAML file of these settings. Flags win over it.")
    more.add_argument("-h", "--help", action="help", help="Show this page.")


def _form(name: str, annotation: Any) -> dict[str, Any]:
    """Values stay text here: the settings convert and check them, as they do for YAML and Python."""
    if bool in (annotation, *get_args(annotation)):
        return {"action": argparse.BooleanOptionalAction}
    return {"metavar": METAVARS.get(name, "X"), "action": "append" if name in REPEATED else "store"}


def _help(verb: type[settings.Settings], name: str) -> str:
    field, choices = verb.model_fields[name], verb.choices(name)
    text = f"{field.description} One of: {', '.join(choices)}." if choices else str(field.description)
    if not field.is_required() and field.default not in (None, ()):
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        text += f" Default: {default}."
    return text.replace("%", "%%")


def _never_fail_to_encode() -> None:
    """Redirected output has a code page on Windows. What that lacks is spelled in ASCII, or else escaped."""

    def spelled(error: Any) -> tuple[str, int]:
        text = "".join(ASCII.get(character, character) for character in error.object[error.start : error.end])
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("viewlearn", spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="viewlearn")


def _fail(message: str, status: int) -> int:
    print(f"viewlearn: {message}", file=sys.stderr)
    return status
