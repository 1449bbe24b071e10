"""Opening the SQLite files of a state folder."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brinell.core.errors import InputError


class Database:
    """One connection that threads take in turn. A commit survives a crash or a power cut."""

    def __init__(self, path: Path, kind: str, version: int, tables: str) -> None:
        self.path, self._lock, self._durable = path, threading.RLock(), True
        with naming_errors(path):
            self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
            found = self.value("PRAGMA user_version")
            if found > version:
                self._db.close()
                raise InputError(f"{path}: {kind} format {found} needs a newer Brinell")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if not found:
                self._db.executescript(
                    f"""BEGIN IMMEDIATE; {tables}
                    CREATE TABLE identity (origin INTEGER);
                    INSERT INTO identity VALUES ({1 + secrets.randbelow(2**32 - 1)});
                    PRAGMA user_version = {version}; COMMIT;"""
                )
        self.origin = self.value("SELECT origin FROM identity")
        """Tells the numbers that this file gave out from those of any other."""
        self._page = self.value("PRAGMA page_size")

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """One that is not `durable` survives a power cut only once a later one has written."""
        with self._lock, naming_errors(self.path):
            if durable != self._durable and not self._db.in_transaction:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with self._db:
                yield self._db

    def value(self, query: str, *arguments: object) -> int:
        with self._lock, naming_errors(self.path):
            row = self._db.execute(query, arguments).fetchone()
        return int(row[0] or 0) if row else 0

    @property
    def used(self) -> int:
        """Bytes. The file itself does not shrink: its free pages are used again."""
        return (self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")) * self._page

    def close(self) -> None:
        with self._lock:
            self._db.close()


class StorageError(InputError):
    pass


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StorageError(f"{path}: {error}") from error
