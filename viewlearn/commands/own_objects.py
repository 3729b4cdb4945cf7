"""What only Python can pass to a verb, and config.yaml cannot hold: a module as the encoder, and loggers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from torch import nn

from viewlearn.errors import InputError
from viewlearn.models.custom import CUSTOM
from viewlearn.models.saving import load
from viewlearn.runs import Result

if TYPE_CHECKING:
    from pytorch_lightning.loggers import Logger


@dataclass(frozen=True)
class OwnObjects:
    module: nn.Module | None
    loggers: list["Logger"]

    @classmethod
    def of(cls, encoder: Any, logger: Any) -> Self:
        loggers = list(logger) if isinstance(logger, list | tuple) else [logger] if logger else []
        # `lightning` and `pytorch_lightning` each have a class of that name, and either one's loggers work.
        if strangers := [one for one in loggers if not hasattr(one, "log_metrics")]:
            raise InputError(f"logger is {strangers[0]!r}: give a Lightning logger, or a list of them")
        return cls(encoder if isinstance(encoder, nn.Module) else None, loggers)

    def setting_for(self, encoder: Any) -> Any:
        """What config.yaml says of the encoder."""
        return encoder if self.module is None else CUSTOM

    def require_one_process(self, needs_processes: bool) -> None:
        if needs_processes and (self.module is not None or self.loggers):
            raise InputError("`devices` starts new processes, which lack your module or logger: use torchrun")

    def completed(self, result: Result) -> Result:
        """With its model, which could not be loaded later without the module."""
        if self.module is not None:
            result.model = load(result.path, self.module)
        return result
