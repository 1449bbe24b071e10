"""The LSTM's say in the alarm: it sees what no other test can, a rhythm that has broken.

On a machine with no rhythm its flags only repeat the detector's, later and with more false ones.
So the vote counts surprises alone: gross errors in bands that it had learned to predict well.
"""

import numpy as np

from brinell.core.records import Bools, Forecast, Ints, State
from brinell.models.compiled import compiled

_WINDOWS = 30
_RAISE = 23
"""Surprises among the last `_WINDOWS`: three in four."""
_CLEAR = 5
"""Windows in a row without one."""

_ON, _HISTORY = range(2)


@compiled
def count_votes(surprised: Bools, state: Ints, out: Bools) -> None:
    for index in range(len(out)):
        history = (state[_HISTORY] << 1 | surprised[index]) % (1 << _WINDOWS)
        if state[_ON] and history % (1 << _CLEAR) == 0:
            state[_ON], history = 0, 0
        elif surprised[index] and sum([history >> bit & 1 for bit in range(_WINDOWS)]) >= _RAISE:
            state[_ON] = 1
        state[_HISTORY], out[index] = history, state[_ON]


class Vote:
    def __init__(self, counts: bool) -> None:
        self._counts, self._state = counts, np.zeros(2, np.int64)

    def alarm(self, forecast: Forecast | None, count: int) -> Bools:
        out = np.zeros(count, bool)
        if self._counts and forecast:
            count_votes(forecast.surprised, self._state, out)
        return out

    def snapshot(self) -> State:
        return {"state": self._state.copy()}

    def restore(self, state: State) -> None:
        self._state = state["state"].copy()
