"""Rounding the computed features of calm windows, most of whose digits are noise.

Within a chunk, each feature goes to the nearest multiple of a step, which is at most half of its
mean change from one window to the next. That adds under 3% to the variance of white noise, and
less to anything that drifts.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brinell.connectors.store.schema import Records, Shape

FEWEST_WINDOWS = 16
"""Fewer say too little about their noise, and are kept as they are."""
_OF_CHANGE, _OF_LEVEL_CHANGE, _OF_SMALLEST = 1 / 2, 1 / 32, 1 / 4
_THREE_BITS = 0xFFF0_0000
"""Of a step's mantissa are kept, so that the steps themselves compress."""
_MOST_STEPS, _RESOLVED, _TINY = 2**15 - 2, 2**18, 1e-30
"""What int16 holds, and where float32's own rounding is still small beside a step."""


@dataclass(frozen=True)
class Rounded:
    """A feature's value is `(base + steps) * step`, where it `applies`."""

    applies: NDArray[np.bool_]
    """[chunk, feature], as are `step` and `base`."""
    step: NDArray[np.float32]
    base: NDArray[np.int32]
    steps: NDArray[np.int16]
    """[chunk, window, feature]"""


def round_calm(shape: Shape, chunks: Records) -> Rounded:
    """For [chunk, window] records, at least `FEWEST_WINDOWS` to a chunk."""
    values, windows = np.ascontiguousarray(chunks["rounded"]), chunks.shape[1]
    with np.errstate(all="ignore"):
        # The quietest quarter, so that a spike or a start does not coarsen the windows around it.
        quarter = (windows - 1) // 4
        changes = np.diff(values[:, : 4 * quarter + 1], axis=1)
        np.abs(changes, out=changes)
        change = changes.reshape(len(values), 4, quarter, -1).mean(axis=2).min(axis=1)
        most = change * np.where(shape.is_level, _OF_LEVEL_CHANGE, _OF_CHANGE)
        # A feature that is always positive must stay well above 0, as its logarithm may be taken.
        least, greatest = values.min(axis=1), values.max(axis=1)
        most = np.where(least > 0, np.minimum(most, least * _OF_SMALLEST), most)
        step = (most.astype(np.float32).view(np.uint32) & _THREE_BITS).view(np.float32)
        largest = np.maximum(-least, greatest)
        # Each test fails for a feature that is constant, or not always finite.
        applies = (greatest - least < step * _MOST_STEPS) & (largest < step * _RESOLVED)
        applies &= (step > _TINY) & (largest < 1 / _TINY) & _is_calm(chunks)[:, None]
        base = np.rint(values.mean(axis=1).clip(least, greatest) / step)
        steps = values / step[:, None]
        np.rint(steps, out=steps)
        steps -= base[:, None]
        return Rounded(applies, step, base.astype(np.int32), steps.astype(np.int16))


def _is_calm(chunks: Records) -> NDArray[np.bool_]:
    unusual = chunks["alarm"] | (chunks["score"] > 1) | chunks["faults"].any(axis=2)
    calm: NDArray[np.bool_] = ~unusual.any(axis=1)
    return calm
