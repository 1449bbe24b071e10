"""Damaged state is refused with a remedy, and the remedy keeps all that can be read."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import numpy as np
import pyarrow.parquet as pq
import pytest
from starlette.applications import Starlette
from test_released import Box, assert_history_is_whole

from brinell.connectors.salvage import is_sound, salvage
from brinell.connectors.web import server
from brinell.connectors.web.guard import Access
from processes import BRINELL, brinell, free_port, status
from stored_plant import RELEASES, silent_port, write_box_plant

PAGE = 4096


@pytest.fixture
def stored(tmp_path):
    """The folder of a stored plant, its plant file and its device's port."""
    shutil.unpack_archive(RELEASES[0] / "stored.tar.xz", tmp_path, filter="data")
    with silent_port() as device:
        yield tmp_path, write_box_plant(tmp_path, device, f"http://127.0.0.1:{device}")[0], device


def overwrite(path, offset, size):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * size)


def assert_refused(plant, *words):
    done = brinell("run", plant, timeout=120)
    (said,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert all(each in said for each in (*words, "brinell repair")), said


@pytest.mark.parametrize("seed", range(4))
def test_salvage_loses_only_the_rows_of_damaged_pages(tmp_path, seed):
    path, rng = tmp_path / "damaged", np.random.default_rng(seed)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB)")
        db.executemany("INSERT INTO t VALUES (?, ?)", ((3 * n, bytes(400)) for n in range(2000)))
        db.execute("PRAGMA user_version = 1")
    pages = path.stat().st_size // PAGE
    for page in rng.choice(range(4, pages), 5, replace=False):
        overwrite(path, int(page) * PAGE, PAGE)
    os.truncate(path, (pages - seed) * PAGE)
    assert not is_sound(path)
    assert salvage(path, tmp_path / "new")
    assert is_sound(tmp_path / "new")
    with closing(sqlite3.connect(tmp_path / "new")) as db:
        # A page holds ten rows.
        assert 2000 - 10 * (5 + seed) <= db.execute("SELECT count(*) FROM t").fetchone()[0] < 2000
        assert db.execute("SELECT seq FROM sqlite_sequence").fetchall() == [(5997,)]


def test_a_damaged_snapshot_costs_only_its_machine_its_baseline(stored, start):
    folder, plant, device = stored
    with closing(sqlite3.connect(folder / "state/a/recovery/part-0.sqlite3")) as db, db:
        where = "step_id LIKE '%verdicts' AND state_key = 'mixer'"
        db.execute(f"UPDATE snaps SET ser_change = substr(ser_change, 1, 900) WHERE {where}")
    store = folder / "state/a/store.sqlite"
    with closing(sqlite3.connect(store)) as db:
        (index,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'events_in_time'")
    overwrite(store, (index[0] - 1) * PAGE, PAGE)
    assert_refused(plant, "recovery", "damaged")

    said = brinell("repair", plant, check=True).stdout
    assert "store.sqlite: kept" in said
    assert "keep their history and named faults: mixer\n" in said
    assert len(list(folder.glob("state/a/damaged-*/**/*.sqlite*"))) >= 2
    assert "Nothing in" in brinell("repair", plant, check=True).stdout

    box = Box(folder, device, start)
    before = box.before["machines"]
    for key in ("incident", "acknowledged"):
        assert box.machine("pump")[key] == before["pump"][key]
    assert_history_is_whole(before["pump"], box.machine("pump"))
    assert box.play("pump", "normal", 90)["incident"] is None
    mixer = box.play("mixer", "normal", 20)
    assert (mixer["warmup"] < 1, mixer["conditions"]) == (True, [])
    assert mixer["names"] == before["mixer"]["names"] == {"Overheat": True}
    assert len(mixer["incidents"]) == len(before["mixer"]["incidents"])
    assert "another monitor" in brinell("repair", plant).stderr


def test_an_emptied_store_is_refused(stored):
    folder, plant, _ = stored
    os.truncate(folder / "state/a/store.sqlite", 0)
    assert_refused(plant, "store.sqlite is empty")
    assert "is empty" in brinell("export", plant, "--out", folder / "a.csv").stderr
    assert "starts empty" in brinell("repair", plant, check=True).stdout


def test_with_its_snapshots_gone_a_line_keeps_its_history_and_stores_no_window_twice(stored, start):
    folder, plant, device = stored
    shutil.rmtree(folder / "state/a/recovery")
    assert_refused(plant, "recovery is missing")
    brinell("repair", plant, check=True)
    box = Box(folder, device, start)
    box.monitor.stops_cleanly()
    brinell("export", plant, "--out", folder / "now.parquet", check=True)
    then, now = (
        [
            (row["machine"], row["time"])
            for row in pq.read_table(path, columns=["machine", "time"]).to_pylist()
        ]
        for path in (folder / "export.parquet", folder / "now.parquet")
    )
    assert set(then) <= set(now)
    assert len(set(now)) == len(now)


def test_a_fault_that_is_there_when_its_baseline_is_lost_is_not_learned_as_normal(stored, start):
    folder, plant, device = stored
    shutil.rmtree(folder / "state/a/recovery")
    assert "only after maintenance: pump\n" in brinell("repair", plant, check=True).stdout
    box = Box(folder, device, start)

    def for_a_warmup(state):
        return [box.play("pump", state, 80) for _ in range(4)][-1]

    before, pump = box.before["machines"]["pump"], for_a_warmup("outer")
    assert (pump["incident"], pump["level"]) == (before["incident"], before["level"])
    assert (pump["alarm"], pump["warmup"]) == (True, 0)
    assert not pump["incidents"][0]["resolved"]
    number = max(each["number"] for each in pump["commands"])
    assert "nothing to go back to" in brinell("undo", "pump", number, "--plant", plant).stderr

    box.tell("pump", "reset")
    pump = for_a_warmup("normal")
    assert (pump["incident"], pump["alarm"], pump["warmup"]) == (None, False, 1)
    assert pump["incidents"][0]["resolved"]
    assert box.play("pump", "outer", 30)["incident"] not in (None, before["incident"])


def test_export_and_backup_read_a_folder_that_cannot_be_written_and_replace_no_input(stored):
    folder, plant, _ = stored
    for path in (folder / "state/a", folder / "state/a/recovery"):
        path.chmod(0o555)
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] * (os.geteuid() == 0)
    for command, out in (("export", "now.parquet"), ("backup", "copy")):
        subprocess.run([*as_a_user, BRINELL, command, plant, "--out", folder / out], check=True)
    assert not (folder / "state/a/store.sqlite-shm").exists()
    assert len(pq.read_table(folder / "now.parquet")) == len(
        pq.read_table(folder / "export.parquet")
    )
    assert is_sound(folder / "copy/a/recovery/part-0.sqlite3")
    assert "never replaces" in brinell("backup", plant, "--out", folder / "copy").stderr
    for own in (plant, folder / "state/a/store.sqlite"):
        flags = "--machine", "pump", "--conditions", "--force", "--out", own
        assert "write the results elsewhere" in brinell("export", plant, *flags).stderr


def test_idle_connections_do_not_fail_the_health_check():
    port, app = free_port(), Starlette(routes=server.health_routes(str, str))
    with server.serving(app, Access(), server.listen("127.0.0.1", port)), ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            for _ in range(300)
        ]
        assert status(port, "/healthz") == 200
        assert idle[0].recv(1) == b"", "the oldest has made room"
