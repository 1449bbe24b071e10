"""A line's `spectra.sqlite`: the spectra of its waterfalls, and slow sensors' last records.

It has a fixed share of the line's retention. When that is full, the channel with the most spectra
gives one up, chosen so that recent ones stay close together and old ones grow sparse.
"""

import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from brinell.connectors.database import Database, SqlFormat
from brinell.connectors.spectra.record import Record
from brinell.core.formats import Format
from brinell.core.packing import pack, unpack
from brinell.core.quantities import DAY
from brinell.core.records import SECOND, Floats, State, spaced
from brinell.core.settings.retention import Retention
from brinell.models.analyses.vibration_views import View

FILE = "spectra.sqlite"
ARCHIVE = SqlFormat("spectra")
RECORD, SPECTRA = Format[State, []]("vibration record"), Format[State, []]("vibration spectra")
TABLES = """
    CREATE TABLE spectra (
        machine TEXT, channel TEXT, time INTEGER, packed BLOB, PRIMARY KEY (machine, channel, time)
    );
    CREATE TABLE records (
        machine TEXT, channel TEXT, time INTEGER, packed BLOB, PRIMARY KEY (machine, channel)
    );
"""
MOST_SPECTRA = 400
"""Of one channel."""
_OF_CHANNEL = "(machine, channel) = (?, ?)"
_LINES = 1024
_STEPS_PER_DECADE = 40
"""Half a decibel each, so that a line takes one byte."""

_Key = tuple[str, str]
"""A machine and its channel."""


class Archive:
    def __init__(self, folder: Path, retention: Retention, machines: int) -> None:
        self.database = Database(folder / FILE, ARCHIVE, TABLES)
        share = retention.megabytes * 2**20 // 20
        log = min(share // 2, 2**24)
        self.database.limit_log(log)
        self._limit, self._lifetime = share - log, round(retention.event_days * DAY) * SECOND
        self._largest = log // 4
        self._records_share = min(self._limit // 3 // max(machines, 1), self._largest)
        with self.database.transaction() as db:
            counts = db.execute("SELECT machine, channel, count(*) FROM spectra GROUP BY 1, 2")
            self._counts = Counter({(machine, channel): n for machine, channel, n in counts})
            over = "SELECT machine FROM records GROUP BY machine HAVING sum(length(packed)) > ?"
            db.execute(f"DELETE FROM records WHERE machine IN ({over})", [self._records_share])
        if self.database.path.stat().st_size > max(self._limit, 2**16):  # The cap was lowered.
            self._make_room(0)
            self.database.vacuum()

    def keep_record(self, machine: str, channel: str, record: Record, channels: int) -> None:
        """Only if all `channels` of every machine would fit a third of the room."""
        if len(packed := pack(RECORD, asdict(record))) * channels <= self._records_share:
            self._add("records", (machine, channel), record.time, packed)

    def keep_spectra(self, machine: str, channel: str, record: Record) -> None:
        key, views = (machine, channel), {k: _coarse(view) for k, view in record.views().items()}
        self._add("spectra", key, record.time, pack(SPECTRA, {"rpm": record.rpm, "views": views}))
        self._counts[key] = len(self._times(key))
        if self._counts[key] > MOST_SPECTRA:
            self._thin(key)

    def _add(self, table: str, key: _Key, taken: int, packed: bytes) -> None:
        fits = len(packed) <= self._largest and self.database.has_room_in_log()
        if fits and self._make_room(len(packed) + 2**14):
            with self.database.transaction(durable=False) as db:
                add = f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)"
                db.execute(add, [*key, taken, packed])

    def _make_room(self, size: int) -> bool:
        while self.database.used + size > self._limit:
            fullest = self._counts.most_common(1)
            if not (fullest and fullest[0][1]):
                return False
            self._thin(fullest[0][0])
        return True

    def _thin(self, key: _Key) -> None:
        """Drop the spectrum that leaves the smallest gap for its age."""
        times = np.array(self._times(key))
        gaps, ages = times[2:] - times[:-2], times[-1:] - times[1:-1]
        dropped = times[1 + np.argmin(gaps / ages)] if len(gaps) else times[0]
        with self.database.transaction(durable=False) as db:
            db.execute(
                f"DELETE FROM spectra WHERE {_OF_CHANNEL} AND time = ?", [*key, int(dropped)]
            )
        self._counts[key] = len(times) - 1

    def expire(self) -> None:
        oldest = max(0, time.time_ns() - self._lifetime)
        for table in ("records", "spectra"):
            with self.database.transaction() as db:
                old = f"SELECT rowid, machine, channel FROM {table} WHERE time < ?"
                rows = db.execute(old, [oldest]).fetchall()
            for row, machine, channel in rows:  # One at a time keeps the write-ahead log small.
                with self.database.transaction(durable=False) as db:
                    db.execute(f"DELETE FROM {table} WHERE rowid = ?", [row])
                self._counts[machine, channel] -= table == "spectra"

    def _times(self, key: _Key, since: int = 0) -> list[int]:
        query = f"SELECT time FROM spectra WHERE {_OF_CHANNEL} AND time >= ? ORDER BY time"
        with self.database.transaction() as db:
            return [taken for (taken,) in db.execute(query, [*key, since])]

    def newest(self, machine: str) -> int:
        """The time of its last spectrum, or 0."""
        return self.database.value("SELECT max(time) FROM spectra WHERE machine = ?", machine)

    def record(self, machine: str, channel: str) -> Record | None:
        query = f"SELECT packed FROM records WHERE {_OF_CHANNEL}"
        with self.database.transaction() as db:
            row = db.execute(query, [machine, channel]).fetchone()
        return Record(**unpack(RECORD, row[0])) if row else None

    def spectra(
        self, machine: str, channel: str, kind: str, since: int, most: int
    ) -> list[tuple[int, float, View]]:
        """The time, speed and view of up to `most`, oldest first. The newest is always there."""
        times = np.array(self._times((machine, channel), since)[::-1], np.int64)
        chosen = spaced(times, most).tolist()
        marks = ", ".join("?" * len(chosen))
        query = f"SELECT time, packed FROM spectra WHERE {_OF_CHANNEL} AND time IN ({marks})"
        with self.database.transaction() as db:
            rows = db.execute(f"{query} ORDER BY time", [machine, channel, *chosen]).fetchall()
        stored = ((taken, unpack(SPECTRA, packed)) for taken, packed in rows)
        return [
            (taken, each["rpm"], _restored(**view))
            for taken, each in stored
            if (view := each["views"].get(kind))
        ]

    def close(self) -> None:
        self.database.close()


def _coarse(view: View) -> State:
    """Each line is the highest of those that it stands for, so no peak is lost."""
    stride = -(-(len(view.spectrum) - 1) // _LINES)
    starts = np.maximum(np.arange(0, len(view.spectrum), stride) - stride // 2, 0)
    lines = np.maximum.reduceat(view.spectrum, starts)
    top = float(lines.max())
    with np.errstate(divide="ignore"):
        steps = np.rint(-_STEPS_PER_DECADE * np.log10(lines / (top or 1)))
    facts = {"unit": view.unit, "resolution": view.resolution * stride, "top": top}
    return facts | {"steps": np.minimum(steps, 255).astype(np.uint8)}


def _restored(unit: str, resolution: float, top: float, steps: Floats) -> View:
    return View(unit, resolution, top * 10 ** (-steps.astype(float) / _STEPS_PER_DECADE))


def rename(folder: Path, old: str, new: str) -> None:
    if not (folder / FILE).exists():
        return
    database = Database(folder / FILE, ARCHIVE, TABLES)
    with database.transaction() as db:
        for table in ("spectra", "records"):
            if db.execute(f"SELECT 1 FROM {table} WHERE machine = ?", [old]).fetchone():
                db.execute(f"DELETE FROM {table} WHERE machine = ?", [new])
                db.execute(f"UPDATE {table} SET machine = ?2 WHERE machine = ?1", [old, new])
    database.close()
