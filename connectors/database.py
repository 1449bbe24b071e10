"""Opening the SQLite files of a state folder."""

import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from brinell.core.errors import InputError, naming
from brinell.core.formats import Format

SqlFormat = Format[sqlite3.Connection, []]
REMEDY = "Put back a backup, or run brinell repair to keep all that can be read"
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_PAGE_BYTES = 2048
"""A change writes each page that it touches twice, and most change only a few bytes of one."""
_BUSY_SECONDS = 60


class Database:
    """One connection that threads take in turn. A commit survives a crash or a power cut."""

    def __init__(self, path: Path, kind: SqlFormat, tables: str) -> None:
        self.path, self._lock, self._durable = path, threading.RLock(), True
        with naming_errors(path):
            self._db = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
            try:
                found = _version(self._db, path, kind)
            except InputError:
                self._db.close()
                raise
            self._db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")  # Only a new file takes it.
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if not found:
                self._db.executescript(
                    f"""BEGIN IMMEDIATE; {tables}
                    CREATE TABLE identity (origin INTEGER);
                    INSERT INTO identity VALUES ({_random_origin()});
                    PRAGMA user_version = {kind.version}; COMMIT;"""
                )
            elif found < kind.version:
                _migrate(self._db, kind, found)
        self.origin = self.value("SELECT origin FROM identity")
        """Tells the numbers that this file gave out from those of any other."""
        self.page_size = self.value("PRAGMA page_size")
        self._log_limit = float("inf")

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
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return pages * self.page_size

    def limit_log(self, size: int) -> None:
        """Keep the write-ahead log well under `size` bytes. See `has_room_in_log`."""
        self._log_limit = size
        with self.transaction() as db:
            # The longer the log, the more changes to one page are copied to the file as one.
            db.execute(f"PRAGMA wal_autocheckpoint = {min(2**25, size // 4) // self.page_size}")
            db.execute(f"PRAGMA journal_size_limit = {min(2**26, size // 2)}")
            db.execute("PRAGMA secure_delete = FAST")  # Or each freed page is logged, as zeros.
            db.execute("PRAGMA temp_store = MEMORY")  # For the journal of each statement.

    def has_room_in_log(self, share: float = 0.75) -> bool:
        """Whether it is within this share of its limit, or could be emptied.

        SQLite cannot reuse its log while a reader has an older view.
        """
        wal = self.path.with_name(f"{self.path.name}-wal")
        return wal.stat().st_size <= share * self._log_limit or self._empty_log()

    def _empty_log(self) -> bool:
        with self._lock, naming_errors(self.path):
            self._db.execute("PRAGMA busy_timeout = 0")  # Other threads need the connection.
            try:
                return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def vacuum(self) -> None:
        """Give free pages back to the disk."""
        with self.transaction() as db:
            db.execute("PRAGMA temp_store = FILE")  # It makes a copy of the whole.
            db.execute("VACUUM")
            db.execute("PRAGMA temp_store = MEMORY")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._db.close()


def _random_origin() -> int:
    return 1 + secrets.randbelow(2**32 - 1)


def new_origin(path: Path) -> bool:
    """Give a salvaged file one if its own was lost, and say whether it was."""
    with closing(sqlite3.connect(path)) as db, db:
        add = "INSERT INTO identity SELECT ? WHERE NOT EXISTS (SELECT 1 FROM identity)"
        return db.execute(add, [_random_origin()]).rowcount > 0


@contextmanager
def connect_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """To read beside a write-ahead log, SQLite must find its index file or be able to make one."""
    wal, index = (path.with_name(f"{path.name}-{end}") for end in ("wal", "shm"))
    with ExitStack() as stack:
        mode = "mode=ro"
        if not (index.exists() or os.access(path.parent, os.W_OK)):
            if wal.exists():
                folder = stack.enter_context(TemporaryDirectory(prefix="brinell-"))
                path = Path(shutil.copy(path, folder))
                shutil.copy(wal, folder)
            else:
                mode = "immutable=1"
        address = f"{path.resolve().as_uri()}?{mode}"
        yield stack.enter_context(
            closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS))
        )


@contextmanager
def read_only(path: Path, kind: SqlFormat) -> Iterator[sqlite3.Connection]:
    """An older release may still be using the file, so its format is migrated in a copy."""
    with naming_errors(path), ExitStack() as stack:
        db = stack.enter_context(connect_read_only(path))
        if not (found := _version(db, path, kind)):
            raise StorageError(f"{path} is empty. {REMEDY}")
        if found < kind.version:
            copy = stack.enter_context(closing(sqlite3.connect("")))  # A temporary file.
            db.backup(copy)
            _migrate(db := copy, kind, found)
        db.execute("BEGIN")  # One consistent view, though the monitor goes on writing.
        yield db


def _version(db: sqlite3.Connection, path: Path, kind: SqlFormat) -> int:
    """0 for a new file."""
    (found,) = db.execute("PRAGMA user_version").fetchone()
    with naming(path):
        kind.check(found or 1)
    return int(found)


def _migrate(db: sqlite3.Connection, kind: SqlFormat, found: int) -> None:
    """In one transaction. So a migration must not call `executescript`, which commits."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        kind.migrate(db, found)
        db.execute(f"PRAGMA user_version = {kind.version}")


class StorageError(InputError):
    pass


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
        raise StorageError(f"{path}: {error}{f'. {REMEDY}' * damaged}") from error
