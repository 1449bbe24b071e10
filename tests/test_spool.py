import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brinell.connectors.inputs.wire import Codec
from brinell.connectors.spool import bundles, recent
from brinell.connectors.spool.log import SpoolLog
from brinell.connectors.spool.queue import COMMIT_SECONDS, Spool
from brinell.connectors.spool.writer import SpoolWriter
from brinell.connectors.state_folder import StateFolder
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Block, Receipt
from support import blocks, hum, profile

CODEC = Codec({"m": profile(), "n": profile("n")})


def numbers(spool):
    messages = [CODEC.decode(payload) for _, _, payload in spool.read(0)]
    return [(each.machine, each.sequence) for each in messages]


def test_numbering_goes_on_after_emptying_and_reopening(tmp_path):
    first = Spool(tmp_path / "spool", 10)
    first.publish(blocks(hum(2), 256), CODEC)
    first.discard_through(first.newest())
    first.close()
    second = Spool(tmp_path / "spool", 10)
    second.publish(blocks(hum(1)) + blocks(hum(1), machine="n"), CODEC)
    assert numbers(second) == [("m", 3), ("n", 1)]
    assert (second.origin, second.newest()) == (first.origin, 4)


def test_a_full_spool_drops_its_oldest_and_says_so_once(tmp_path, caplog):
    spool = Spool(tmp_path / "spool", 1)
    for block in blocks(hum(1000), 2560):
        spool.publish([block], CODEC)
    assert numbers(spool)[-20:] == [("m", number) for number in range(81, 101)]
    assert len(numbers(spool)) < 27
    assert caplog.text.count("is full") == 1


def test_newer_formats_are_refused_untouched(tmp_path):
    with sqlite3.connect(tmp_path / "spool") as database:
        database.execute("PRAGMA user_version = 99")
    (tmp_path / "version").write_text("99")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for opening in (lambda: Spool(tmp_path / "spool", 1), lambda: StateFolder(tmp_path)):
        with pytest.raises(InputError, match="format 99 needs a newer Brinell"):
            opening()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_it_needs_nothing_of_a_recent_sqlite(tmp_path):
    spool, statements = Spool(tmp_path / "spool", 10), []
    with spool.database.transaction() as db:
        db.set_trace_callback(statements.append)
    spool.publish(blocks(hum(2), 256), CODEC)
    assert any("sequences" in each for each in statements)
    assert not any("RETURNING" in each or "ON CONFLICT" in each for each in statements)


def one_box(folder):
    spool = Spool(folder / "spool", 10)
    return spool, SpoolLog(spool)


def readings(first, count):
    return [
        Block("mn"[at % 2], "s", at * SECOND, np.full((2, 1), at, np.int16))
        for at in range(first, first + count)
    ]


def after_a_cut(folder, recent_bytes=None):
    """The files as they are now, though their spool is still open. A power cut may undo writes."""
    copy = shutil.copytree(folder, mkdtemp(dir=folder.parent), dirs_exist_ok=True)
    if recent_bytes is not None:
        (Path(copy) / "spool-recent").write_bytes(recent_bytes)
    return Spool(Path(copy) / "spool", 10)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.text(max_size=3), st.binary(max_size=9)), min_size=32, max_size=60),
    st.integers(1, 2**60),
)
def test_a_bundle_gives_back_any_messages_in_order(messages, first):
    entries = [(position, *each) for position, each in enumerate(messages, first)]
    (row,) = bundles.rows_of(entries)
    assert (bundles.entries_of(row), bundles.count_of(row)) == (entries, len(entries))


def test_a_crash_loses_nothing_that_was_read_and_repeats_nothing(tmp_path):
    spool, log = one_box(tmp_path)
    read, rng = [], np.random.default_rng(0)
    for _ in range(25):
        spool.publish(readings(len(read), rng.integers(1, 40)), CODEC)
        if rng.random() < 0.3:
            spool.sync()
        while payloads := log.fetch(rng.integers(600), 0):
            read += payloads
        with closing(after_a_cut(tmp_path)) as again:
            assert [payload for _, _, payload in again.read(0)] == read
            assert again.count() == spool.count() == len(read)
            again.publish(readings(0, 1), CODEC)
            sequence = [number for machine, number in numbers(again) if machine == "m"]
            assert sequence == list(range(1, len(sequence) + 1))
    assert spool.database.value("SELECT count(*) FROM messages") < len(read) / 2


def test_a_power_cut_loses_only_what_nothing_depends_on(tmp_path, monkeypatch):
    spool, log = one_box(tmp_path)
    writer, now = SpoolWriter(spool, CODEC), time.monotonic()

    def later():
        monkeypatch.setattr(time, "monotonic", lambda: now + 2 * COMMIT_SECONDS)
        log.fetch(0, 0)

    acknowledge, command = partial(writer.write, [Receipt("m", 0)]), partial(spool.append, [])
    for turn, depend in enumerate([log.snapshot, acknowledge, command, later]):
        writer.write(readings(50 * turn, 50))
        with closing(after_a_cut(tmp_path, recent_bytes=b"")) as again:
            assert again.newest() == 50 * turn
        depend()
        with closing(after_a_cut(tmp_path, recent_bytes=b"")) as again:
            assert again.newest() == 50 * (turn + 1)


def test_a_power_cut_takes_at_most_two_seconds_of_samples(tmp_path, monkeypatch):
    clock, synced, file = [0.0], [b""], tmp_path / "spool-recent"
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(recent, "_sync_data", lambda _: synced.append(file.read_bytes()))
    (spool, log), published, rng = one_box(tmp_path), [], np.random.default_rng(0)
    for tick in range(400):
        clock[0] = tick / 10
        if tick % 100 < 60 and rng.random() < 0.5:
            spool.publish(readings(len(published), 1), CODEC)
            published.append(clock[0])
        log.fetch(0, 0)
        if tick % 7 == 0:
            with closing(after_a_cut(tmp_path, recent_bytes=synced[-1])) as again:
                assert again.newest() >= sum(each <= clock[0] - 2 for each in published)
    assert len(synced) < 40, "an SD card wears with each"


def test_a_torn_batch_is_left_out_with_all_after_it(tmp_path):
    (spool, _), file = one_box(tmp_path), tmp_path / "spool-recent"
    spool.publish(readings(0, 5), CODEC)
    whole = file.stat().st_size
    for first in (5, 10):
        spool.publish(readings(first, 5), CODEC)
    with file.open("r+b") as torn:
        torn.seek(whole + 12)
        torn.write(bytes(8))
    assert after_a_cut(tmp_path).newest() == 5


def test_a_rename_reaches_into_bundles(tmp_path):
    spool, _ = one_box(tmp_path)
    spool.publish(readings(0, 100), CODEC)
    spool.rename("m", "pump")
    codec = Codec({"pump": profile("pump"), "n": profile("n")})
    spool.publish([replace(readings(0, 1)[0], machine="pump")], codec)
    found = [(machine, codec.decode(payload)) for _, machine, payload in spool.read(0)]
    assert [machine for machine, _ in found] == [each.machine for _, each in found]
    assert [each.sequence for machine, each in found if machine == "pump"] == list(range(1, 52))
