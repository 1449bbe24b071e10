"""Trouble within a long warm-up, which must not be learned as normal.

Over days, a way of running comes back or fills a good part of the time. A few long excursions that
do neither are taken for trouble. If one was harmless, it alarms when it returns, and can be named.
"""

import numpy as np

from brinell.core.quantities import DAY
from brinell.core.records import Bools, Floats
from brinell.models.numerics.robust import robust_deviation

_LONG_WARMUP, _LONG_EPISODE = 2 * DAY, 3600
"""Seconds. A shorter warm-up cannot show what is rare, and a shorter episode may be a routine."""
_MOST_EPISODES, _MOST_SHARE = 3, 0.15
_FAR, _BACK = 5.0, 2.0
"""In robust deviations: where an episode must reach, and where it begins and ends."""


def find_trouble(rows: Floats, least: Floats, seconds: float) -> Bools:
    """`rows` are a sample of a warm-up that lasted so many seconds."""
    trouble = np.zeros(len(rows), bool)
    if seconds < _LONG_WARMUP:
        return trouble
    offsets = np.abs(rows - np.median(rows, axis=0))
    spread = robust_deviation(offsets) + least
    far = np.divide(offsets, spread, out=np.zeros_like(offsets), where=spread > 0)
    for column in far.T[far.max(axis=0) > _FAR]:
        edges = np.flatnonzero(np.diff(column > _BACK, prepend=False, append=False))
        episodes = [
            slice(first, stop)
            for first, stop in edges.reshape(-1, 2)
            if np.count_nonzero(column[first:stop] > _FAR) >= 3
            and (stop - first) * seconds / len(rows) >= _LONG_EPISODE
        ]
        for episode in episodes if len(episodes) <= _MOST_EPISODES else ():
            trouble[episode] = True
    return trouble if trouble.mean() <= _MOST_SHARE else np.zeros_like(trouble)
