"""Writing the store. Windows are there exactly once: a resume cuts them back to its snapshot.

Windows wait in memory, and are written many at a time by a thread of the store's own. That thread
alone changes `chunks`, so they get their ids in the order in which they came.
"""

import sqlite3
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from brinell.connectors.database import Database
from brinell.connectors.store.chunks import chunking, intake
from brinell.connectors.store.chunks.held import Batch, Held
from brinell.connectors.store.chunks.series import SeriesIndex
from brinell.connectors.store.retention.retainer import Retainer
from brinell.connectors.store.retention.shares import Budget
from brinell.connectors.store.schema import ROW_BYTES, STORE, TABLES, Records, Tier
from brinell.core import events
from brinell.core.outcomes import Event, Outcome
from brinell.core.records import Ints
from brinell.core.settings.retention import Retention
from brinell.models.profile import Profiles

_READER_WAIT_SECONDS = 10


class StoreWriter:
    def __init__(self, path: Path, profiles: Profiles, retention: Retention) -> None:
        self.database = Database(path, STORE, TABLES)
        self.origin = self.database.origin
        self._profiles, self._budget = profiles, Budget(retention)
        self.database.limit_log(self._budget.log)
        with self.database.transaction() as db:
            db.row_factory = sqlite3.Row
            self.series = SeriesIndex(db, profiles)
        self._retainer = Retainer(self.database, profiles, self._budget)
        self._held, self._lock = Held(self.series), threading.Lock()
        self._stored_until: dict[str, int] = {}
        # What a failed write leaves in these two is written by the next.
        self._taken = deque[Batch]()
        self._unwritten = deque[tuple[Any, ...]]()
        self._last_size = 0
        self._thread = ThreadPoolExecutor(1, "store")
        self._writing: Future[None] = self._thread.submit(self._write)

    @property
    def has_history(self) -> bool:
        return self._newest() > 0

    def keep_history(self) -> None:
        """For a flow that has lost its snapshot: what is stored by now must not be cut back."""
        self.flush()
        with self.database.transaction() as db:
            db.execute("UPDATE base SET chunk = ?", [self._newest()])

    def resume(self, chunk: int | None) -> None:
        self._thread.submit(self._cut_back, chunk).result()

    def _cut_back(self, chunk: int | None) -> None:
        base = self.database.value("SELECT chunk FROM base")
        kept = base if chunk is None else chunk
        with self.database.transaction() as db:
            db.execute("DELETE FROM chunks WHERE id > ?1 AND coalesce(source, id) > ?1", [kept])
            self._stored_until = self._ends_of_history(db, base) if base else {}
        self._retainer.snapshots.clear()
        self._retainer.snapshots.append(kept)
        self._retainer.shrink_file()

    def _ends_of_history(self, db: sqlite3.Connection, base: int) -> dict[str, int]:
        """A flow that has lost its place reads its input again, up to these times."""
        newest = (
            "SELECT id, last FROM chunks WHERE machine = ? AND tier = ? ORDER BY id DESC LIMIT 1"
        )
        rows = {name: db.execute(newest, [name, Tier.WHOLE]).fetchone() for name in self._profiles}
        return {
            name: min(row["last"], time.time_ns())
            for name, row in rows.items()
            if row and row["id"] <= base
        }

    def add(self, outcomes: list[Outcome]) -> None:
        for series, records in intake.batches(outcomes, self.series):
            self.hold(series, records)

    def hold(self, series: Ints, records: Records) -> None:
        """Copy records of one shape, of any number of machines, each machine's in order.

        `series` has each record's number from `self.series`. This waits only when the disk is so
        far behind that the windows before those now held are still being written.
        """
        with self._lock:
            self._held.add(series, records)
            due = self._held.is_due
        if due:
            self._writing.result()
            self._take()
            self._writing = self._thread.submit(self._write_and_make_room)

    def flush(self, *machines: str) -> None:
        """Write the windows that are held, of these machines or else of all."""
        self._take(*machines)
        writing = self._thread.submit(self._write)
        # A page or a command goes on with what is stored, if another reader holds up the writing.
        if wait([writing], _READER_WAIT_SECONDS if machines else None).done:
            writing.result()

    def _take(self, *machines: str) -> None:
        with self._lock:
            self._taken += self._held.take(*machines)

    def _write(self) -> None:
        while self._taken:
            self._unwritten += chunking.rows(
                *(self._taken[0], self.series.known, self._stored_until),
                now=self._retainer.clock,
                rounding=self._budget.retention.round_features,
            )
            self._taken.popleft()
        if self._unwritten:
            self._last_size = sum(len(row[-1]) + ROW_BYTES for row in self._unwritten)
        while self._unwritten:
            self._write_some()

    def _write_and_make_room(self) -> None:
        """Thin ahead of the next write, since a snapshot may have to wait for that one."""
        self._write()
        self._retainer.make_room(min(self._last_size, self._budget.data // 50))

    def _write_some(self) -> None:
        """In small transactions, which keep the write-ahead log within its part of the limit."""
        rows, size, indexes = [], 0, 2 * self.database.page_size
        for row in self._unwritten:
            rows.append(row)
            size += len(row[-1]) + ROW_BYTES
            if size + len(rows) * indexes >= self._budget.transaction:
                break
        self._retainer.make_room(size)
        self.database.wait_for_room_in_log()
        with self.database.transaction(durable=False) as db:
            db.executemany(chunking.INSERT, rows)
        for _ in rows:
            self._unwritten.popleft()

    def checkpoint(self) -> int:
        """The id of the newest chunk, once all that came before is safe from a power cut."""
        self.flush()
        newest = self._thread.submit(self._commit).result()
        self._writing = self._thread.submit(self._retainer.expire)
        return newest

    def _commit(self) -> int:
        self._retainer.make_room()
        self.database.wait_for_room_in_log()
        with self.database.transaction() as db:  # It must write, to make the rest durable.
            clock = self._retainer.clock
            db.execute("UPDATE base SET checkpoints = checkpoints + 1, clock = ?", [clock])
        self._retainer.snapshots.append(newest := self._newest())
        return newest

    def _newest(self) -> int:
        return self.database.value("SELECT seq FROM sqlite_sequence WHERE name = 'chunks'")

    def keep_events(self, told: list[Event]) -> None:
        """An event that comes again after a crash has the same id, and is left out."""
        with self.database.transaction() as db:
            for event in told:
                line, incident = self._profiles[event.machine].line, event.details.get("incident")
                facts = event.machine, event.time, event.kind, incident, events.to_json(event, line)
                db.execute(
                    "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)",
                    [events.identify(event, line), self._retainer.clock, *facts],
                )
                if "command" in event.details:
                    _settle_command(db, event)

    def close(self) -> None:
        self._thread.shutdown()
        self.database.close()


def _settle_command(db: sqlite3.Connection, event: Event) -> None:
    number, state = event.details["command"], event.kind.removeprefix("command_")
    db.execute(
        "UPDATE commands SET state = ?, outcome = ?, window = ?"
        " WHERE number = ? AND machine = ? AND ? IN (time, 0)",
        [state, event.message, event.details.get("window"), number, event.machine, event.time],
    )
