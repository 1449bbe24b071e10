"""A queue on disk. What `append` has returned from survives a crash or a power cut.

So does what `publish` has returned from, unless the reader has called `defer_syncs`. A power cut
can then take the last two seconds of it.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from brinell.connectors.database import Database, SqlFormat, StorageError
from brinell.connectors.inputs.wire import Codec, renamed
from brinell.connectors.spool import bundles, recent
from brinell.connectors.spool.recent import Messages, Numbers, RecentFile
from brinell.core.records import Measured


def _rows_may_be_bundles(db: sqlite3.Connection) -> sqlite3.Connection:
    return db


SPOOL = SqlFormat("spool", _rows_may_be_bundles)
COMMIT_SECONDS = 30
"""The longest that messages stay in the file of recent ones."""
_UNCOMMITTED_BYTES = 2**20
_BATCH_MESSAGES = 50_000

Entry = bundles.Entry

_TABLES = """
    CREATE TABLE sequences (machine TEXT, sensor TEXT, last INTEGER, PRIMARY KEY (machine, sensor));
    CREATE TABLE messages (position INTEGER PRIMARY KEY AUTOINCREMENT, machine TEXT, payload BLOB);
"""
_LAST_NUMBER = "SELECT last FROM sequences WHERE machine = ? AND sensor = ?"
_LAST_POSITION = "SELECT seq FROM sqlite_sequence WHERE name = 'messages'"

log = logging.getLogger(__name__)


class Spool:
    """Has one reader and one publisher. Beyond `megabytes`, the oldest messages make room."""

    def __init__(self, path: Path, megabytes: int) -> None:
        self.database = Database(path, SPOOL, _TABLES)
        self.name, self.limit, self.origin = path.stem, megabytes * 2**20, self.database.origin
        self.dropped = 0
        self._overflowing, self._arrived, self._lock = False, threading.Event(), threading.RLock()
        self._recent: RecentFile | None = None
        self._uncommitted, self._numbers = list[Entry](), Numbers()
        self._uncommitted_bytes, self._committed_at = 0, time.monotonic()
        for messages, numbers in recent.recover(recent.path_beside(path), self._key()):
            self._uncommitted += self._placed(messages)
            self._numbers |= numbers
        self.sync()

    def defer_syncs(self) -> None:
        """From now on, a power cut can take the last of what was published since a `sync`.

        Its positions and sequence numbers are then given out again. So this is only for a reader
        that syncs before it lets anything lasting depend on what it has read.
        """
        with self._lock, suppress(OSError):  # On a full disk, each batch is synced as before.
            self._recent = self._recent or RecentFile(recent.path_beside(self.database.path))

    def publish(self, messages: Iterable[Measured], codec: Codec) -> None:
        """Number each sensor's messages, in the same write that stores them."""
        with self._lock:
            last, encoded = Numbers(), Messages()
            for part in (part for message in messages for part in codec.split(message)):
                if (key := (part.machine, part.sensor)) not in last:
                    last[key] = self._numbers.get(key) or self.database.value(_LAST_NUMBER, *key)
                last[key] += 1
                numbered = replace(part, origin=self.origin, sequence=last[key])
                encoded.append((part.machine, codec.encode(numbered)))
            if encoded and not self._defer(encoded, last):
                self._commit(encoded, last)
        self._arrived.set()

    def append(self, messages: Iterable[tuple[str, bytes]]) -> None:
        with self._lock:
            self._commit(list(messages), {})
        self._arrived.set()

    def sync(self) -> None:
        """Make all that was published safe from a power cut."""
        with self._lock:
            if self._uncommitted:
                self._commit([], {})

    def sync_overdue(self) -> None:
        """`publish` syncs as it goes. The reader calls this for what a pause in that leaves."""
        with self._lock:
            if self._uncommitted and self._recent:
                due = time.monotonic() - self._committed_at >= COMMIT_SECONDS
                if due or not self._recent.sync(2 * recent.SYNC_SECONDS):
                    self.sync()

    def _key(self) -> bytes:
        return b"%d %d" % (self.origin, self.database.value(_LAST_POSITION))

    def _placed(self, messages: Messages) -> list[Entry]:
        last = (
            self._uncommitted[-1][0] if self._uncommitted else self.database.value(_LAST_POSITION)
        )
        return [(position, *each) for position, each in enumerate(messages, last + 1)]

    def _defer(self, messages: Messages, numbers: Numbers) -> bool:
        size = self._uncommitted_bytes + sum(len(payload) for _, payload in messages)
        # A little early, so that the reader, which must not pause, seldom has to do it.
        due = (
            size > _UNCOMMITTED_BYTES
            or time.monotonic() - self._committed_at > 0.9 * COMMIT_SECONDS
        )
        if due or not self._recent:
            return False
        if not self._uncommitted:
            self._recent.begin(self._key())
        if not (self._recent.add(messages, numbers) and self._recent.sync(recent.SYNC_SECONDS)):
            return False
        self._uncommitted += self._placed(messages)
        self._numbers |= numbers
        self._uncommitted_bytes = size
        return True

    def _commit(self, messages: Messages, numbers: Numbers) -> None:
        """These, after those that are not committed yet. If it fails, nothing has changed."""
        lasts = [(*key, last) for key, last in (self._numbers | numbers).items()]
        with self.database.transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            entries = self._uncommitted + self._placed(messages)
            # No upsert: SQLite has had them only since 3.24. A replace would rewrite the index.
            update = "UPDATE sequences SET last = ?3 WHERE machine = ?1 AND sensor = ?2"
            if db.executemany(update, lasts).rowcount < len(lasts):
                db.executemany("INSERT OR IGNORE INTO sequences VALUES (?, ?, ?)", lasts)
            rows = bundles.rows_of(entries) if self._uncommitted else entries
            db.executemany("INSERT INTO messages VALUES (?, ?, ?)", rows)
            dropped = self._make_room(db)
        self._uncommitted, self._numbers, self.dropped = [], {}, self.dropped + dropped
        self._uncommitted_bytes, self._committed_at = 0, time.monotonic()

    def _make_room(self, db: sqlite3.Connection) -> int:
        """Returns how many messages it dropped."""
        used, dropped = self.database.used, 0
        if used > self.limit and not self._overflowing:
            log.error("%s is full: its oldest messages are being dropped", self.database.path)
        self._overflowing = used > self.limit * (0.5 if self._overflowing else 1)
        while self.database.used > self.limit and (oldest := _oldest(db)):
            db.execute("DELETE FROM messages WHERE position = ?", [oldest[0]])
            dropped += bundles.count_of(oldest)
        return dropped

    def read(self, after: int, size: int = 2**22, wait: float = 0) -> list[Entry]:
        """The next messages, to about `size` bytes. With none, it first waits `wait` seconds."""
        if wait and self.newest() <= after:
            self._arrived.wait(wait)
        self._arrived.clear()
        entries, query = [], "SELECT * FROM messages WHERE position > ? ORDER BY position"
        with self._lock, self.database.transaction() as db, closing(db.cursor()) as cursor:
            found = self._entries(cursor.execute(query, [after]), after)
            for entry in islice(found, _BATCH_MESSAGES):
                entries.append(entry)
                if (size := size - len(entry[2])) < 0:
                    break
        return entries

    def _entries(self, rows: Iterable[bundles.Row], after: int) -> Iterator[Entry]:
        stored = chain.from_iterable(map(bundles.entries_of, rows))
        yield from (entry for entry in stored if entry[0] > after)
        if self._uncommitted:
            yield from self._uncommitted[max(0, after + 1 - self._uncommitted[0][0]) :]

    def newest(self) -> int:
        with self._lock:
            if self._uncommitted:
                return self._uncommitted[-1][0]
            return self.database.value("SELECT max(position) FROM messages")

    def count(self) -> int:
        with self._lock, self.database.transaction() as db:
            if oldest := _oldest(db):
                return self.newest() - oldest[0] + bundles.count_of(oldest)
            return len(self._uncommitted)

    def discard_through(self, position: int) -> None:
        """A bundle goes only with its last message, and nothing goes before it is committed."""
        with self.database.transaction() as db:
            db.execute("DELETE FROM messages WHERE position <= ?", [position])

    def rename(self, old: str, new: str) -> None:
        """Give a machine's waiting messages and its sequence numbers to another name."""
        self.sync()
        with self.database.transaction() as db:
            found = "SELECT position FROM messages WHERE machine = ? OR machine IS NULL"
            for (position,) in db.execute(found, [old]).fetchall():
                row = db.execute("SELECT * FROM messages WHERE position = ?", [position]).fetchone()
                entries = [
                    (at, new, renamed(payload, new)) if name == old else (at, name, payload)
                    for at, name, payload in bundles.entries_of(row)
                ]
                db.executemany("REPLACE INTO messages VALUES (?, ?, ?)", bundles.rows_of(entries))
            db.execute("UPDATE OR REPLACE sequences SET machine = ? WHERE machine = ?", [new, old])

    def close(self) -> None:
        with self._lock, closing(self.database):
            if self._recent:
                self._recent.close()
                self._recent = None
            with suppress(StorageError, OSError):  # The next to open it finds them in the file.
                self.sync()
                recent.path_beside(self.database.path).unlink(missing_ok=True)


def _oldest(db: sqlite3.Connection) -> bundles.Row | None:
    query = "SELECT * FROM messages ORDER BY position LIMIT 1"
    row: bundles.Row | None = db.execute(query).fetchone()
    return row
