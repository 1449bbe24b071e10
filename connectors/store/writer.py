"""Writing the store. Windows are there exactly once: a resume cuts them back to its snapshot.

Windows wait in memory, and are written many at a time by a thread of the store's own. That thread
alone changes `chunks`, so they get their ids in the order in which they came.
"""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from brinell.connectors.database import Database
from brinell.connectors.store.backlog import Backlog, chunk_bytes, event_bytes
from brinell.connectors.store.chunks import chunking, intake
from brinell.connectors.store.chunks.held import Batch, Held
from brinell.connectors.store.chunks.series import SeriesIndex
from brinell.connectors.store.reader import StoreReader
from brinell.connectors.store.retention.retainer import Retainer
from brinell.connectors.store.retention.shares import Budget
from brinell.connectors.store.schema import STORE, TABLES, Records, Tier
from brinell.core import events
from brinell.core.outcomes import Event, Outcome
from brinell.core.records import Ints, State
from brinell.core.settings.retention import Retention
from brinell.models.profile import Profiles

Checkpoint = int | State
"""The id of the newest chunk. With a backlog: that as `newest`, and its `chunks` and `events`."""

_EVENTS_SHARE = 0.9
"""Of the write-ahead log. Windows stop sooner, so that incidents and commands are still stored."""
_ADD_CHUNK = """
    INSERT INTO chunks VALUES (
        NULL, :written, :machine, :shape, :baseline_id, :condition, :phase, :first, :last, :windows,
        :alarms, :worst, :labels, :records, :tier, NULL, :levels, :packed
    )
"""
_ADD_EVENT = (
    "INSERT OR IGNORE INTO events VALUES (:id, :written, :machine, :time, :kind, :incident, :body)"
)

log = logging.getLogger(__name__)


class StoreWriter:
    def __init__(self, path: Path, profiles: Profiles, retention: Retention) -> None:
        self.database = Database(path, STORE, TABLES)
        self.origin = self.database.origin
        self._profiles, self._budget = profiles, Budget(retention)
        self.database.limit_log(self._budget.log)
        with self.database.transaction() as db:
            db.row_factory = sqlite3.Row
            self.series = SeriesIndex(db, profiles)
            shapes = StoreReader(db).shapes
        self._retainer = Retainer(self.database, profiles, self._budget, shapes)
        self._held, self._lock = Held(self.series), threading.Lock()
        self._stored_until: dict[str, int] = {}
        # What a failed write leaves in these two is written by the next.
        self._taken = deque[Batch]()
        self._backlog = Backlog(self._budget.backlog, shapes)
        self._events_lock, self._is_held_up = threading.Lock(), False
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

    def resume(self, checkpoint: Checkpoint | None) -> None:
        if isinstance(checkpoint, dict):
            self._thread.submit(self._cut_back, checkpoint["newest"], checkpoint["chunks"]).result()
            self._write_events(checkpoint["events"])
        else:
            self._thread.submit(self._cut_back, checkpoint, []).result()

    def _cut_back(self, chunk: int | None, backlog: list[State]) -> None:
        base = self.database.value("SELECT chunk FROM base")
        kept = base if chunk is None else chunk
        with self.database.transaction() as db:
            db.execute("DELETE FROM chunks WHERE id > ?1 AND coalesce(source, id) > ?1", [kept])
            self._stored_until = self._ends_of_history(db, base) if base else {}
        self._backlog.chunks = deque(backlog)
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
            self._writing = self._thread.submit(self._write)

    def flush(self, *machines: str) -> None:
        """Write the windows that are held, of these machines or else of all."""
        self._take(*machines)
        self._thread.submit(self._write).result()

    def _take(self, *machines: str) -> None:
        with self._lock:
            self._taken += self._held.take(*machines)

    def _write(self) -> None:
        while self._taken:
            self._backlog.chunks += chunking.rows(
                *(self._taken[0], self.series.known, self._stored_until),
                now=self._retainer.clock,
                rounding=self._budget.retention.round_features,
            )
            self._taken.popleft()
        self._write_events([])
        while self._backlog.chunks and self.database.has_room_in_log():
            self._write_some()
        self._backlog.thin_chunks()
        self._note_hold_up(bool(self._backlog.chunks))

    def _note_hold_up(self, is_held_up: bool) -> None:
        if is_held_up and not self._is_held_up:
            log.warning(
                "%s: its log is full, because another program holds a read open. Machines are "
                "still judged, and their new history is stored once that read ends",
                self.database.path,
            )
        elif self._is_held_up and not is_held_up:
            log.info("%s is up to date again", self.database.path)
        self._is_held_up = is_held_up

    def _write_some(self) -> None:
        rows = self._for_a_transaction(self._backlog.chunks, chunk_bytes)
        self._retainer.make_room(sum(map(chunk_bytes, rows)))
        with self.database.transaction(durable=False) as db:
            db.executemany(_ADD_CHUNK, rows)
        for _ in rows:
            self._backlog.chunks.popleft()

    def _for_a_transaction(self, rows: deque[State], size: Callable[[State], int]) -> list[State]:
        """Few enough to keep the log within its limit. Each also changes two pages of indexes."""
        taken, room = [], self._budget.transaction
        for row in rows:
            taken.append(row)
            if (room := room - size(row) - 2 * self.database.page_size) <= 0:
                break
        return taken

    def checkpoint(self) -> Checkpoint:
        """All that came before is then safe from a power cut, in the store or in the result."""
        self.flush()
        checkpoint = self._thread.submit(self._commit).result()
        self._writing = self._thread.submit(self._retainer.expire)
        return checkpoint

    def _commit(self) -> Checkpoint:
        self._retainer.make_room()
        newest, backlog, snapshots = self._newest(), self._backlog, self._retainer.snapshots
        if self.database.has_room_in_log() or newest not in snapshots:
            with self.database.transaction() as db:  # It must write, to make the rest durable.
                clock = self._retainer.clock
                db.execute("UPDATE base SET checkpoints = checkpoints + 1, clock = ?", [clock])
        snapshots.append(newest)
        with self._events_lock:
            rows = {"chunks": [*backlog.chunks], "events": [*backlog.events]}
        return {"newest": newest, **rows} if any(rows.values()) else newest

    def _newest(self) -> int:
        return self.database.value("SELECT seq FROM sqlite_sequence WHERE name = 'chunks'")

    def keep_events(self, told: list[Event]) -> None:
        """An event that comes again after a crash has the same id, and is left out."""
        self._write_events(list(map(self._row_of, told)))
        with self.database.transaction() as db:
            for event in (each for each in told if "command" in each.details):
                _settle_command(db, event)

    def _row_of(self, event: Event) -> State:
        line = self._profiles[event.machine].line
        return {
            "id": events.identify(event, line),
            "written": self._retainer.clock,
            "machine": event.machine,
            "time": int(event.time),
            "kind": str(event.kind),
            "incident": event.details.get("incident"),
            "body": events.to_json(event, line),
        }

    def _write_events(self, new: list[State]) -> None:
        with self._events_lock:
            waiting = self._backlog.events
            waiting += new
            while waiting and self.database.has_room_in_log(_EVENTS_SHARE):
                rows = self._for_a_transaction(waiting, event_bytes)
                with self.database.transaction() as db:
                    db.executemany(_ADD_EVENT, rows)
                for _ in rows:
                    waiting.popleft()
            self._backlog.thin_events()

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
