"""What a recording's time column says: its rate, and where it jumps."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brinell.core.errors import InputError
from brinell.core.records import SECOND, Ints

_LATEST = 9e9
"""Seconds. Beyond this, nanoseconds overflow 64 bits."""


def widest(kind: pa.DataType) -> pa.DataType:
    """Later rows of a text file may be finer than those that its types were guessed from."""
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return pa.timestamp("ns", getattr(kind, "tz", None))
    return pa.time64("ns") if pa.types.is_time(kind) else pa.float64()


def nanoseconds(column: pa.Array) -> Ints:
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        exact = pa.timestamp("ns", getattr(kind, "tz", None))
    elif pa.types.is_temporal(kind):
        exact = pa.time64("ns") if pa.types.is_time(kind) else pa.duration("ns")
    else:
        seconds = pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if not -_LATEST < seconds.min(initial=0) <= seconds.max(initial=0) < _LATEST:
            odd = seconds[~(np.abs(seconds) < _LATEST)][0]
            raise InputError(f"the time column holds {odd:g}, which is not a time in seconds")
        return np.asarray(np.rint(seconds * SECOND), np.int64)
    stamps: Ints = column.cast(exact).cast(pa.int64()).to_numpy()
    return stamps


@dataclass(frozen=True)
class Pace:
    rate: float | None
    tick: float
    """The usual step forward, in nanoseconds: the period, or a coarser clock's resolution."""
    burst: int | None
    """Samples between jumps, where the recording is a series of equal captures."""


def may_be_spreadsheet_days(times: Ints, rate: float | None) -> bool:
    """Spreadsheets count days from 1900. Read as seconds, a logger's usual step is an odd rate."""
    if not rate or not 30_000 < times[0] / SECOND < 60_000:
        return False
    steps = np.array([1, 2, 5, 10, 15, 30, 60, 300, 600, 900, 3600])
    return bool(np.isclose(86_400 / rate, steps, rtol=1e-3).any())


def measure(times: Ints) -> Pace:
    steps = np.diff(times)
    if not (steps > 0).any():
        return Pace(None, 0, None)
    tick = float(np.median(steps[steps > 0]))
    jumps = (steps > 4 * tick) | (steps < 0)
    regular = np.abs(steps - tick) < 0.1 * tick
    if regular.mean() > 0.8:
        period = steps[regular].mean()
    else:
        # From one tick of the clock to its last, so that a coarse clock's ends count for nothing.
        moves = np.flatnonzero(steps > 0)
        span = slice(moves[0] + 1, moves[-1] + 1) if len(moves) > 1 else slice(None)
        period = steps[span][~jumps[span]].mean() if (~jumps[span]).any() else tick
    bursts = np.unique(np.diff(np.flatnonzero(jumps), prepend=-1))
    burst = int(bursts[0]) if len(bursts) == 1 and jumps.sum() > 1 else None
    return Pace(float(f"{SECOND / (period or tick):.5g}"), tick, burst)
