"""The LSTM's alarm: a repeating pattern has broken, though each window looks normal.

On a machine with no such pattern, its 3-sigma flags only repeat the detector's, later and with more
false ones. So only gross errors count, in bands that it had learned to predict well.
"""

import numpy as np

from brinell.core.records import Bools, Forecast, Ints, State
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.debounce import debounce
from brinell.models.numerics.side_by_side import Each, Listed, alone, listed


@compiled
def _debounce_each(machines: Listed, spans: Ints, surprised: Bools, out: Bools) -> None:
    for place, start, stop in spans:
        debounce(surprised[start:stop], machines[place], out[start:stop])


class RhythmAlarm:
    def __init__(self, counts: bool) -> None:
        self._counts, self._state = counts, np.zeros(2, np.int64)
        self.arrays = listed(self._state) if counts else None

    def alarm(
        self, forecast: Forecast | None, count: int, each: "Each[RhythmAlarm] | None" = None
    ) -> Bools:
        out = np.zeros(count, bool)
        if self._counts and forecast:
            each = each or alone(self, count)
            _debounce_each(each.arrays, each.stack.spans, forecast.surprised, out)
        return out

    def snapshot(self) -> State:
        return {"state": self._state.copy()}

    def restore(self, state: State) -> None:
        self._state[:] = state["state"]
