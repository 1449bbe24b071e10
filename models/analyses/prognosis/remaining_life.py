"""Remaining life: how long the present rise in vibration would take to reach a failing level.

Bearings do not follow their trend, so the answer is a wide interval about that time. While
vibration is not rising there is no answer. `benchmarks/wear.py` measures the interval's ends.
"""

import numpy as np

from brinell.core.records import Floats
from brinell.models.numerics.compiled import compiled

INTERVAL = np.array([0.05, 3.0])
_FAILING = np.log(8.0)
_LEAST_LEFT = 0.3
_LEAST_RISE = 0.15
_SHORTEST_MEMORY = 8
"""Steps. The memory grows to half the time spent in the stage."""

_STAGE, _AGE, _NOW, _BEFORE, _LAG = range(5)


def start() -> Floats:
    return np.zeros(_LAG + 1)


@compiled
def extrapolate(stage: float, health: float, step: int, state: Floats) -> float:
    """Takes one window, and gives the windows left, or NaN."""
    level = np.log(health)
    state[_AGE] = state[_AGE] + 1 if stage == state[_STAGE] > 0 else 0
    state[_STAGE] = stage
    memory = max(_SHORTEST_MEMORY * step, state[_AGE] / 2)
    state[_NOW] += (level - state[_NOW]) / max(1.0, memory / 8)
    state[_BEFORE] += (level - state[_BEFORE]) / memory
    state[_LAG] = (state[_LAG] + 1) * (1 - 1 / memory)
    rise = state[_NOW] - state[_BEFORE]
    if stage > 0 and rise > _LEAST_RISE:
        return float(max(_FAILING - state[_NOW], _LEAST_LEFT) * state[_LAG] / rise)
    return np.nan
