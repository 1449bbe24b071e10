"""What each source of alarms says of a batch of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from brinell.core.outcomes import UNSURE
from brinell.core.records import Bools, Ints, Rows
from brinell.models.detection.group_detector import GroupVerdicts
from brinell.models.expected.expected_values import Expectation
from brinell.models.expected.tracking import DRIFT_RELEASE

FIXED_LIMITS, KNOWN_FAULT, RHYTHM = "fixed_limits", "known_fault", "rhythm"
CORROBORATING = (KNOWN_FAULT, RHYTHM)
"""These usually see a trouble that another source has shown, so they do not escalate it."""


class Detected(NamedTuple):
    groups: list[GroupVerdicts]
    """Those that judge health, and then the operating condition's if that is another."""
    contexts: Ints
    expectation: Expectation | None


@dataclass(frozen=True, slots=True)
class AlarmSources:
    """What each source of alarms said of a batch, by its name. The names are stored."""

    alarms: dict[str, Bools]
    groups: list[GroupVerdicts]
    expectation: Expectation | None
    troubled: Bools
    """[window, judged series]: those that an alarm is about."""

    def lingers(self, span: slice) -> Bools:
        """Whether a channel has drifted so far that a lull in the alarm is no recovery."""
        if not self.expectation:
            return np.zeros(len(self.troubled[span]), bool)
        return np.asarray((self.expectation.scores[span] > DRIFT_RELEASE).any(axis=1))

    def as_judged(self, rows: Rows) -> Rows:
        return self.expectation.compensated if self.expectation else rows

    def take(self, span: slice) -> "AlarmSources":
        alarms = {name: alarm[span] for name, alarm in self.alarms.items()}
        parts: list[Any] = [each[span] for each in self.expectation or ()]
        expectation = Expectation(*parts) if parts else None
        groups = [each.take(span) for each in self.groups]
        return AlarmSources(alarms, groups, expectation, self.troubled[span])

    def in_alarm(self, row: int) -> list[str]:
        return [name for name, alarm in self.alarms.items() if alarm[row]]


def detect(
    judges: Sequence[Callable[[Rows, Bools], GroupVerdicts]], rows: Rows, found: Expectation | None
) -> Detected:
    """Health is judged with the contexts taken out, and the operating condition, last, as it is."""
    running = rows.running
    if not found:
        groups = [judge(rows, running) for judge in judges]
        return Detected(groups, running.astype(np.int32) + UNSURE, None)
    groups = [judge(found.compensated, found.recipes != UNSURE) for judge in judges[:-1]]
    return Detected([*groups, judges[-1](rows, running)], found.recipes, found)


def join_detected(first: Detected, second: Detected) -> Detected:
    groups = [GroupVerdicts.join([*pair]) for pair in zip(first.groups, second.groups, strict=True)]
    contexts = np.concatenate([first.contexts, second.contexts])
    if not (first.expectation and second.expectation):
        return Detected(groups, contexts, None)
    return Detected(groups, contexts, first.expectation.then(second.expectation))
