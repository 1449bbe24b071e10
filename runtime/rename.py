"""Giving a machine's learning, history and names to the name that it has in the plant file now."""

import pickle
import sqlite3
from contextlib import ExitStack, closing

from brinell.connectors import snapshots
from brinell.connectors.database import Database
from brinell.connectors.spectra import archive
from brinell.connectors.spool.queue import Spool
from brinell.connectors.state_folder import StateFolder
from brinell.connectors.store.migrations import count_usage
from brinell.connectors.store.schema import STORE, TABLES
from brinell.core.errors import InputError
from brinell.core.settings.plant import Plant
from brinell.flows.monitor import check_snapshots

_OF_MACHINES = "chunks", "events", "commands"
_OF_OPERATORS = "substr(step_id, instr(step_id, '.') + 1) NOT IN ('kafka', 'spool', 'results')"
"""The keys of a flow's input and output are no machines' names."""


def rename(plant: Plant, line: str, old: str, new: str, replace: bool = False) -> None:
    """Each file changes in one transaction, so a rename that was cut short can be run again."""
    snapshots.require_readable()
    if old in plant.lines[line].machines:
        raise InputError(f"line {line} still has a machine {old!r}: rename it in the plant file")
    if not (plant.state / line / "recovery").exists():
        raise InputError(f"{plant.state / line}: no state is there")
    state = StateFolder(plant.state / line)
    with ExitStack() as stack:
        stack.enter_context(state.held_by("monitor"))
        check_snapshots(state.snapshots)
        store = stack.enter_context(closing(Database(state.store, STORE, TABLES)))
        learned = stack.enter_context(closing(sqlite3.connect(state.snapshots / snapshots.FILE)))
        stored = {name for name in (old, new) if _is_stored(store, name)}
        keys = {
            key for (key,) in learned.execute(f"SELECT state_key FROM snaps WHERE {_OF_OPERATORS}")
        }
        if old not in stored | keys:
            raise InputError(f"line {line} has nothing stored of a machine {old!r}")
        if _has_backlog(learned):
            raise InputError(
                "some history is not yet stored, because another program held a read of the store "
                "open. End that read, and run the monitor once under the old name"
            )
        if not replace and any({old, new} <= each for each in (stored, keys)):
            raise InputError(
                f"{new} has already run under that name. Give --replace to delete what it has "
                f"learned and stored since, and put that of {old} in its place"
            )
        # On Kafka the samples' spool is the gateway's, and what it holds is as good as sent.
        with closing(
            Spool(state.spool("commands" if plant.kafka else "signals"), plant.spool_megabytes)
        ) as spool:
            spool.rename(old, new)
        archive.rename(state.path, old, new)
        if old in stored:
            _rename_history(store, old, new)
        if old in keys:
            _rename_snapshots(learned, old, new)


def _has_backlog(learned: sqlite3.Connection) -> bool:
    last = "SELECT ser_change FROM snaps WHERE step_id LIKE '%.results' ORDER BY snap_epoch DESC"
    found = learned.execute(f"{last} LIMIT 1").fetchone()
    return bool(found and found[0] and isinstance(pickle.loads(found[0])["chunk"], dict))


def _is_stored(store: Database, machine: str) -> bool:
    return any(store.value(f"SELECT 1 FROM {t} WHERE machine = ?", machine) for t in _OF_MACHINES)


def _rename_history(store: Database, old: str, new: str) -> None:
    """Events keep their ids, which others may have noted."""
    with store.transaction() as db:
        for table in _OF_MACHINES:
            db.execute(f"DELETE FROM {table} WHERE machine = ?", [new])
            db.execute(f"UPDATE {table} SET machine = ?2 WHERE machine = ?1", [old, new])
        bodies = "UPDATE events SET body = json_set(body, '$.machine', ?1) WHERE machine = ?1"
        db.execute(bodies, [new])
        count_usage(db)


def _rename_snapshots(db: sqlite3.Connection, old: str, new: str) -> None:
    def with_new_name(change: bytes | None) -> bytes | None:
        return change and pickle.dumps(_named(pickle.loads(change), old, new))

    db.create_function("renamed", 1, with_new_name)
    with db:
        db.execute(f"DELETE FROM snaps WHERE state_key = ? AND {_OF_OPERATORS}", [new])
        db.execute(
            "UPDATE snaps SET state_key = ?2, ser_change = renamed(ser_change)"
            f" WHERE state_key = ?1 AND {_OF_OPERATORS}",
            [old, new],
        )


def _named(state: object, old: str, new: str) -> object:
    """A snapshot names its machine, and so does each record in it."""
    if isinstance(state, list):
        return [_named(each, old, new) for each in state]
    if not isinstance(state, dict):
        return state
    named = {key: _named(value, old, new) for key, value in state.items()}
    is_its = isinstance(state.get("machine"), str) and state["machine"] == old
    return named | {"machine": new} if is_its else named
