"""A finished replay against a maintenance log."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from brinell.connectors.outputs import finished
from brinell.connectors.outputs.results import WINDOWS
from brinell.connectors.recordings.maintenance import Entry, MaintenanceLog
from brinell.console.offline.back_test import BackTest, Failure, Tally, add_up
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Floats
from brinell.models.scoring import LIMITS, Run, Span, incidents_at, match

_FLAGS = ("running", "warmup", "alarm", "score")


def back_test(folder: Path, log: MaintenanceLog) -> BackTest:
    entries = log.for_machines(list(finished.sample_rates(folder / WINDOWS)))
    dated, events = finished.is_dated(folder), finished.read_events(folder)
    incidents = finished.incidents_in(events, dated)
    tallies: dict[float, dict[str, Tally]] = defaultdict(dict)
    failures, outcomes, within = list[Failure](), dict[str, str](), dict[str, list[Entry]]()
    repaired = False
    for name, logged in entries.items():
        own = incidents.filter(pc.field("machine") == name)
        if not (run := _run(folder, name, own)):
            continue
        # A machine that has failed may send nothing more, and its failure is logged later.
        first, last = run.time.min() * SECOND, (run.time.max() + run.lapse) * SECOND
        within[name] = [each for each in logged if each.end >= first and each.time <= last]
        failed = [each for each in within[name] if each.failure and each.time >= first]
        repaired |= any(e.repair and first < e.end < run.time.max() * SECOND for e in logged)
        for limit in LIMITS:
            tallies[limit][name] = _tally(run, incidents_at(run, limit), failed, within[name])
        tally = tallies[1][name]
        outcomes.update(zip(own["incident"].to_pylist(), tally.outcomes, strict=True))
        for entry, warning in zip(failed, tally.warnings, strict=True):
            failures.append(_failure(name, entry, warning, run, own["channel"].to_pylist()))

    notes = []
    if outside := sum(map(len, log.entries.values())) - sum(map(len, within.values())):
        notes.append(f"{outside} of the log's entries are of other machines or other times.")
    if within and not any(within.values()) and not dated:
        raise InputError(f"{log.path}: no entry lies within the run: are both on the same clock?")
    if repaired and not any(event.get("action") == "reset" for event in events):
        notes.append("This run did not learn anew after the logged repairs: replay it with --log.")
    return BackTest(
        add_up(list(tallies[1].values())),
        {name: add_up([each]) for name, each in tallies[1].items()},
        failures,
        {limit: add_up(list(tallies[limit].values())) for limit in LIMITS},
        outcomes,
        within,
        notes,
        dated,
    )


def _seconds(column: pa.ChunkedArray) -> Floats:
    """Null is for ever."""
    if pa.types.is_timestamp(column.type):
        counts = column.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
        column = pc.divide(counts.cast(pa.float64(), safe=False), 1e6)
    return np.asarray(column.fill_null(np.inf))


def _run(folder: Path, machine: str, incidents: pa.Table) -> Run | None:
    windows = pyarrow.parquet.read_table(
        folder / WINDOWS, columns=["time", *_FLAGS], filters=pc.field("machine") == machine
    )
    if not len(windows):
        return None
    opened, resolved = (_seconds(incidents[name]).tolist() for name in ("opened", "resolved"))
    flags = {name: windows[name].to_numpy() for name in _FLAGS}
    return Run(
        _seconds(windows["time"]), **flags, incidents=list(zip(opened, resolved, strict=True))
    )


def _spans(entries: list[Entry]) -> list[Span]:
    return [(each.time / SECOND, each.end / SECOND) for each in entries]


def _tally(run: Run, incidents: list[Span], failed: list[Entry], logged: list[Entry]) -> Tally:
    matched = match(incidents, _spans(failed), _spans(logged), run.lapse)
    judged = run.time[run.judged]
    in_incident = int(np.diff(np.searchsorted(judged, incidents)).sum()) if incidents else 0
    return Tally(
        matched.warnings,
        matched.outcomes,
        run.months,
        int(run.running.sum()),
        len(judged),
        in_incident,
    )


def _failure(
    machine: str, entry: Entry, warning: float | None, run: Run, channels: list[str | None]
) -> Failure:
    time = entry.time / SECOND
    judged = bool(run.judged[(run.time < time) & (run.time >= time - run.lapse)].any())
    if warning is None:
        return Failure(machine, entry.time, entry.what, None, None, judged)
    first = np.abs(np.array(run.incidents)[:, 0] - (time - warning)).argmin()
    return Failure(machine, entry.time, entry.what, warning / 86_400, channels[first], judged)
