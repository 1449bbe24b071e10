"""The LSTM's say in the alarm. A flag is common on normal windows, so it takes many to count."""

import numpy as np

from brinell.core.records import Bools, Forecast, State

_WINDOWS = 30
_RAISE, _CLEAR = 0.75, 0.25


class Vote:
    def __init__(self, counts: bool) -> None:
        self._counts, self._on = counts, False
        self._recent = np.zeros(_WINDOWS, bool)

    def alarm(self, forecast: Forecast | None, count: int) -> Bools:
        if not self._counts or forecast is None:
            return np.zeros(count, bool)
        flagged = np.concatenate([self._recent, forecast.score > 1])
        total = np.cumsum(flagged)
        share = (total[_WINDOWS:] - total[:-_WINDOWS]) / _WINDOWS
        decisive = np.where((share >= _RAISE) | (share <= _CLEAR), np.arange(count), -1)
        latest = np.maximum.accumulate(decisive)
        alarm = np.where(latest < 0, self._on, share[latest] >= _RAISE)
        self._recent, self._on = flagged[-_WINDOWS:].copy(), bool(alarm[-1])
        return alarm

    def snapshot(self) -> State:
        return {"recent": self._recent, "on": self._on}

    def restore(self, state: State) -> None:
        self._recent, self._on = state["recent"], state["on"]
