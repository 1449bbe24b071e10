"""Holding an alarm back, in case the machine is only running down to a stop."""

import numpy as np

from brinell.core.records import Bools, Ints, State
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Listed, listed

_RAISED, _SINCE_START = range(2)


@compiled
def hold_back(machines: Listed, spans: Ints, delay: int, alarm: Bools) -> None:
    """In place, until each alarm has lasted for more than `delay` windows."""
    for place, start, stop in spans:
        state = machines[place]
        state[_SINCE_START] += stop - start
        for row in range(start, stop):
            state[_RAISED] = state[_RAISED] + 1 if alarm[row] else 0
            alarm[row] = state[_RAISED] > delay


class RunDown:
    """`delay` is in windows."""

    def __init__(self, delay: int) -> None:
        self.delay, self._state = delay, np.zeros(2, np.int64)
        self.arrays = listed(self._state) if delay else None

    def stop(self) -> bool:
        """Whether the stop explains an alarm that is being held back.

        One that filled half of a short run is no run-down, and goes on counting in the next.
        """
        raised, since_start = self._state.tolist()
        self._state[_SINCE_START] = 0
        return bool(0 < raised <= self.delay and 2 * raised < since_start)

    def calm(self) -> None:
        self._state[_RAISED] = 0

    def snapshot(self) -> State:
        return dict(zip(("raised", "since_start"), self._state.tolist(), strict=True))

    def restore(self, state: State) -> None:
        self._state[:] = state["raised"], state["since_start"]
