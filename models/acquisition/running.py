"""Whether a machine is running, from a run signal or the level of a channel."""

import numpy as np

from brinell.core.records import SECOND, Activity, Bools, Floats, Ints, State
from brinell.core.settings.plant import Machine
from brinell.models.features.layout import Layout
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Each, Listed, alone, listed

_RUNNING = np.array([Activity.RUNNING], np.uint8)
_ON, _STARTED = range(2)


@compiled
def _follow(
    machines: Listed, spans: Ints, signal: tuple[Bools, Bools, Ints], settle: float, out: Ints
) -> None:
    readable, above, time = signal
    for place, start, stop in spans:
        state = machines[place]
        for row in range(start, stop):
            if readable[row]:
                state[_STARTED] = state[_STARTED] if state[_ON] else time[row]
                state[_ON] = above[row]
            settled = abs(time[row] - state[_STARTED]) >= settle
            running = Activity.RUNNING.value if settled else Activity.SETTLING.value
            out[row] = running if state[_ON] else Activity.OFF.value


class RunDetector:
    """While the signal cannot be read, the machine is taken to go on as it was."""

    def __init__(self, machine: Machine, layout: Layout) -> None:
        self._settings, self._layout = machine.running, layout
        self._settle = float(machine.settle * SECOND)
        self._state = np.zeros(2, np.int64)
        self.arrays = listed(self._state) if self._settings else None
        if self._settings:
            self._channel = machine.signals[self._settings.channel]
            self._series = layout.series_of(self._settings.channel)[0]

    def activity(
        self, features: Floats, time: Ints, each: "Each[RunDetector] | None" = None
    ) -> Ints:
        if self._settings is None:
            return _RUNNING.repeat(len(time))
        size = self._layout.sizes(features, [self._series])[:, 0]
        level, (low, high) = features[:, self._layout.levels[self._series]], self._channel.range
        # A waveform that lies flat at zero is switched off, but anywhere else it is stuck.
        readable = (level >= low) & (level <= high) & ((size != 0) | (level == 0))
        signal = readable, size > self._settings.above, np.array(time, np.int64)
        each, activity = each or alone(self, len(time)), np.empty(len(time), np.uint8)
        _follow(each.arrays, each.stack.spans, signal, self._settle, activity)
        return activity

    def snapshot(self) -> State:
        return {"started": int(self._state[_STARTED]) if self._state[_ON] else None}

    def restore(self, state: State) -> None:
        self._state[:] = state["started"] is not None, state["started"] or 0
