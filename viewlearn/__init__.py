"""Ordered, lopsided labels from many unlabeled images. Each verb of the command is a function here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from viewlearn.errors import InputError, TrainingError

if TYPE_CHECKING:
    from viewlearn.commands.audit import audit
    from viewlearn.commands.check import check
    from viewlearn.commands.compare import compare
    from viewlearn.commands.demo import demo, demo_data
    from viewlearn.commands.embed import embed
    from viewlearn.commands.evaluate import evaluate
    from viewlearn.commands.explain import explain
    from viewlearn.commands.export import export
    from viewlearn.commands.finetune import finetune
    from viewlearn.commands.fit import fit
    from viewlearn.commands.predict import predict
    from viewlearn.commands.pretrain import pretrain
    from viewlearn.commands.probe import probe
    from viewlearn.commands.resume import resume
    from viewlearn.commands.suggest import suggest
    from viewlearn.commands.views import learn_views
    from viewlearn.models.saving import load
    from viewlearn.regressor import Regressor
    from viewlearn.studies.study import study

__version__ = "0.5.0"

# An idle thread of torch's OpenMP spins 300,000 times before it sleeps. When another program takes a core, that keeps
# the thread that it waits for from running. OpenMP reads this once, when torch loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# NumPy's and SciPy's OpenBLAS would likewise spin for 2²⁸ cycles after each call, on the cores that torch needs next.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

__all__ = [
    "InputError",
    "Regressor",
    "TrainingError",
    "audit",
    "check",
    "compare",
    "demo",
    "demo_data",
    "embed",
    "evaluate",
    "explain",
    "export",
    "finetune",
    "fit",
    "learn_views",
    "load",
    "predict",
    "pretrain",
    "probe",
    "resume",
    "study",
    "suggest",
]

_HOMES = {
    "Regressor": "regressor",
    "demo_data": "commands.demo",
    "learn_views": "commands.views",
    "load": "models.saving",
    "study": "studies.study",
}


def __getattr__(name: str) -> Any:
    """Import a verb when it is first used, so that `--help` needs no torch and `predict` no Lightning."""
    if name not in __all__:
        raise AttributeError(f"module 'viewlearn' has no attribute {name!r}")
    return getattr(import_module(f"viewlearn.{_HOMES.get(name, f'commands.{name}')}"), name)


def function_of(verb: str) -> Any:
    return __getattr__("learn_views" if verb == "views" else verb)


def __dir__() -> list[str]:
    return __all__
