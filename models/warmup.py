"""A bounded sample of a warm-up of any length."""

import numpy as np

from brinell.core.records import Floats, State

RUN = 64


class WarmupSample:
    """Keeps every row if they fit, and otherwise runs of consecutive rows, evenly spread.

    Runs preserve how one window follows another, and the spread takes in a whole day's cycle.
    """

    def __init__(self, total: int, capacity: int) -> None:
        self.total, self.seen = total, 0
        self._capacity = capacity
        self._parts: list[Floats] = []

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
        index = self.seen + np.arange(len(rows))
        self.seen += len(rows)
        runs = 1 if self.total <= self._capacity else self._capacity // RUN
        starts = np.linspace(0, self.total - self.run, runs).astype(np.int64)
        kept = index - starts[np.searchsorted(starts, index, side="right") - 1] < self.run
        if kept.any():
            self._parts.append(rows[kept])
        return len(rows)

    def rows(self) -> Floats:
        self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def clear(self) -> None:
        self._parts = []

    def snapshot(self) -> State:
        return {
            "total": self.total,
            "seen": self.seen,
            "rows": self.rows() if self._parts else None,
        }

    def restore(self, state: State) -> None:
        """A warm-up in progress keeps the length that it began with."""
        self.total, self.seen = state["total"], state["seen"]
        self._parts = [] if state["rows"] is None else [state["rows"]]
