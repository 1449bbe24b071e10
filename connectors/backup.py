"""Copying a state folder as of one moment, while its monitor runs or not."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from brinell.connectors import snapshots
from brinell.connectors.database import connect_read_only, naming_errors
from brinell.core.errors import InputError

_TRIES = 20


def copy_state(folder: Path, out: Path) -> None:
    """Into a new folder, which can take the place of the original."""
    snapshots.require_readable()
    recovery, store = folder / "recovery" / snapshots.FILE, folder / "store.sqlite"
    if not (recovery.exists() and store.exists()):
        raise InputError(f"{folder}: no state is there. Has this line run on this computer?")
    # The order matters. A resume cuts the store back to the snapshot, and reads again from the
    # spool all that came after it. So each must be at least as new as the one before.
    paths = [recovery, store, *sorted(set(folder.glob("*.sqlite")) - {store})]
    (out / "recovery").mkdir(parents=True)
    with ExitStack() as stack:
        for path, source in zip(paths, _freeze(stack, paths), strict=True):
            copy = out / path.relative_to(folder)
            with naming_errors(copy), closing(sqlite3.connect(copy)) as db:
                source.backup(db)
            source.rollback()  # Until then, the monitor cannot reuse that file's log.
    for path in paths:
        with naming_errors(path), closing(sqlite3.connect(out / path.relative_to(folder))) as db:
            if (found := db.execute("PRAGMA quick_check(1)").fetchone()) != ("ok",):
                raise InputError(f"{path} is damaged, so no backup was made: {found[0]}")
    for path in [folder / "version", *folder.glob("evidence/**/*.parquet")]:
        copy = out / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # The monitor may have pruned it meanwhile.
            shutil.copy2(path, copy)
            with copy.open("rb") as file:
                os.fsync(file.fileno())


def _freeze(stack: ExitStack, paths: list[Path]) -> list[sqlite3.Connection]:
    """A read transaction on each, all begun between one snapshot and the next."""
    with naming_errors(paths[0].parents[1]):
        witness, *sources = (stack.enter_context(connect_read_only(p)) for p in [paths[0], *paths])
        for _ in range(_TRIES):
            before = witness.execute("PRAGMA data_version").fetchone()
            for db in sources:
                db.rollback()
                db.execute("BEGIN")
                db.execute("SELECT count(*) FROM sqlite_master").fetchone()
            if witness.execute("PRAGMA data_version").fetchone() == before:
                return sources
    raise InputError(f"{paths[0]} changes too often to be copied: stop the monitor first")
