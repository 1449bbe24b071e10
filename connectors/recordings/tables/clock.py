"""What a recording's time column says: its rate, and where it jumps."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from brinell.core.errors import InputError
from brinell.core.records import SECOND, Floats, Ints
from brinell.core.settings.sensors import WAVEFORM_RATE

_FIRST_ROWS = 10_000
_LATEST = 9e18
"""Beyond this, nanoseconds overflow 64 bits."""


def nanoseconds(column: pa.Array, unit: int = SECOND) -> Ints:
    """Of a column that `Table` has read. `unit` is that of plain numbers."""
    if pa.types.is_temporal(column.type):
        return np.asarray(column.cast(pa.int64()))
    values = np.asarray(column)
    if (
        not -_LATEST
        < float(values.min(initial=0)) * unit
        <= float(values.max(initial=0)) * unit
        < _LATEST
    ):
        odd = values[~(np.abs(values * float(unit)) < _LATEST)][0]
        raise InputError(f"the time column holds {odd:g}, which is not a time")
    if values.dtype.kind != "f":
        return np.asarray(values.astype(np.int64) * unit)
    # A count since 1970 has no digits to spare for nanoseconds.
    fine = 1000 if abs(float(values.max(initial=0))) * unit > 1e17 else 1
    return np.asarray(np.rint(values * np.float64(unit / fine)), np.int64) * fine


@dataclass(frozen=True)
class Pace:
    rate: float | None
    tick: float
    """The usual step forward, in nanoseconds: the period, or a coarser clock's resolution."""
    burst: int | None
    """Samples between jumps, where the recording is a series of equal captures."""
    every: float | None = None
    """Seconds from one capture to the next."""
    unevenness: float = 0
    """How far short of the usual a step may be. A late stamp makes one as much too long."""

    def longest_step(self, period: float) -> float:
        return max(1.5 * max(period, self.tick), period + 1.5 * self.unevenness)


DAY = 86_400 * SECOND
SPREADSHEET_EPOCH = -25_569 * DAY
"""30 December 1899."""
USUAL_PERIODS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 86_400])
"""Seconds."""


def are_spreadsheet_days(values: Floats, named_as_date: bool) -> bool:
    """Read as seconds, a logger's usual step in days would be an odd rate, such as 1,440 Hz."""
    if not 30_000 < values.min(initial=np.inf) < values.max(initial=0) < 60_000:
        return False
    steps = np.diff(np.unique(values))
    usual = steps[np.abs(steps / np.median(steps) - 1) < 0.2]
    if named_as_date:
        return True
    if len(usual) < len(steps) / 2:  # Stored on change, at whole seconds.
        seconds = steps * 86_400
        return bool(
            np.allclose(seconds, seconds.round(), 0, 0.1)
            and not np.allclose(steps * 1e3, (steps * 1e3).round(), 0, 1e-4)
        )
    periods = USUAL_PERIODS[:-1]
    return bool(np.isclose(usual.mean() * 86_400, periods, rtol=5e-3).any())


def is_slow(times: Ints, shared: bool = False) -> bool:
    """Whether rows come too seldom for a waveform. `shared` says that many series use each time."""
    steps = np.diff(np.sort(times[:_FIRST_ROWS]))
    if not len(forward := steps[steps > 0]):
        return True
    rows_a_tick = 1 if shared else len(steps) / len(forward)  # A coarse clock repeats itself.
    return bool(np.median(forward) / rows_a_tick > SECOND / WAVEFORM_RATE)


def uneven_share(steps: Ints) -> float:
    """Of the steps between times: those that differ from the usual one by about half, or more."""
    return float(np.mean(np.abs(steps / max(np.median(steps), 1) - 1) > 0.45)) if len(steps) else 0


def shows_deadband(steps: Ints, values: Floats) -> bool:
    """Whether some rows are missing, and so are the small changes that noise makes most often."""
    changes = np.abs(np.diff(values[np.isfinite(values)]))
    if not (len(changes) and uneven_share(steps) > 0.01 and changes.min() > 0):
        return False
    return bool(10 <= np.count_nonzero(changes <= 2.01 * changes.min()) < 0.9 * len(changes))


def measure(times: Ints) -> Pace:
    steps = np.diff(times)
    if len(steps) > 2 and np.mean(steps < 0) > 0.5:
        raise InputError("its time runs backwards: sort it with the oldest row first")
    if not (steps > 0).any():
        return Pace(None, 0, None)
    tick = float(np.median(steps[steps > 0]))
    jumps = (steps > 4 * tick) | (steps < 0)
    regular = np.abs(steps - tick) < 0.1 * tick
    if regular.mean() > 0.8 and np.mean((steps > 0) & (steps < 0.99 * tick)) < 0.01:
        period: float = steps[regular].mean()
    else:
        # From one tick of the clock to its last, so that a coarse clock's ends count for nothing.
        moves = np.flatnonzero(steps > 0)
        span = slice(moves[0] + 1, moves[-1] + 1) if len(moves) > 1 else slice(None)
        period = steps[span][~jumps[span]].mean() if (~jumps[span]).any() else tick
    bursts = np.unique(np.diff(np.flatnonzero(jumps), prepend=-1))
    burst = int(bursts[0]) if len(bursts) == 1 and jumps.sum() > 1 else None
    every = float(np.median(np.diff(times[1:][jumps]))) / SECOND if burst else None
    # No more digits than the clock's jitter over its longest unbroken stretch can vouch for.
    jitter = float(np.ptp(steps[~jumps])) if (~jumps).any() else 0
    longest = np.diff(np.flatnonzero(np.concatenate(([True], jumps, [True])))).max()
    rate, doubt = SECOND / (period or tick), min(2e-3, 2 * jitter / (longest * (period or tick)))
    short = (float(f"{rate:.{digits}g}") for digits in range(1, 6))
    rounded = next((each for each in short if abs(each / rate - 1) <= doubt), float(f"{rate:.5g}"))
    whole = round(1 / rate)
    if whole > 1 and abs(whole * rate - 1) <= doubt + 1e-9:  # A minute is not 0.016667 Hz.
        rounded = 1 / whole
    unevenness = tick - float(np.quantile(steps[steps > 0], 0.01))
    return Pace(rounded, tick, burst, every, unevenness)
