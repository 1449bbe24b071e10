"""How a table is laid out: which columns are times, tags, signals and qualities."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from brinell.connectors.recordings.cells.local_time import LocalTimes
from brinell.connectors.recordings.cells.moments import AmbiguousDateError
from brinell.connectors.recordings.cells.quality import Quality
from brinell.connectors.recordings.hints import Hints
from brinell.connectors.recordings.tables import clock, columns, long_tables, qualities
from brinell.connectors.recordings.tables.columns import Timing
from brinell.connectors.recordings.tables.long_tables import Keys
from brinell.connectors.recordings.tables.table import Table, reading
from brinell.core.errors import InputError
from brinell.core.records import Ints

_FIRST_ROWS = 50_000
_LEAST_ROWS = 20
"""Fewer cannot show that a file was stored on change."""
_UNEVEN = 0.15
"""The share of uneven steps above which rows were not polled. Dropouts stay well below it."""
_SPARSE = 0.25
"""The share of a column's values that an empty cell follows, above which empty means unchanged."""


@dataclass(frozen=True)
class Shape:
    path: Path
    table: Table
    hints: Hints
    timing: Timing | None
    signals: list[str]
    qualities: dict[str, list[Quality]] = field(default_factory=dict)
    """By signal."""
    keys: Keys | None = None
    """Of a long table."""
    own_timings: dict[str, Timing] = field(default_factory=dict)
    """Where each signal has a column of times before it."""
    needs_grid: bool = False

    @property
    def time_columns(self) -> list[str]:
        timings = [*filter(None, [self.timing]), *self.own_timings.values()]
        return list(dict.fromkeys(name for each in timings for name in each.units))

    @property
    def quality_columns(self) -> list[str]:
        return list(dict.fromkeys(q.column for each in self.qualities.values() for q in each))

    @property
    def ignored(self) -> list[str]:
        used = {*self.time_columns, *self.signals, *self.quality_columns}
        used.update(self.keys.columns if self.keys else ())
        names = [name for name, kind in self.table.kinds.items() if kind != "empty"]
        return [n for n in names if n not in used] + [
            *filter(None, [self.table.notes.get("left_out")])
        ]

    @cached_property
    def first_times(self) -> Ints:
        return columns.first_times(self.table, self.timing)[0] if self.timing else np.empty(0, int)

    @property
    def is_slow(self) -> bool:
        return clock.is_slow(self.first_times, shared=bool(self.keys))

    @property
    def is_history(self) -> bool:
        """Whether it holds slow values with dates, which other files may continue."""
        return bool(self.timing and self.timing.dated) and self.is_slow

    def local_times(self) -> LocalTimes | None:
        """For one pass over the file."""
        if not (self.hints.timezone and self.timing and self.timing.local):
            return None
        steps = np.diff(self.first_times)
        forward, back, repeats = (int(each.sum()) for each in (steps > 0, steps < 0, steps == 0))
        if self.keys:
            return LocalTimes(self.hints.timezone, back > forward, repeats > len(steps) / 10)
        return LocalTimes(self.hints.timezone, back > forward, True, repeats > len(steps) / 10)


def examine(path: Path, hints: Hints) -> Shape:
    with reading(path):
        table = Table(path, hints)
        timing = columns.find_timing(table, hints.time, hints.rate)
        named = qualities.candidates(table)
        if timing and (keys := long_tables.find_keys(table, timing, hints, named)):
            if keys.values:
                shared = qualities.of_long_table(
                    table, [*timing.units, *keys.columns, *keys.values], hints
                )
                signals, marks = keys.values, dict.fromkeys(keys.values, shared)
            else:
                taken = [*timing.units, *keys.columns]
                signals, marks = _signals(table, taken, replace(hints, channels=()))
            return Shape(path, table, hints, timing, signals, marks, keys, needs_grid=True)
        if own := _own_timings(table, hints):
            return Shape(path, table, hints, timing, list(own), own_timings=own, needs_grid=True)
        shape = Shape(
            path,
            table,
            hints,
            timing,
            *_signals(table, list(timing.units) if timing else [], hints),
        )
        return replace(shape, needs_grid=_is_stored_unevenly(shape))


def examine_all(paths: list[Path], hints: Hints) -> Iterator[Shape]:
    """A month's first days may be read in either order, which the other files then settle."""
    doubtful, order = list[Path](), None
    for path in paths:
        try:
            shape = examine(path, hints)
        except InputError as error:
            if not isinstance(error.__cause__, AmbiguousDateError):
                raise
            doubtful.append(path)
            continue
        order = order or shape.table.order
        yield shape
    yield from (examine(path, replace(hints, dates=order)) for path in doubtful)


def _signals(
    table: Table, taken: list[str], hints: Hints
) -> tuple[list[str], dict[str, list[Quality]]]:
    codes = qualities.in_wide_table(table, taken, hints)
    signals = columns.signal_columns(table, [*taken, *codes], hints.channels)
    return signals, qualities.by_signal(table, codes, signals, hints)


def _own_timings(table: Table, hints: Hints) -> dict[str, Timing]:
    """Trend tools write a column of times before each column of values."""
    values = [name for name, kind in table.kinds.items() if kind in ("number", "state")]
    before = dict(zip(table.names[1:], table.names, strict=False))
    if (
        hints.time
        or len(values) < 2
        or any(table.kinds.get(before.get(n, "")) != "date" for n in values)
    ):
        return {}
    return {name: columns.timing_of(table, before[name]) for name in values}


def _is_stored_unevenly(shape: Shape) -> bool:
    """Whether it has uneven times or sparse columns, or its newest row first."""
    if not shape.timing or shape.hints.hold == 0:
        return False
    steps = np.diff(shape.first_times[:_FIRST_ROWS])
    if not len(steps) or not shape.is_slow:
        return False
    if shape.hints.hold or (shape.timing.dated and np.mean(steps < 0) > 0.5):
        return True
    if len(steps) < _LEAST_ROWS:
        return False
    coarse_clock = np.mean(steps == 0) > _UNEVEN
    uneven = 0 if coarse_clock else clock.uneven_share(steps)
    # A row in which nothing changed is left out, so missing rows make empty cells more telling.
    sparse = _SPARSE / 3 if uneven > _UNEVEN / 10 else _SPARSE
    if uneven > _UNEVEN or any(_sparseness(shape.table, name) > sparse for name in shape.signals):
        return True
    firsts = (np.asarray(shape.table.head(name)[:_FIRST_ROWS], float) for name in shape.signals)
    return bool(uneven) and all(clock.shows_deadband(steps, values) for values in firsts)


def _sparseness(table: Table, name: str) -> float:
    if (cells := table.head(name)).null_count < _LEAST_ROWS / 2:
        return 0
    known = np.asarray(cells.is_valid())
    return float((known[:-1] & ~known[1:]).sum() / max(known.sum(), 1))
