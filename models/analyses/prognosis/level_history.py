"""The recent past of some levels at several scales, from hours to years, in a fixed space."""

from typing import NamedTuple, Self

import numpy as np

from brinell.core.records import SECOND, Floats, Ints
from brinell.models.analyses.prognosis.growth import FEWEST_POINTS, LEAST_SHARE
from brinell.models.numerics.compiled import exactly
from brinell.models.numerics.side_by_side import Listed

SCALES, _POINTS, _MERGED = 6, 64, 3
"""Each point of a scale is the mean of three of the scale before."""
_LONGEST_STOP = 30 * 86_400
"""Seconds. A longer step of the clock is not believed."""


class History(NamedTuple):
    points: Floats
    """[scale, column, point], newest last. Column 0 is `elapsed` and the others are the levels."""
    sums: Floats
    """[scale, column, 2]: the sum and the count of what will make the next point."""
    clock: Floats
    """The time of the last window, and the seconds that have `elapsed` since the first."""

    @classmethod
    def of(cls, levels: int) -> Self:
        points = np.full((SCALES, 1 + levels, _POINTS), np.nan, np.float32)
        return cls(points, np.zeros((SCALES, 1 + levels, 2)), np.array([np.nan, 0.0]))

    @property
    def elapsed(self) -> float:
        return float(self.clock[1])


@exactly
def _has_risen(points: Floats, limit: float) -> bool:
    """A cheap test that spares most levels a fit."""
    now = (points[-1] + points[-2] + points[-3]) / 3
    total = count = 0.0
    for value in points:
        if count < FEWEST_POINTS // 3 and np.isfinite(value):
            total, count = total + value, count + 1
    return bool(count and now - total / count > LEAST_SHARE / 2 * (limit - total / count))


@exactly
def _extend(
    history: History, levels: Floats, time: Ints, plan: tuple[int, Floats, bool]
) -> tuple[int, int]:
    """Takes windows until new points call for a fit. Gives how many it took, and how many scales
    got a point with the last of them, or 0 if no fit is due.

    `plan` is the windows in a point, the limits, and whether every point calls for a fit.
    """
    points, sums, clock = history
    windows, limits, always = plan
    for row in range(len(time)):
        step = time[row] / SECOND - clock[0]
        clock[1] += step if 0 < step < _LONGEST_STOP else 0
        clock[0], known = time[row] / SECOND, False
        for column in range(len(limits)):
            if np.isfinite(levels[row, column]):
                sums[0, column + 1, 0] += levels[row, column]
                sums[0, column + 1, 1] += 1
                known = True
        if not known:
            continue
        sums[0, 0, 0] += clock[1]
        sums[0, 0, 1] += 1
        scale, due = 0, always
        while scale < SCALES and sums[scale, 0, 1] >= (_MERGED if scale else windows):
            for column in range(len(limits) + 1):
                own, mean = points[scale, column], sums[scale, column, 0] / sums[scale, column, 1]
                for at in range(_POINTS - 1):
                    own[at] = own[at + 1]
                own[-1], sums[scale, column, 0], sums[scale, column, 1] = mean, 0, 0
                if scale + 1 < SCALES and np.isfinite(mean):
                    sums[scale + 1, column, 0] += mean
                    sums[scale + 1, column, 1] += 1
                due |= column > 0 and _has_risen(own, limits[column - 1])
            scale += 1
        if scale and due:
            return row + 1, scale
    return len(time), 0


@exactly
def extend_each(
    machines: Listed,
    spans: Ints,
    windows: tuple[Floats, Ints],
    plan: tuple[int, Floats],
    out: Floats,
) -> Ints:
    """For each span: the row up to which it was taken, and the scales that are due for a fit.

    A machine has its `History`, the times that `out` is filled with, and whether to fit always.
    """
    (levels, time), reached = windows, np.empty((len(spans), 2), np.int64)
    for at, (place, start, stop) in enumerate(spans):
        history, ahead, always = machines[place][:3]
        taken, scales = _extend(history, levels[start:stop], time[start:stop], (*plan, always[0]))
        reached[at, 0], reached[at, 1] = start + taken, scales
        for row in range(start, start + taken):
            for bound in range(len(ahead)):
                out[bound, row] = ahead[bound]
    return reached
