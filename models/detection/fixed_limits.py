"""Limits that an engineer sets. They hold whenever the machine runs, even in its warm-up."""

import numpy as np

from brinell.core.records import Activity, Bools, Ints, Rows, State
from brinell.core.settings.plant import Machine
from brinell.models.features.layout import Layout
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Each, Listed, alone, listed

_RELEASE = 5
"""Windows back within the limits for the alarm to end, so that a value at its limit cannot flap."""


@compiled
def _hold(machines: Listed, spans: Ints, beyond: Bools) -> None:
    """In place, until each machine has been back within its limits for long enough."""
    for place, start, stop in spans:
        within = machines[place]
        for row in range(start, stop):
            within[0] = 0 if beyond[row] else within[0] + 1
            beyond[row] = within[0] < _RELEASE


class FixedLimits:
    def __init__(self, machine: Machine, layout: Layout) -> None:
        self._layout = layout
        limited = {n: c for n, c in machine.signals.items() if (c.min, c.max) != (None, None)}
        self._series = [series for name in limited for series in layout.series_of(name)]
        self._channels = layout.channel_of[layout.levels[self._series]]
        channels = [machine.signals[layout.channels[index]] for index in self._channels]
        self._low = np.array([-np.inf if each.min is None else each.min for each in channels])
        self._high = np.array([np.inf if each.max is None else each.max for each in channels])
        self._within = np.array([_RELEASE])
        self.arrays = listed(self._within) if self._series else None

    def _beyond(self, rows: Rows) -> Bools:
        sizes = self._layout.sizes(rows.features, self._series)
        usable = rows.trusted[:, self._channels] & (rows.activity != Activity.OFF.value)[:, None]
        return np.asarray(usable & ((sizes < self._low) | (sizes > self._high)))

    def alarm(self, rows: Rows, each: "Each[FixedLimits] | None" = None) -> Bools:
        if not self._series:
            return np.zeros(len(rows), bool)
        each, alarm = each or alone(self, len(rows)), self._beyond(rows).sum(axis=1) > 0
        _hold(each.arrays, each.stack.spans, alarm)
        return np.asarray(alarm & (rows.activity != Activity.OFF.value))

    def reasons(self, rows: Rows, row: int) -> list[State]:
        """The limits that this window is beyond."""
        one, found = rows[row : row + 1], []
        sizes = self._layout.sizes(one.features, self._series)[0]
        for at in np.flatnonzero(self._beyond(one)[0]):
            column = self._layout.columns[self._layout.levels[self._series[at]]]
            limit = self._high[at] if sizes[at] > self._high[at] else self._low[at]
            found.append(
                {
                    "channel": column.series,
                    "feature": "rms" if column.waveform else column.feature,
                    "value": float(f"{sizes[at]:.6g}"),
                    "limit": float(limit),
                    "unit": column.unit,
                }
            )
        return found

    def snapshot(self) -> State:
        return {"within": int(self._within[0])}

    def restore(self, state: State) -> None:
        self._within[0] = state["within"]
