"""Imbalanced and ordinal regression for PyTorch, on features of any kind."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ordinal.calibration import Calibration
    from ordinal.decoding import Decoder
    from ordinal.detection import threshold_score
    from ordinal.heads.balanced_mse import BalancedMSE
    from ordinal.heads.base import Head, Stage
    from ordinal.heads.classes import Classes
    from ordinal.heads.coral import CORAL
    from ordinal.heads.corn import CORN
    from ordinal.heads.hca import HCA
    from ordinal.heads.kernel_ridge import KernelRidge
    from ordinal.heads.l1 import L1
    from ordinal.heads.mse import MSE
    from ordinal.heads.sord import SORD
    from ordinal.intervals import Intervals, TooFewToCalibrate
    from ordinal.label_errors import label_doubt
    from ordinal.metrics import compare, coverage, score
    from ordinal.objective import Objective
    from ordinal.rarity import shots
    from ordinal.regularizers.rank_n_contrast import RankNContrast
    from ordinal.regularizers.ranksim import RankSim
    from ordinal.scale import Scale
    from ordinal.stray_labels import strays

__all__ = [
    "CORAL",
    "CORN",
    "HCA",
    "L1",
    "MSE",
    "SORD",
    "BalancedMSE",
    "Calibration",
    "Classes",
    "Decoder",
    "Head",
    "Intervals",
    "KernelRidge",
    "Objective",
    "RankNContrast",
    "RankSim",
    "Scale",
    "Stage",
    "TooFewToCalibrate",
    "compare",
    "coverage",
    "label_doubt",
    "score",
    "shots",
    "strays",
    "threshold_score",
]

_HOMES = {
    "Calibration": "calibration",
    "Decoder": "decoding",
    "threshold_score": "detection",
    "BalancedMSE": "heads.balanced_mse",
    "Head": "heads.base",
    "Stage": "heads.base",
    "Classes": "heads.classes",
    "CORAL": "heads.coral",
    "CORN": "heads.corn",
    "HCA": "heads.hca",
    "KernelRidge": "heads.kernel_ridge",
    "L1": "heads.l1",
    "MSE": "heads.mse",
    "SORD": "heads.sord",
    "Intervals": "intervals",
    "TooFewToCalibrate": "intervals",
    "label_doubt": "label_errors",
    "compare": "metrics",
    "coverage": "metrics",
    "score": "metrics",
    "Objective": "objective",
    "shots": "rarity",
    "RankNContrast": "regularizers.rank_n_contrast",
    "RankSim": "regularizers.ranksim",
    "Scale": "scale",
    "strays": "stray_labels",
}

if not TYPE_CHECKING:  # A type checker would take any misspelled name for one of these.

    def __getattr__(name: str) -> Any:
        """Import a name when it is first used, so that reading labels needs no torch."""
        if name.isidentifier() and find_spec(f"ordinal.{name}"):
            return import_module(f"ordinal.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'ordinal' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"ordinal.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
