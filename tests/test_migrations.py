"""Migrations are all or nothing, newer formats are refused, and a changed format is noticed."""

import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import stored_plant
from brinell.connectors.database import Database, SqlFormat
from brinell.connectors.model_file import MODEL
from brinell.connectors.state_folder import STATE
from brinell.connectors.store import migrations
from brinell.connectors.store.schema import STORE, TABLES
from brinell.core.packing import unpack_as_stored
from brinell.operators.keyed import SNAPSHOT
from processes import BRINELL, brinell
from stored_plant import RELEASES, Feeder, silent_port


def unpack(release, folder):
    shutil.unpack_archive(release / "stored.tar.xz", folder, filter="data")
    return folder / "state/a"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return [*db.iterdump(), *db.execute("PRAGMA user_version")]


def columns(path):
    query = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c"
    with closing(sqlite3.connect(path)) as db:
        return sorted(db.execute(query))


def snapshots(state):
    with closing(sqlite3.connect(state / "recovery/part-0.sqlite3")) as db:
        found = db.execute("SELECT step_id, state_key, ser_change FROM snaps ORDER BY snap_epoch")
        return {(step, key): pickle.loads(change) for step, key, change in found}


def key_paths(value, path=""):
    if isinstance(value, dict):
        inner = (
            key_paths(v, f"{path}/{k if isinstance(k, str) else '*'}") for k, v in value.items()
        )
    else:
        inner = (key_paths(each, path) for each in value) if isinstance(value, list | tuple) else ()
    return {path}.union(*inner)


def test_a_process_that_is_killed_within_a_migration_leaves_the_store_as_it_was(tmp_path):
    store = unpack(RELEASES[0], tmp_path) / "store.sqlite"
    before = dump(store)
    script = f"""
import os, pathlib
from {Database.__module__} import Database, SqlFormat
from {migrations.__name__} import to_version_2
Database(pathlib.Path({str(store)!r}), SqlFormat("store", to_version_2, lambda db: os._exit(9)), "")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert dump(store) == before
    with pytest.raises(ZeroDivisionError):
        Database(store, SqlFormat("store", migrations.to_version_2, lambda db: 1 / 0), "")
    assert dump(store) == before


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_migrated_store_has_the_tables_of_a_new_one(release, tmp_path):
    paths = unpack(release, tmp_path) / "store.sqlite", tmp_path / "new.sqlite"
    for path in paths:
        Database(path, STORE, TABLES).close()
    assert columns(paths[0]) == columns(paths[1])


@pytest.mark.parametrize("step", ["verdicts", "spool", "results"])
def test_a_snapshot_of_a_newer_version_is_refused_and_kept(tmp_path, step):
    state = unpack(RELEASES[0], tmp_path)
    with closing(sqlite3.connect(state / "recovery/part-0.sqlite3")) as db, db:
        for (step_id, key), saved in snapshots(state).items():
            if step in step_id:
                change = "UPDATE snaps SET ser_change = ? WHERE step_id = ? AND state_key = ?"
                db.execute(change, [pickle.dumps(saved | {"version": 99}), step_id, key])
    before = snapshots(state)
    with silent_port() as port:
        plant, _ = stored_plant.write_box_plant(tmp_path, port, f"http://127.0.0.1:{port}/hook")
        done = brinell("run", plant, timeout=120)
    assert done.returncode == 1
    assert done.stderr.strip().endswith("format 99 needs a newer Brinell")
    assert len(done.stderr.splitlines()) == 1, "no panic of Bytewax"
    assert pickle.dumps(snapshots(state)) == pickle.dumps(before)


def test_the_newest_fixture_is_of_todays_formats(tmp_path, start):
    """If this fails, a stored name has changed: add a migration, and write a new fixture."""
    state = unpack(RELEASES[-1], tmp_path)
    before = snapshots(state)
    assert int((state / "version").read_text()) == STATE.version
    assert dump(state / "store.sqlite")[-1] == (STORE.version,)
    assert (
        unpack_as_stored(MODEL, (tmp_path / "models/lathe.model").read_bytes())[1] == MODEL.version
    )
    assert max(each["version"] for each in before.values()) == SNAPSHOT.version

    with silent_port() as device:
        plant, port = stored_plant.write_box_plant(tmp_path, device, f"http://127.0.0.1:{device}")
        monitor = start(BRINELL, "run", plant)
        feeder = Feeder(tmp_path, stored_plant.shown_by_the_release(tmp_path)["played"])
        for machine in stored_plant.MACHINES:
            feeder.wait(port, machine)
        monitor.stops_cleanly()
    for (step, machine), now in snapshots(state).items():
        if machine not in ("kiln", "oven"):  # These two were stored while they trained.
            assert key_paths(now) == key_paths(before[step, machine])
