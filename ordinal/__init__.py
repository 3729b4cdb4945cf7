"""Imbalanced and ordinal regression for PyTorch, on features of any kind."""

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
