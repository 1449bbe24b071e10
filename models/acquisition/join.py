"""Giving each window of the lead sensor the other sensors' latest features."""

import numpy as np

from brinell.core.records import SECOND, Bools, Features, Floats, Ints, State
from brinell.models.features.editions import widen
from brinell.models.numerics.compiled import compiled

MAX_WAITING = 16_384
"""Rows of one sensor kept while the lead sensor is behind or silent."""
_NEVER = -(2**62)


@compiled
def _find_latest(
    rows: tuple[Floats, Ints, Ints],
    leads: Ints,
    limits: tuple[int, float],
    used: int,
    out: tuple[Floats, Bools],
) -> tuple[int, int]:
    """Gives the row that the last lead window came to, and its end if that could use it."""
    (values, ends, arrivals), (first, max_age), (found, flags) = rows, limits, out
    # After a clock steps back, the rows from before the step give way to the newer ones.
    earliest, latest = ends.copy(), 0
    for row in range(len(ends) - 2, -1, -1):
        earliest[row] = min(earliest[row], earliest[row + 1])
    for at in range(leads.shape[1]):
        end, arrival = leads[0, at], leads[1, at]
        while (
            latest < len(ends) - 1
            and earliest[latest + 1] <= end
            and arrivals[latest + 1] < arrival
        ):
            latest += 1
        while latest >= 0 and (earliest[latest] > end or arrivals[latest] >= arrival):
            latest -= 1
        usable = latest >= 0 and 0 <= end - ends[latest] <= max_age
        for column in range(found.shape[1]):
            found[at, column] = values[latest, column] if usable else np.nan
        now = ends[latest] if usable else _NEVER
        flags[0, at], flags[1, at], used = (
            now != used,
            not usable and abs(end - first) <= max_age,
            now,
        )
    return latest, used


class Latest:
    """One following sensor's rows, from the last that a lead window used."""

    def __init__(self, editions: Ints, max_age: float) -> None:
        self._editions = editions
        self._max_age = float(max_age * SECOND)
        self._values: Floats = np.full((1, len(editions)), np.nan)
        self._end: Ints = np.array([_NEVER])
        self._arrival: Ints = np.array([-1])
        self._used = _NEVER
        self._first: int | None = None

    def add(self, rows: Features) -> None:
        assert rows.arrival is not None
        self._keep(slice(-MAX_WAITING, None))
        self._values = np.concatenate([self._values, rows.values])
        self._end = np.concatenate([self._end, rows.end])
        self._arrival = np.concatenate([self._arrival, rows.arrival])

    def at(self, lead: Features) -> tuple[Floats, Bools, Bools]:
        """For each lead window, the last row that came before it and ends no later; else NaN.

        Also whether that row is a new one, and whether the sensor's first is still to be expected.
        """
        assert lead.arrival is not None
        self._first = int(lead.end[0]) if self._first is None else self._first
        values, flags = (
            np.empty((len(lead.end), self._values.shape[1])),
            np.empty((2, len(lead.end)), bool),
        )
        own, limits = (self._values, self._end, self._arrival), (self._first, self._max_age)
        leads = np.array([lead.end, lead.arrival])
        latest, self._used = _find_latest(own, leads, limits, self._used, (values, flags))
        self._keep(slice(max(latest, 0), None))
        return values, flags[0], flags[1]

    def _keep(self, span: slice) -> None:
        self._values, self._end = self._values[span], self._end[span]
        self._arrival = self._arrival[span]

    def snapshot(self) -> State:
        rows = {"values": self._values, "end": self._end, "arrival": self._arrival}
        return rows | {"used": self._used, "first": self._first}

    def restore(self, state: State) -> None:
        self._values = widen(state["values"], self._editions)
        self._end, self._arrival = state["end"], state["arrival"]
        self._used, self._first = state["used"], state["first"]
