"""What a verb returns."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from viewlearn.models.model import Model


@dataclass
class Result:
    """What a verb wrote (`path`), its metrics, and the run whose model it made or used."""

    path: Path
    metrics: dict[str, Any]
    run: Path | None = None

    @cached_property
    def model(self) -> "Model":
        from viewlearn.models.saving import load  # It needs torch, and `check` does without.

        return load(self.run or self.path)

    @classmethod
    def of(cls, run: Path) -> Self:
        return cls(run, json.loads((run / "metrics.json").read_bytes()))
