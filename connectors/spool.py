"""A queue on disk, in SQLite. What `append` has returned from survives a crash or a power cut."""

import logging
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from brinell.connectors.wire import Codec
from brinell.core.errors import InputError
from brinell.core.records import Message

VERSION = 1
_BATCH_BYTES = 2**22
_BATCH_MESSAGES = 20_000

_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS identity (only INTEGER PRIMARY KEY, origin INTEGER);
    CREATE TABLE IF NOT EXISTS sequences (
        machine TEXT, sensor TEXT, last INTEGER, PRIMARY KEY (machine, sensor)
    );
    CREATE TABLE IF NOT EXISTS messages (
        position INTEGER PRIMARY KEY AUTOINCREMENT, machine TEXT, payload BLOB
    );
    PRAGMA user_version = {VERSION};
    COMMIT;
"""

log = logging.getLogger(__name__)


class Spool:
    """One thread's connection. Beyond `megabytes`, the oldest messages make room for the new."""

    def __init__(self, path: Path, megabytes: int) -> None:
        self._path, self._limit = path, megabytes * 2**20
        self._overflowing = False
        with self._errors():
            self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
            if (found := self._value("PRAGMA user_version")) > VERSION:
                raise InputError(f"{path}: spool format {found} needs a newer Brinell")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.executescript(_TABLES)
            with self._db:
                fresh = 1 + secrets.randbelow(2**32 - 1)
                self._db.execute("INSERT OR IGNORE INTO identity VALUES (1, ?)", [fresh])
            self.origin = self._value("SELECT origin FROM identity")
            self._page = self._value("PRAGMA page_size")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"{self._path}: {error}") from error

    def _value(self, query: str, *arguments: object) -> int:
        return int(self._db.execute(query, arguments).fetchone()[0] or 0)

    def publish(self, messages: Iterable[Message], codec: Codec) -> None:
        """Number each sensor's messages, in the same transaction that stores them."""
        self.append(
            (part.machine, codec.encode(self._numbered(part)))
            for message in messages
            for part in codec.split(message)
        )

    def _numbered(self, message: Message) -> Message:
        sequence = self._value(
            "INSERT INTO sequences VALUES (?, ?, 1)"
            " ON CONFLICT DO UPDATE SET last = last + 1 RETURNING last",
            message.machine,
            message.sensor,
        )
        return replace(message, origin=self.origin, sequence=sequence)

    def append(self, entries: Iterable[tuple[str, bytes]]) -> None:
        with self._errors(), self._db:
            self._db.executemany("INSERT INTO messages VALUES (NULL, ?, ?)", list(entries))
            self._make_room()

    def _make_room(self) -> None:
        used = self._used()
        if used > self._limit and not self._overflowing:
            log.error("%s is full: its oldest messages are being dropped", self._path)
        self._overflowing = used > self._limit * (0.5 if self._overflowing else 1)
        oldest = "DELETE FROM messages WHERE position = (SELECT min(position) FROM messages)"
        while used > self._limit and self._db.execute(oldest).rowcount:
            used = self._used()

    def _used(self) -> int:
        return (
            self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
        ) * self._page

    def read(self, after: int) -> list[tuple[int, str, bytes]]:
        """The next batch of (position, machine, payload)."""
        entries, size = [], 0
        with self._errors():
            query = "SELECT * FROM messages WHERE position > ? ORDER BY position LIMIT ?"
            cursor = self._db.execute(query, (after, _BATCH_MESSAGES))
            for entry in cursor:
                entries.append(entry)
                size += len(entry[2])
                if size > _BATCH_BYTES:
                    break
            cursor.close()
        return entries

    def newest(self) -> int:
        with self._errors():
            return self._value("SELECT max(position) FROM messages")

    def discard_through(self, position: int) -> None:
        with self._errors(), self._db:
            self._db.execute("DELETE FROM messages WHERE position <= ?", [position])

    def close(self) -> None:
        self._db.close()
