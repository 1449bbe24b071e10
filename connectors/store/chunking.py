"""Sorting the windows of many machines into chunks, as rows of the store."""

from typing import Any

import numpy as np

from brinell.connectors.store.held import Batch
from brinell.connectors.store.schema import CHUNK_WINDOWS, Records, severity
from brinell.connectors.store.series import Series
from brinell.core.records import SECOND, Ints

INSERT = (
    "INSERT INTO chunks (written, machine, shape, baseline_id, labels, condition, phase, first,"
    f" last, windows, alarms, worst, records) VALUES (?{', ?' * 12})"
)
_LEAP = 86_400 * SECOND
"""A chunk never spans a step this long, so that one wrong stamp is alone in its chunk."""


def rows(
    batch: Batch, known: list[Series], stored_until: dict[str, int], now: int
) -> list[tuple[Any, ...]]:
    """For `INSERT`. A machine leaves `stored_until` with its first window after that time."""
    order = _by_machine(batch, known, stored_until)
    if not len(order):
        return []
    series, records = batch.series[order], batch.records[order].view(batch.shape.dtype)
    starts = _starts(series, records)
    stops, times = np.append(starts[1:], len(records)), records["time"]
    facts = [
        records["condition"][starts],
        records["phase"][starts],
        times[starts],
        times[stops - 1],
        stops - starts,
        np.add.reduceat(records["alarm"].astype(int), starts),
        np.maximum.reduceat(severity(records), starts),
    ]
    blobs = [records[start:stop].tobytes() for start, stop in zip(starts, stops, strict=True)]
    owners = [known[number] for number in series[starts].tolist()]
    return [
        (now, of.machine, of.shape, of.baseline_id, of.labels, *row)
        for of, *row in zip(owners, *(each.tolist() for each in facts), blobs, strict=True)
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
