"""Sorting the windows of many machines into chunks, as rows of the store."""

import numpy as np

from brinell.connectors.store.chunks import packing
from brinell.connectors.store.chunks.held import Batch
from brinell.connectors.store.chunks.series import Series
from brinell.connectors.store.schema import CHUNK_WINDOWS, Records, Tier, severity
from brinell.core.records import SECOND, Ints, State

_INDEXED = "time", "condition", "phase", "alarm", "score"
_LEAP = 86_400 * SECOND
"""A chunk never spans a step this long, so that one wrong stamp is alone in its chunk."""
_AT_ONCE = 2**19
"""Bytes of records to pack in one step: few enough to stay in the processor's cache."""


def rows(
    batch: Batch, known: list[Series], stored_until: dict[str, int], now: int, rounding: bool
) -> list[State]:
    """Of `chunks`. A machine leaves `stored_until` with its first window after that time."""
    order = _by_machine(batch, known, stored_until)
    if not len(order):
        return []
    # Only these fields are sorted now, so that there is never a second copy of all the records.
    series, whole = batch.series[order], batch.records.view(batch.shape.dtype)
    records = np.empty(len(order), [(name, whole.dtype[name]) for name in _INDEXED])
    for name in _INDEXED:
        records[name] = whole[name][order]
    starts = _starts(series, records)
    stops, times = np.append(starts[1:], len(records)), records["time"]
    facts = {
        "condition": records["condition"][starts],
        "phase": records["phase"][starts],
        "first": times[starts],
        "last": times[stops - 1],
        "windows": stops - starts,
        "alarms": np.add.reduceat(records["alarm"].astype(int), starts),
        "worst": np.maximum.reduceat(severity(records), starts),
    }
    columns = {name: values.tolist() for name, values in facts.items()}
    columns["records"] = _packed(batch, order, starts, stops - starts, rounding)
    shared = {"written": now, "tier": Tier.WHOLE.value, "levels": None, "packed": 1}
    return [
        shared | known[number]._asdict() | dict(zip(columns, row, strict=True))
        for number, *row in zip(series[starts].tolist(), *columns.values(), strict=True)
    ]


def _by_machine(batch: Batch, known: list[Series], stored_until: dict[str, int]) -> Ints:
    """The places of the records to store: machine by machine, and each one's as they came."""
    present = np.flatnonzero(batch.series >= 0)
    numbers = np.flatnonzero(np.bincount(batch.series[present]))
    names, ranks = np.unique([known[n].machine for n in numbers.tolist()], return_inverse=True)
    # NumPy's stable sort takes linear time on integers of one or two bytes.
    rank_of = np.zeros(numbers.max(initial=0) + 1, np.min_scalar_type(len(names)))
    rank_of[numbers] = ranks
    machines = rank_of[batch.series[present]]
    order = present[np.argsort(machines, kind="stable")]
    if not stored_until.keys() & set(names.tolist()):
        return order
    parts = np.split(order, np.cumsum(np.bincount(machines))[:-1])
    times = batch.records.view(batch.shape.dtype)["time"]
    for at, name in enumerate(names.tolist()):
        if name in stored_until:
            new = np.logical_or.accumulate(times[parts[at]] > stored_until[name])
            parts[at] = parts[at][new]
            if new[-1]:
                del stored_until[name]
    return np.concatenate(parts)


def _packed(batch: Batch, order: Ints, starts: Ints, lengths: Ints, rounding: bool) -> list[bytes]:
    """Chunks of one length are packed together, as one array."""
    frames, shape, records = [b""] * len(starts), batch.shape, batch.records
    for length in np.unique(lengths).tolist():
        alike, step = np.flatnonzero(lengths == length), 1 + _AT_ONCE // (length * records.itemsize)
        for some in np.split(alike, range(step, len(alike), step)):
            chunks = records[order[starts[some, None] + np.arange(length)]].view(shape.dtype)
            for at, frame in zip(some.tolist(), packing.pack(shape, chunks, rounding), strict=True):
                frames[at] = frame
    return frames


def _starts(series: Ints, records: Records) -> Ints:
    """Where chunks begin. A run that is too long for one is cut into equal parts."""
    times = np.ascontiguousarray(records["time"])
    breaks = (times[1:] < times[:-1]) | (times[1:] - times[:-1] > _LEAP)
    for values in (series, records["condition"], records["phase"]):
        breaks |= values[1:] != values[:-1]
    runs = np.flatnonzero(np.append(True, breaks))
    lengths = np.diff(runs, append=len(records))
    parts = -(-lengths // CHUNK_WINDOWS)
    run = np.repeat(np.arange(len(runs)), parts)
    part = np.arange(len(run)) - (np.cumsum(parts) - parts)[run]
    starts: Ints = runs[run] + part * lengths[run] // parts[run]
    return starts
