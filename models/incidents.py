"""Turning a machine's verdicts into the few events that a person is told about."""

import numpy as np

from brinell.core.events import derive_id
from brinell.core.records import SECOND, SENSOR_FAULTS, Assessed, Event, Ints, Standing, State

FAULT_HOLD = 3
"""Windows in a row before a sensor's fault, or its end, is announced."""


class Narrator:
    def __init__(self, line: str, machine: str, channels: list[str]) -> None:
        self._line, self._machine, self._channels = line, machine, channels
        self._end: int | None = None
        self._opened: int | None = None
        self._condition = 0
        self._newest_condition = 0
        self._warmup = 0.0
        self._faults = np.zeros(len(channels), np.uint8)
        self._recent_faults: Ints = np.zeros((FAULT_HOLD - 1, len(channels)), np.uint8)

    def tell(self, assessed: Assessed) -> list[Event]:
        events = [
            *self._tell_warmup(assessed),
            *self._tell_sensors(assessed),
            *self._tell_conditions(assessed),
            *self._tell_incidents(assessed),
        ]
        self._end = int(assessed.rows.end[-1])
        self._condition = int(assessed.verdicts.condition[-1])
        self._warmup = float(assessed.warmup[-1])
        events.sort(key=lambda each: each[0])
        return [event for _, event in events]

    def _event(
        self, at: Assessed, row: int, kind: str, message: str, subject: str = "", **details: object
    ) -> tuple[int, Event]:
        return row, Event(self._machine, int(at.rows.time[row]), kind, message, subject, details)

    def _tell_warmup(self, assessed: Assessed) -> list[tuple[int, Event]]:
        if self._warmup == 1 or assessed.warmup[-1] < 1:
            return []
        row = int(np.argmax(assessed.warmup == 1))
        return [
            self._event(assessed, row, "warmup_done", "Normal running is learned: now watching")
        ]

    def _tell_conditions(self, assessed: Assessed) -> list[tuple[int, Event]]:
        conditions = assessed.verdicts.condition
        if conditions.max() <= self._newest_condition:
            return []
        newest = np.maximum.accumulate(np.append(self._newest_condition, conditions))
        self._newest_condition = int(newest[-1])
        return [
            self._event(
                assessed,
                row,
                "condition_found",
                f"Running in condition {conditions[row]} for the first time since warm-up",
                condition=int(conditions[row]),
            )
            for row in np.flatnonzero(np.diff(newest)).tolist()
        ]

    def _tell_incidents(self, assessed: Assessed) -> list[tuple[int, Event]]:
        alarm, events = assessed.verdicts.alarm, []
        before = np.append(self._opened is not None, alarm[:-1])
        for row in np.flatnonzero(alarm != before).tolist():
            time = int(assessed.rows.time[row])
            opened = time if self._opened is None else self._opened
            if alarm[row]:
                kind, message = "incident_opened", "Outside normal running"
            else:
                kind = "incident_resolved"
                message = f"Back to normal after {(time - opened) / SECOND:,.1f} s"
            self._opened = opened if alarm[row] else None
            events.append(
                self._event(assessed, row, kind, message, incident=self._incident(opened))
            )
        return events

    def _tell_sensors(self, assessed: Assessed) -> list[tuple[int, Event]]:
        faults = np.concatenate([self._recent_faults, assessed.rows.faults])
        self._recent_faults = faults[1 - FAULT_HOLD :].copy()
        events = []
        for index in np.flatnonzero((faults != self._faults).any(axis=0)):
            spans = np.lib.stride_tricks.sliding_window_view(faults[:, index], FAULT_HOLD)
            steady = np.flatnonzero((spans == spans[:, :1]).all(axis=1))
            states = np.append(self._faults[index], spans[steady, 0])
            self._faults[index], channel = states[-1], self._channels[index]
            for change in np.flatnonzero(states[1:] != states[:-1]):
                row, fault = int(steady[change]), SENSOR_FAULTS[states[change + 1]]
                kind = "sensor_fault" if fault else "sensor_restored"
                message = f"Channel {channel} is {fault or 'working again'}"
                details = {"channel": channel} | ({"fault": fault} if fault else {})
                events.append(self._event(assessed, row, kind, message, channel, **details))
        return events

    def start_again(self, state: State) -> list[Event]:
        """Say that stored learning was dropped, and close the incident that it left open."""
        if state["end"] is None:
            return []
        message = "The machine's channels, windows or model changed, so its learning starts again"
        events = [Event(self._machine, state["end"], "learning_restarted", message)]
        if state["opened"] is not None:
            details = {"incident": self._incident(state["opened"])}
            message = "Closed, because learning starts again"
            events.append(
                Event(self._machine, state["end"], "incident_resolved", message, details=details)
            )
        return events

    def _incident(self, opened: int) -> str:
        return derive_id(self._line, self._machine, "incident_opened", "", opened)

    def standing(self) -> Standing | None:
        if self._end is None:
            return None
        alarm, faults = self._opened is not None, self._recent_faults[-1].tolist()
        return Standing(self._machine, self._end, alarm, self._condition, self._warmup, faults)

    def snapshot(self) -> State:
        return {
            "end": self._end,
            "opened": self._opened,
            "condition": self._condition,
            "newest_condition": self._newest_condition,
            "warmup": self._warmup,
            "faults": self._faults.copy(),
            "recent_faults": self._recent_faults,
        }

    def restore(self, state: State) -> None:
        self._end, self._opened, self._warmup = state["end"], state["opened"], state["warmup"]
        self._condition, self._newest_condition = state["condition"], state["newest_condition"]
        self._faults, self._recent_faults = state["faults"].copy(), state["recent_faults"]
