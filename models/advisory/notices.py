"""The events that are not incidents: what was learned, starts and stops, and sensor faults."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from brinell.core.outcomes import Assessed, Event, EventKind, RowEvents
from brinell.core.records import Activity, Ints, SensorFault, State
from brinell.models.detection.alarms import MachineAlarms
from brinell.models.profile import Profile

FAULT_HOLD = 3
"""Windows in a row for a sensor's fault to be announced."""
MENDED_HOLD = 20
"""And for its end, so that a loose wire is one event."""


class Routine(NamedTuple):
    """Windows that have nothing to tell: plain, with no alarm, and within these."""

    newest_condition: int
    newest_recipe: int
    off: bool
    """Whether they are all off. Otherwise they are all judged."""


class Notices:
    def __init__(self, profile: Profile, detection: MachineAlarms) -> None:
        self._profile, self._detection = profile, detection
        channels = len(profile.layout.channels)
        self._warmed, self._off = False, False
        self._newest = {"condition": 0, "context": -1}
        self._announced: Ints = np.zeros(channels, np.uint8)
        self._recent: Ints = np.zeros((MENDED_HOLD - 1, channels), np.uint8)

    @property
    def routine(self) -> Routine | None:
        troubled = self._announced.tobytes().strip(b"\0") or self._recent.tobytes().strip(b"\0")
        if troubled:
            return None
        recipe = self._newest["context"] if self._detection.expected else 0
        return Routine(self._newest["condition"], recipe, self._off)

    def tell(self, assessed: Assessed) -> RowEvents:
        parts = self._warmup, self._activity, self._sensors, self._new_recipes, self._conditions
        return [told for part in parts for told in part(assessed)]

    def _event(
        self, at: Assessed, row: int, kind: str, message: str, **details: object
    ) -> tuple[int, Event]:
        time, subject = int(at.rows.time[row]), str(details.get("channel", ""))
        return row, Event(self._profile.name, time, kind, message, subject, details)

    def _warmup(self, assessed: Assessed) -> RowEvents:
        if self._warmed or assessed.warmup[-1] < 1:
            return []
        self._warmed, row = True, int(np.argmax(assessed.warmup == 1))
        found = self._detection.normal_conditions
        self._newest["condition"] = found - 1
        normal = f"conditions 0 to {found - 1} are" if found > 1 else "condition 0 is"
        _, event = self._event(
            assessed, row, EventKind.WARMUP_DONE, f"Now watching: {normal} normal"
        )
        return [(row, replace(event, evidence=self._profile.evidence(assessed.rows, row)))]

    def _activity(self, assessed: Assessed) -> RowEvents:
        if not self._profile.machine.running:
            return []
        off = assessed.rows.activity == Activity.OFF
        changes = np.flatnonzero(off != np.append(self._off, off[:-1])).tolist()
        self._off = bool(off[-1])
        words = (
            (EventKind.MACHINE_STARTED, "Started"),
            (EventKind.MACHINE_STOPPED, "Off, so not judged"),
        )
        return [self._event(assessed, row, *words[int(off[row])]) for row in changes]

    def _firsts(self, name: str, numbers: Ints) -> list[int]:
        """Numbers are given out in order, so one above all before it is new."""
        if numbers.max() <= self._newest[name]:
            return []
        newest = np.maximum.accumulate(np.append(self._newest[name], numbers))
        self._newest[name] = int(newest[-1])
        firsts: list[int] = np.flatnonzero(np.diff(newest)).tolist()
        return firsts

    def _conditions(self, assessed: Assessed) -> RowEvents:
        told = []
        for row in self._firsts("condition", assessed.verdicts.condition):
            number = int(assessed.verdicts.condition[row])
            message = f"A new way of running: condition {number}"
            told.append(
                self._event(assessed, row, EventKind.CONDITION_FOUND, message, condition=number)
            )
        return told

    def _new_recipes(self, assessed: Assessed) -> RowEvents:
        expected, told = self._detection.expected, RowEvents()
        if not expected:
            return told
        for row in self._firsts("context", assessed.context):
            if (number := int(assessed.context[row])) >= expected.recipes.known_in_warmup:
                values = expected.recipes.describe(
                    expected.history.values(assessed.rows[row : row + 1])[0]
                )
                message = f"New context {number} ({values}): learning what is normal there"
                told.append(
                    self._event(assessed, row, EventKind.CONTEXT_FOUND, message, context=number)
                )
        return told

    def _sensors(self, assessed: Assessed) -> RowEvents:
        if not any(map(np.count_nonzero, (assessed.rows.faults, self._announced, self._recent))):
            return []
        faults = np.concatenate([self._recent, assessed.rows.faults])
        self._recent, told = faults[1 - MENDED_HOLD :].copy(), []
        for index in np.flatnonzero((faults != self._announced).any(axis=0)):
            spans = np.lib.stride_tricks.sliding_window_view(faults[:, index], MENDED_HOLD)
            last = spans[:, -FAULT_HOLD:]
            decided = np.flatnonzero(last.all(axis=1) | ~spans.any(axis=1))
            states = np.append(self._announced[index], spans[decided, -1])
            self._announced[index], channel = states[-1], self._profile.layout.channels[index]
            for change in np.flatnonzero(np.diff(states > 0)):
                row, fault = int(decided[change]), SensorFault(states[change + 1]).name.lower()
                if states[change + 1]:
                    message = f"Channel {channel} is {fault.replace('_', ' ')}"
                    event = self._event(
                        assessed, row, EventKind.SENSOR_FAULT, message, channel=channel, fault=fault
                    )
                else:
                    message = f"Channel {channel} is working again"
                    event = self._event(
                        assessed, row, EventKind.SENSOR_RESTORED, message, channel=channel
                    )
                told.append(event)
        return told

    def snapshot(self) -> State:
        return {
            "warmed": self._warmed,
            "off": self._off,
            "newest": dict(self._newest),
            "announced": self._announced.copy(),
            "recent": self._recent,
        }

    def restore(self, state: State) -> None:
        self._warmed, self._off, self._newest = state["warmed"], state["off"], dict(state["newest"])
        self._announced, self._recent = state["announced"].copy(), state["recent"]
