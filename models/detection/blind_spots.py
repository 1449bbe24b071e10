"""What is not being judged of a machine whose data comes, and why."""

import math

import numpy as np

from brinell.core.outcomes import UNSURE, Blindness, BlindSpots
from brinell.core.records import Activity, Ints, Rows, State
from brinell.models.numerics.streaks import streaks
from brinell.models.profile import Profile

_UNSETTLED_RUNS = 3
"""Times `settle` that it may run with no window judged."""
_LONGEST_REST = 3600
"""Seconds. A machine that has been off for longer is no longer making short runs."""


class BlindSpotFinder:
    def __init__(self, profile: Profile) -> None:
        machine, period = profile.machine, profile.machine.lead_sensor.period
        self._channels, self._contexts = profile.layout.channels, machine.contexts
        self._most_unsettled = _UNSETTLED_RUNS * math.ceil(machine.settle / period) or math.inf
        self._longest_rest = _LONGEST_REST / period
        self._unsettled = self._rest = 0

    @property
    def is_counting(self) -> bool:
        return bool(self._unsettled or self._rest)

    @property
    def has_short_runs(self) -> bool:
        return self._unsettled > self._most_unsettled

    def rest(self, windows: int) -> None:
        """In place of `find`, for windows that are all off."""
        self._rest += windows
        if self._rest > self._longest_rest:
            self._unsettled = 0

    def find(self, rows: Rows, recipes: Ints, learning: list[str]) -> BlindSpots:
        """As of the last window. `learning` are the channels that have no baseline yet."""
        if recipes[-1] != UNSURE and rows.is_plain and not learning:
            self._unsettled = self._rest = 0
            return {}
        faulty = [self._channels[at] for at in np.flatnonzero(~rows.trusted[-1])]
        found = {
            Blindness.NO_CONTEXT: [name for name in faulty if name in self._contexts],
            Blindness.SENSOR_FAULT: [name for name in faulty if name not in self._contexts],
            Blindness.LEARNING: [name for name in learning if name not in faulty],
        }
        spots = {why.value: channels for why, channels in found.items() if channels}
        self._count_unsettled(rows, recipes)
        if self.has_short_runs:
            spots[Blindness.SHORT_RUNS.value] = []
        return spots

    def _count_unsettled(self, rows: Rows, recipes: Ints) -> None:
        if recipes[-1] != UNSURE:
            self._unsettled = self._rest = 0
            return
        off = rows.activity == Activity.OFF.value
        rest = streaks(off, self._rest)
        unsettled = (recipes == UNSURE) & ~off
        # Without its context a window is passed over too, but not for want of settling.
        unread = ~rows.trusted[:, np.isin(self._channels, self._contexts)].all(axis=1)
        unsettled &= ~(rows.running & unread)
        if len(ends := np.flatnonzero(~(unsettled | off) | (rest > self._longest_rest))):
            self._unsettled, unsettled = 0, unsettled[ends[-1] :]
        self._unsettled, self._rest = self._unsettled + int(unsettled.sum()), int(rest[-1])

    def snapshot(self) -> State:
        return {"unsettled": self._unsettled, "rest": self._rest}

    def restore(self, state: State) -> None:
        self._unsettled, self._rest = state["unsettled"], state["rest"]
