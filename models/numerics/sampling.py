"""Bounded samples of a warm-up of any length."""

from collections.abc import Callable

import numpy as np

from brinell.core.records import Floats, State
from brinell.models.numerics.compiled import exactly

RUN = 32
_UNUSUAL = 6.0
"""Noise deviations between a run and every kept one, for it to show something new."""


class WarmupSample:
    """Keeps every row while they fit, and after that evenly spaced runs of consecutive rows.

    The spacing takes in a whole day's cycle. A quarter as much room again is for the runs least
    like those, so that a ten-minute purge is learned as well as the hours around it.
    """

    def __init__(self, capacity: int, single: bool = False) -> None:
        """`single` precision halves the room, and is ample for shares and logarithms."""
        self.seen, self._dtype = 0, np.float32 if single else np.float64
        self._room, self._stride = capacity // RUN, 1
        self._open: list[Floats] = []
        self._runs: dict[int, Floats] = {}
        self._centres: dict[int, Floats] = {}
        self._stacked: Floats | None = None
        """The centres as [run, column], until they change."""

    @property
    def run(self) -> int:
        """Rows are consecutive within each stretch of this many."""
        return self.seen if self._stride == 1 else RUN

    def add(self, rows: Floats) -> None:
        if not len(rows):
            return
        first = self.seen // RUN
        self._open.append(rows.astype(self._dtype))
        self.seen += len(rows)
        if whole := self.seen // RUN - first:
            *runs, rest = np.split(np.concatenate(self._open), RUN * np.arange(1, whole + 1))
            self._open = [rest.copy()]
            for number, run in enumerate(runs, first):
                if number == self._stride * self._room:
                    self._thin()
                self._offer(number, run)

    def add_known(self, rows: Floats, most: float) -> int:
        """Add up to `most` of the rows that are not all NaN, and return how many rows that took."""
        known = np.isfinite(rows).sum(axis=tuple(range(1, rows.ndim))) > 0
        count = int(np.sum(np.cumsum(known) - known < most))
        self.add(rows[:count][known[:count]])
        return count

    def _thin(self) -> None:
        self._stride *= 2
        dropped = {n: run for n, run in self._runs.items() if n % self._stride}
        for number in dropped:
            self._drop(number)
        for number, run in sorted(dropped.items()):
            self._offer(number, run)

    def _offer(self, number: int, run: Floats) -> None:
        centre, noise = _centre(run), _centre(np.abs(np.diff(run, axis=0)))
        # Asked of every run, so that a rehearsal's short warm-up compiles the kernel.
        is_new = _nearest(centre[None], self._kept_centres(), noise, 0).item() > _UNUSUAL
        if number % self._stride and not is_new:
            return
        self._keep(number, run, centre)
        extra = sorted(each for each in self._runs if each % self._stride)
        if number % self._stride and len(extra) > self._room // 4:
            kept = self._kept_centres()
            spread = np.fmax(noise, np.ptp(kept, axis=0) / 100)
            apart = _nearest(np.array([self._centres[each] for each in extra]), kept, spread, 1)
            self._drop(extra[int(np.argmin(apart))])

    def _keep(self, number: int, run: Floats, centre: Floats) -> None:
        self._runs[number], self._centres[number], self._stacked = run.copy(), centre, None

    def _drop(self, number: int) -> None:
        del self._runs[number], self._centres[number]
        self._stacked = None

    def _kept_centres(self) -> Floats:
        if self._stacked is None:
            self._stacked = np.array(list(self._centres.values()), ndmin=2)
        return self._stacked

    def rows(self) -> Floats:
        runs = [run for _, run in sorted(self._runs.items())]
        return np.concatenate([*runs, *self._open], dtype=np.float64)

    def convert(self, change: Callable[[Floats], Floats]) -> None:
        """Change every row that is kept, as if it had been added so."""
        # In one piece: a product's last digit depends on how many rows it is worked out with.
        self._open = [np.concatenate(self._open)] if self._open else []
        self._open = [change(rows.astype(float)).astype(self._dtype) for rows in self._open]
        runs = self._runs.items()
        self._runs = {key: change(run.astype(float)).astype(self._dtype) for key, run in runs}
        self._centres = {number: _centre(run) for number, run in self._runs.items()}
        self._stacked = None

    def clear(self) -> None:
        self._open, self._runs, self._centres, self._stacked = [], {}, {}, None

    def snapshot(self) -> State:
        self._open = [np.concatenate(self._open)] if self._open else []
        open_rows, runs = list(self._open), dict(self._runs)
        return {"stride": self._stride, "seen": self.seen, "open": open_rows, "runs": runs}

    def restore(self, state: State) -> None:
        self._stride, self.seen = state["stride"], state["seen"]
        self._open = list(state["open"])
        self._runs = {int(number): run for number, run in state["runs"].items()}
        self._centres = {number: _centre(run) for number, run in self._runs.items()}
        self._stacked = None


class EvenSample:
    """Every row while they fit, and after that every second, every fourth and so on."""

    def __init__(self, capacity: int) -> None:
        self.seen, self._capacity, self._stride = 0, capacity, 1
        self._parts: list[Floats] = []

    def add(self, rows: Floats) -> None:
        first, self.seen = self.seen, self.seen + len(rows)
        while self.seen > self._capacity * self._stride:
            self._stride *= 2
            self._parts = [self.rows()[::2]] if self._parts else []
        if len(kept := rows[-first % self._stride :: self._stride]):
            self._parts.append(kept.copy())

    def rows(self) -> Floats:
        self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def snapshot(self) -> State:
        return {
            "seen": self.seen,
            "stride": self._stride,
            "rows": [self.rows()] if self._parts else [],
        }

    def restore(self, state: State) -> None:
        self.seen, self._stride, self._parts = state["seen"], state["stride"], list(state["rows"])


def _centre(rows: Floats) -> Floats:
    """The middle value of each column, which a spike does not move."""
    middle: Floats = np.sort(rows.reshape(len(rows), -1), axis=0)[len(rows) // 2]
    return middle.astype(np.float64)


@exactly
def _nearest(centres: Floats, kept: Floats, noise: Floats, rank: int) -> Floats:
    """Each centre's distance from the nearest kept one, or with `rank` 1 the next nearest.

    A distance is taken in the column where they differ most, and an unknown column counts as none.
    """
    found = np.empty(len(centres))
    for at, centre in enumerate(centres):
        first = second = np.inf
        for other in kept:
            farthest = 0.0
            for column, value in enumerate(other):
                apart = abs(value - centre[column]) / noise[column]
                farthest = apart if apart > farthest else farthest
                if farthest >= second:
                    break
            first, second = min(first, farthest), min(second, max(first, farthest))
        found[at] = second if rank else first
    return found
