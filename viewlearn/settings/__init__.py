"""Every option, declared once for Python, flags, YAML and `--help`. Imports no torch."""

from viewlearn.settings.base import Settings, read_recipe
from viewlearn.settings.checking import CheckSettings
from viewlearn.settings.data import DataSettings
from viewlearn.settings.inference import (
    CompareSettings,
    EmbedSettings,
    EvaluateSettings,
    ExplainSettings,
    ExportSettings,
    PredictSettings,
    ResumeSettings,
)
from viewlearn.settings.labels import AuditSettings, SuggestSettings
from viewlearn.settings.pipelines import DemoSettings, FitSettings, StudySettings
from viewlearn.settings.shared import RunSettings, TrainingSettings
from viewlearn.settings.stages import FinetuneSettings, PretrainSettings, ProbeSettings, ViewsSettings

__all__ = [
    "AuditSettings",
    "CheckSettings",
    "CompareSettings",
    "DataSettings",
    "DemoSettings",
    "EmbedSettings",
    "EvaluateSettings",
    "ExplainSettings",
    "ExportSettings",
    "FinetuneSettings",
    "FitSettings",
    "PredictSettings",
    "PretrainSettings",
    "ProbeSettings",
    "ResumeSettings",
    "RunSettings",
    "Settings",
    "StudySettings",
    "SuggestSettings",
    "TrainingSettings",
    "ViewsSettings",
    "read_recipe",
]
