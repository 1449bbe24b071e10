"""Bytewax's recovery file, read directly: Bytewax meets any damage in it with a Rust panic.

This relies on the tables of the pinned Bytewax: `snaps` holds each step's pickled state by key and
epoch, and `exs` and `fronts` say up to which epoch those are complete.
"""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from brinell.connectors.database import REMEDY, connect_read_only, naming_errors
from brinell.connectors.salvage import is_sound, readable_rows
from brinell.core.errors import InputError, naming
from brinell.core.formats import Format
from brinell.core.records import State

FILE = "part-0.sqlite3"
_MACHINES = "monitor.machines"
"""The step that holds each machine's state."""
_STEPS_OF_VERSION_1 = "monitor.windows", "monitor.join", "monitor.lstm", "monitor.verdicts"
_CAN_READ = sqlite3.sqlite_version_info >= (3, 37)
"""Bytewax brings its own SQLite, and makes STRICT tables, which an older one takes for damage."""

Snapshots = dict[tuple[str, str], bytes]
"""By step and key."""
_Dated = dict[tuple[str, str], tuple[int, bytes]]
"""Each with its epoch."""
_ADD = "REPLACE INTO snaps (step_id, state_key, snap_epoch, ser_change) VALUES (?, ?, ?, ?)"


class DamagedSnapshotsError(InputError):
    pass


def require_readable() -> None:
    if not _CAN_READ:
        raise InputError(
            f"this needs SQLite 3.37 or later, and Python has {sqlite3.sqlite_version}"
        )


def check(folder: Path, format_of: Callable[[str], Format[Any, ...]]) -> None:
    """Refuse snapshots that are damaged, or newer than the format of their step."""
    if not _CAN_READ:
        return
    damaged = DamagedSnapshotsError(f"{folder}: its snapshots are damaged. {REMEDY}")
    if not is_sound(folder / FILE):
        raise damaged
    with connect_read_only(folder / FILE) as db:
        for step, change in db.execute(
            "SELECT step_id, ser_change FROM snaps WHERE ser_change NOTNULL"
        ):
            if (version := _version(change)) is None:
                raise damaged
            with naming(folder):
                format_of(step.rpartition(".")[2]).check(version)


def _version(change: bytes) -> int | None:
    try:
        return int(pickle.loads(change)["version"])
    except Exception:  # Damaged bytes can make pickle raise anything.
        return None


def readable(folder: Path) -> Snapshots:
    """The newest of each that can be read, leaving out an epoch that was not completed."""
    with suppress(sqlite3.DatabaseError), connect_read_only(folder / FILE) as db:
        db.execute("PRAGMA writable_schema = ON")
        return {key: change for key, (_, change) in _one_for_each_machine(_newest(db)).items()}
    return {}


def _newest(db: sqlite3.Connection) -> _Dated:
    runs = {number: epoch for _, number, _, epoch in readable_rows(db, "exs")}
    fronts = [(number, epoch) for _, number, _, epoch in readable_rows(db, "fronts")]
    last = max([*runs, *(number for number, _ in fronts)], default=0)
    ends = (epoch for number, epoch in fronts if number == last)
    end, found = min(ends, default=runs.get(last, 2**62) if fronts else 2**62), _Dated()
    with suppress(sqlite3.DatabaseError):
        for _, step, key, epoch, change in readable_rows(db, "snaps"):
            if _version(change) is not None and isinstance(epoch, int) and epoch < end:
                found[step, key] = max(found.get((step, key), (0, b"")), (epoch, change))
    return found


def _one_for_each_machine(found: _Dated) -> _Dated:
    """Version 1 had an operator for each step. Their states are migrated as they are restored."""
    apart = defaultdict[str, dict[str, tuple[int, bytes]]](dict)
    for step, key in [each for each in found if each[0] in _STEPS_OF_VERSION_1]:
        apart[key][step.rpartition(".")[2]] = found.pop((step, key))
    for machine, parts in apart.items():
        steps = {step: pickle.loads(change) for step, (_, change) in parts.items()}
        version = max(each["version"] for each in steps.values())
        change = pickle.dumps({"version": version, "machine": machine, "steps": steps})
        found[_MACHINES, machine] = max(epoch for epoch, _ in parts.values()), change
    return found


def upgrade(folder: Path) -> None:
    """In one transaction, give each machine the one snapshot that today's flow looks for."""
    outdated = f"FROM snaps WHERE step_id IN {_STEPS_OF_VERSION_1}"
    with naming_errors(folder / FILE), closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute("PRAGMA writable_schema = ON")  # It lets an old SQLite use STRICT tables.
        if db.execute(f"SELECT 1 {outdated}").fetchone():
            found = _one_for_each_machine(_newest(db)).items()
            db.executemany(_ADD, ((*key, *dated) for key, dated in found if key[0] == _MACHINES))
            db.execute(f"DELETE {outdated}")


def write(folder: Path, snapshots: Snapshots) -> None:
    """Into a new recovery folder, as if a first run had left them after one epoch."""
    with closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute("INSERT INTO exs (ex_num, worker_count, resume_epoch) VALUES (0, 1, 1)")
        db.execute("INSERT INTO fronts (ex_num, worker_index, worker_frontier) VALUES (0, 0, 2)")
        db.executemany(_ADD, ((*key, 1, change) for key, change in snapshots.items()))


def learned(snapshots: Snapshots) -> dict[str, State]:
    """The snapshot of each machine's `verdicts` step, where there is one."""
    of_machines = {
        key: saved for (step, key), saved in snapshots.items() if step.endswith(".machines")
    }
    steps = {machine: pickle.loads(saved)["steps"] for machine, saved in of_machines.items()}
    return {machine: own["verdicts"] for machine, own in steps.items() if "verdicts" in own}
