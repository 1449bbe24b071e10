"""A bounded sample of a warm-up of any length."""

import numpy as np

from brinell.core.records import Floats, State

RUN = 32
UNUSUAL = 6.0
"""Noise deviations between a run and every kept one, for it to show something new."""


class WarmupSample:
    """Keeps every row if they fit, and otherwise runs of consecutive rows.

    Most runs are spread evenly, to take in a whole day's cycle. A quarter of the room is for the
    runs least like those, so that a ten-minute purge is learned as well as the hours around it.
    """

    def __init__(self, total: int, capacity: int) -> None:
        self.total, self.seen = total, 0
        self._capacity = capacity
        self._open: list[Floats] = []
        self._runs: dict[int, Floats] = {}
        self._centres: dict[int, Floats] = {}

    @property
    def run(self) -> int:
        """Rows are consecutive within each stretch of this many."""
        return self.total if self.total <= self._capacity else RUN

    @property
    def done(self) -> bool:
        return self.seen >= self.total

    def add(self, rows: Floats) -> int:
        """Take the rows that belong to the warm-up, and return how many did."""
        rows = rows[: self.total - self.seen]
        if not len(rows):
            return 0
        first = self.seen // self.run
        self._open.append(rows.copy())
        self.seen += len(rows)
        if whole := self.seen // self.run - first:
            *runs, rest = np.split(np.concatenate(self._open), self.run * np.arange(1, whole + 1))
            self._open = [rest.copy()]
            for number, run in enumerate(runs, first):
                self._offer(number, run)
        return len(rows)

    def _is_even(self, number: int) -> bool:
        runs = self.total // self.run
        share = min(runs, self._capacity // RUN * 3 // 4)
        return number * share % runs < share

    def _offer(self, number: int, run: Floats) -> None:
        centre = _centre(run)
        if self._is_even(number):
            self._runs[number], self._centres[number] = run.copy(), centre
            return
        noise = _centre(np.abs(np.diff(run, axis=0)))
        if not self._distances(centre, noise).min() > UNUSUAL:
            return
        self._runs[number], self._centres[number] = run.copy(), centre
        extra = [each for each in self._runs if not self._is_even(each)]
        if len(extra) > self._capacity // RUN // 4:
            spread = np.fmax(noise, np.ptp(list(self._centres.values()), axis=0) / 100)
            nearest = [np.sort(self._distances(self._centres[each], spread))[1] for each in extra]
            dullest = extra[int(np.argmin(nearest))]
            del self._runs[dullest], self._centres[dullest]

    def _distances(self, centre: Floats, noise: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            apart = np.abs(np.array(list(self._centres.values())) - centre) / noise
        farthest: Floats = np.fmax.reduce(apart, axis=1, initial=0)
        return farthest

    def rows(self) -> Floats:
        return np.concatenate(list(self._runs.values()))

    def clear(self) -> None:
        self._open, self._runs, self._centres = [], {}, {}

    def snapshot(self) -> State:
        self._open = [np.concatenate(self._open)] if self._open else []
        open_rows, runs = list(self._open), dict(self._runs)
        return {"total": self.total, "seen": self.seen, "open": open_rows, "runs": runs}

    def restore(self, state: State) -> None:
        """A warm-up in progress keeps the length that it began with."""
        self.total, self.seen = state["total"], state["seen"]
        self._open, self._runs = list(state["open"]), dict(state["runs"])
        self._centres = {number: _centre(run) for number, run in self._runs.items()}


def _centre(rows: Floats) -> Floats:
    """The middle value of each column, which a spike does not move."""
    middle: Floats = np.sort(rows.reshape(len(rows), -1), axis=0)[len(rows) // 2]
    return middle
