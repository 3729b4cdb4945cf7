"""Runs stages in the sub-folders of a larger run, skipping the finished ones and resuming a stopped one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from viewlearn.commands.finetune import finetune
from viewlearn.commands.pretrain import pretrain
from viewlearn.commands.probe import probe
from viewlearn.commands.views import learn_views
from viewlearn.console import say
from viewlearn.runs import Result, is_finished
from viewlearn.settings import FinetuneSettings, PretrainSettings, ProbeSettings, Settings, ViewsSettings


@dataclass(frozen=True)
class Chain:
    """Each stage gets those of `settings` that it knows, and then its own options."""

    folder: Path
    settings: Settings

    def views(self, name: str = "views", /, **options: Any) -> Result:
        return self._run(learn_views, ViewsSettings, name, options)

    def pretrain(self, name: str = "pretrain", /, **options: Any) -> Result:
        return self._run(pretrain, PretrainSettings, name, options)

    def probe(self, name: str = "probe", /, **options: Any) -> Result:
        return self._run(probe, ProbeSettings, name, options)

    def finetune(self, name: str = "finetune", /, **options: Any) -> Result:
        return self._run(finetune, FinetuneSettings, name, options)

    def _run(self, stage: Any, kind: type[Settings], name: str, options: dict[str, Any]) -> Result:
        out = self.folder / name
        if is_finished(out):
            return Result.of(out)
        say(f"→ {out}")
        if (config := out / "config.yaml").exists():
            return stage(config=config, out=out)
        return stage(**self.settings.shared_with(kind) | options, out=out)
