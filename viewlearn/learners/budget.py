"""The time that is left, and a record of each choice that the clock has made."""

import json
import time
from collections.abc import Callable

from viewlearn import hardware
from viewlearn.console import say
from viewlearn.files import write_text
from viewlearn.runs import Run

COMPLETE = "complete"  # In a plan, marks that it has every revision
DATA = "data"  # In a plan, the fingerprint of the data that it was made for


class Budget:
    """Every choice that depends on time goes through `decide` or `revise`, and into the run's config.yaml.

    A resumed or rerun `fit` takes its choices from that plan, and asks the clock only where the plan ends.

    Attributes:
        reserved: the seconds kept back for scoring, saving and the report.
    """

    def __init__(self, run: Run, seconds: float, plan: dict[str, int] | None, began: float) -> None:
        self.run, self.seconds, self.plan, self.began = run, seconds, dict(plan or {}), began
        self.reserved = 0.0
        self._clock = run.path / "checkpoints" / "seconds.txt"
        self._times = self._clock.with_name("learners.json")
        # Going through the plan again after a stop costs nothing: the clock goes on from where it stood.
        self._spent_before = float(self._clock.read_text()) if self._clock.exists() else None
        assert run.dataset is not None
        if self.plan.get(DATA, fingerprint := int(run.dataset.fingerprint[:12], 16)) != fingerprint:
            say("The data has changed since this plan was made, so the time is planned anew.")
            self.plan = {}
        self._replays = COMPLETE in self.plan
        self.record({DATA: fingerprint})

    @property
    def spent(self) -> float:
        return time.monotonic() - self.began if self._spent_before is None else self._spent_before

    @property
    def left(self) -> float:
        return self.seconds - self.reserved - self.spent

    def decide(self, name: str, choose: Callable[[], float]) -> int:
        """A count, such as of images or steps."""
        if name not in self.plan:
            self._replays = False  # The plan did not foresee this, so the clock must watch it.
            self.record({name: self._ask(choose)})
        return self.plan[name]

    def revise(self, name: str, planned: int, choose: Callable[[], float]) -> int:
        """A count that may have to change. It is recorded only if it does."""
        if name not in self.plan and not self._replays:
            chosen = self._ask(choose)
            self.record({name: chosen} if chosen != planned else {})
        return self.plan.get(name, planned)

    def is_before(self, name: str, deadline: float) -> bool:
        """Whether there is still time for a part of the plan."""
        return bool(self.revise(name, 1, lambda: self.spent < deadline))

    def seconds_of(self, learner: str, began: float) -> float:
        """What a learner took. One that is replayed after a stop keeps the time of its first run."""
        seconds = json.loads(self._times.read_text()) if self._times.exists() else {}
        if learner not in seconds:
            seconds[learner] = self.spent - began
            if self.run.writes:
                write_text(self._times, json.dumps(seconds))
        return seconds[learner]

    def complete(self) -> None:
        self.record({COMPLETE: 1})

    def _ask(self, choose: Callable[[], float]) -> int:
        if self._spent_before is not None:
            self.began, self._spent_before = time.monotonic() - self._spent_before, None
        return hardware.from_first_process(max(int(choose()), 0))

    def record(self, choices: dict[str, int]) -> None:
        self.plan |= choices
        if self.run.writes:
            write_text(self._clock, f"{self.spent:.1f}")
            if choices:
                self.run.record(plan=self.plan)
