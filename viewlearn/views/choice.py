"""InfoMin's rule for augmentation: the view that shares the least with the image, among those that keep its label.

Flips ruin a steering angle, color jitter ruins ripeness, and crops ruin a position. So each change is made stronger
while a judge still reads the label through it, and the changes that pass are then judged together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from viewlearn.views.augment import Augment

Changes = dict[str, Any]  # Fields of `Augment`
Rung = tuple[str, Any]  # One of them

# What one change may cost. The first catches the ruin of a weak signal, and the second the blurring of a precise one.
MOST_AGREEMENT_LOST, MOST_ERROR_ADDED = 0.4, 0.35
MOST_HARM_TOGETHER = 1.5  # Several changes may cost so many times as much.
CHANCE = 1.5  # So many standard errors of a fall in agreement are put down to chance.
MOST_LOST_TO_TIGHT_CROPS = 0.3  # By chance or not: where they are refused, milder crops remain.
SOFTENED = 2  # Of changes that lose the label together, so many of the most harmful are each tried milder.


@dataclass(frozen=True)
class Ladder:
    """Ever stronger changes, of which one is used. A ladder that stands in for a change is tried only without it."""

    rungs: tuple[Rung, ...]
    stands_in_for: str | None = None

    @property
    def change(self) -> str:
        return self.rungs[-1][0]

    def up_to(self, value: Any) -> Self:
        """Ending in this value of its change, or else going on to it."""
        top = self.change, value
        return replace(self, rungs=(*takewhile(lambda rung: rung != top, self.rungs), top))


# A judge is less precise than a trained network, and would miss the harm of milder changes. Crops also move an image,
# and a pure shift shows the loss of a position best, so it comes first.
LADDERS = {
    ladder.change: ladder
    for ladder in (
        Ladder((("flip", True),)),
        Ladder((("shift", 0.1), ("crop_area", 0.7), ("crop_area", 0.4))),
        Ladder((("jitter", 0.5),)),
        Ladder((("gray", 0.5),)),
        Ladder((("blur", 0.5),), stands_in_for="jitter"),
    )
}
TUNING_CROP_AREA = 0.7


@dataclass(frozen=True)
class Trial:
    """A view, the nats that it shares with the image, and what it keeps of the target that suffers most.

    `agreement` and `plain_agreement` are the judge's correlation with so many held-out `labels`, with the changes
    and without.
    """

    changes: Changes
    information: float
    agreement: float
    plain_agreement: float
    labels: int

    @property
    def error_added(self) -> float:
        """The growth of the variance that is left unexplained."""
        return (1 - max(self.agreement, 0) ** 2) / max(1 - self.plain_agreement**2, 1e-6) - 1

    @property
    def harm(self) -> float:
        """As a share of what one change may cost."""
        lost = 1 - (self.agreement + CHANCE / self.labels**0.5) / self.plain_agreement
        return max(lost / MOST_AGREEMENT_LOST, self.error_added / MOST_ERROR_ADDED)

    @property
    def keeps_label(self) -> bool:
        if len(self.changes) > 1:
            return self.harm <= MOST_HARM_TOGETHER
        tight = self.changes.get("crop_area", 1) < TUNING_CROP_AREA
        return self.harm <= 1 and not (tight and 1 - self.agreement / self.plain_agreement > MOST_LOST_TO_TIGHT_CROPS)


@dataclass(frozen=True)
class ViewChoice:
    """Without trials, for lack of time or of any skill to judge by, images are only cropped a little."""

    trials: tuple[Trial, ...] = ()
    changes: Changes = field(default_factory=lambda: {"crop_area": 0.9})

    @classmethod
    def of(cls, judge: Callable[[Changes], Trial], ladders: Sequence[Ladder]) -> Self:
        trials: dict[frozenset, Trial] = {}

        def tried(changes: Changes) -> Trial:
            if (key := frozenset(changes.items())) not in trials:
                trials[key] = judge(changes)
            return trials[key]

        kept = _climbed(tried, ladders)
        changes = _together(tried, kept) if kept else {}
        return cls(tuple(trials.values()), changes)

    @property
    def second_view(self) -> Augment:
        """For learning what two views share. If nothing else may change, it is blurred."""
        return Augment((0, 0), **self.changes or {"blur": 1.0})

    @property
    def for_tuning(self) -> Augment:
        """Milder, since a network that is tuned on changed images must predict on plain ones."""
        view = Augment((0, 0), **self.changes)
        area = max(view.crop_area, TUNING_CROP_AREA)
        return replace(view, crop_area=area, shift=view.shift / 2, jitter=view.jitter / 2, gray=0.0, blur=0.0)


def _climbed(tried: Callable[[Changes], Trial], ladders: Sequence[Ladder]) -> dict[Rung, Rung | None]:
    """Each rung that keeps the label by itself, and the one below it."""
    kept: dict[Rung, Rung | None] = {}
    for ladder in ladders:
        if all(change != ladder.stands_in_for for change, _ in kept):
            passed = list(takewhile(lambda rung: tried(dict([rung])).keeps_label, ladder.rungs))
            kept |= dict(zip(passed, [None, *passed], strict=False))
    return kept


def _together(tried: Callable[[Changes], Trial], kept: dict[Rung, Rung | None]) -> Changes:
    """The highest rungs, lowered until they keep the label together. A lone one always does."""

    def lowered(rungs: Sequence[Rung], harmful: Rung) -> Changes:
        return dict(filter(None, (kept[rung] if rung == harmful else rung for rung in rungs)))

    candidates = [tried(dict(rung for rung in kept if rung not in kept.values()))]
    while not any(trial.keeps_label for trial in candidates):
        rungs = list(min(candidates, key=lambda trial: trial.harm).changes.items())
        worst = sorted(rungs, key=lambda rung: tried(dict([rung])).harm)[-SOFTENED:]
        candidates = [tried(lowered(rungs, rung)) for rung in worst]
    return min((trial for trial in candidates if trial.keeps_label), key=lambda trial: trial.information).changes
