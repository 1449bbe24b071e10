"""A machine's last few windows, from which an incident's reasons and its onset are found."""

from typing import Any

import numpy as np

from brinell.core.records import Ints, Rows
from brinell.models.numerics.compiled import compiled, unallocating
from brinell.models.numerics.side_by_side import Listed, listed, stack_of_one
from brinell.models.profile import Profile

KEPT = 48


@unallocating
def _copy_row(source: Any, row: int, target: Any, at: int) -> None:
    for column in range(target.shape[1]):
        target[at, column] = source[row, column]


@compiled
def _remember(machines: Listed, spans: Ints, rows: Any) -> None:
    for place, start, stop in spans:
        count, (time, end, features, faults, fresh, activity) = machines[place]
        for row in range(max(start, stop - KEPT), stop):
            at = count[0] % KEPT
            time[at], end[at], activity[at] = rows[0][row], rows[1][row], rows[5][row]
            _copy_row(rows[2], row, features, at)
            _copy_row(rows[3], row, faults, at)
            _copy_row(rows[4], row, fresh, at)
            count[0] += 1


def remember(machines: Listed, spans: Ints, rows: Rows) -> None:
    arrays = rows.time, rows.end, rows.features, rows.faults, rows.fresh, rows.activity
    _remember(machines, spans, arrays)


class RecentRows:
    def __init__(self, profile: Profile) -> None:
        layout, self._count = profile.layout, np.zeros(1, np.int64)
        self._ring = Rows(
            profile.name,
            np.zeros(KEPT, np.int64),
            np.zeros(KEPT, np.int64),
            np.zeros((KEPT, len(layout.columns))),
            np.zeros((KEPT, len(layout.channels)), np.uint8),
            np.zeros((KEPT, len(profile.machine.sensors)), bool),
            np.zeros(KEPT, np.uint8),
        )
        self.arrays = listed((self._count, tuple(self._ring.arrays().values())))

    def add(self, rows: Rows) -> None:
        remember(self.arrays, stack_of_one(len(rows)).spans, rows)

    def rows(self) -> Rows:
        """A copy, oldest first."""
        count = int(self._count[0])
        return self._ring[np.arange(max(0, count - KEPT), count) % KEPT]

    def restore(self, rows: Rows | None) -> None:
        self._count[0] = count = len(rows) if rows else 0
        for name, saved in rows.arrays().items() if rows else ():
            getattr(self._ring, name)[:count] = saved
