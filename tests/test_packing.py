"""What the store keeps of a window: everything, but for the noise in calm, computed features."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brinell.connectors.store.chunks import packing
from brinell.connectors.store.reader import reading_store
from brinell.connectors.store.schema import CHUNK_WINDOWS, Shape
from brinell.connectors.store.writer import StoreWriter
from brinell.core.records import SECOND
from brinell.core.settings.retention import Retention
from support import profile

SENSORS = {
    "v": {"rate": 6400, "window": {"length": 256}, "channels": {"x": {"unit": "g"}}},
    "s": {"channels": {"t": {}}},
}
PROFILES = {name: profile(name, sensors=SENSORS) for name in "abc"}
SHAPE = Shape.of(PROFILES["a"])
WIDTH = len(SHAPE.rounded)
seeds = st.integers(0, 2**32)
quick = settings(max_examples=60, deadline=None, derandomize=True)


def calm(count, seed=0):
    rng, records = np.random.default_rng(seed), SHAPE.blank(count)
    records["time"] = records["end"] = np.arange(count) * SECOND
    records["exact"], records["score"] = rng.normal(size=(count, 1)), rng.random(count)
    records["rounded"] = 10.0 ** rng.integers(-9, 9, WIDTH) * rng.normal(20, 1, (count, WIDTH))
    return records


def through(records, rounding=True):
    (frame,) = packing.pack(SHAPE, records[None].copy(), rounding)
    return packing.unpack(SHAPE, frame, len(records))


def stored(path, machine):
    with reading_store(path) as store:
        return np.frombuffer(b"".join(row["records"] for row in store.chunks(machine)), SHAPE.dtype)


@quick
@given(seeds, st.integers(1, CHUNK_WINDOWS))
def test_any_bytes_come_back_without_rounding(seed, count):
    data = np.random.default_rng(seed).bytes(count * SHAPE.dtype.itemsize)
    assert through(np.frombuffer(data, SHAPE.dtype), rounding=False).tobytes() == data


@quick
@given(seeds, st.integers(16, CHUNK_WINDOWS), st.floats(width=32))
def test_rounding_is_within_the_noise_whatever_one_window_holds(seed, count, odd):
    records = calm(count, seed)
    before, usual = records["rounded"], np.abs(np.diff(records["rounded"], axis=0)).mean(axis=0)
    before[seed % count, ::2], before[:, 1] = odd, 7.1
    before[:, 3] = np.random.default_rng(seed).lognormal(0, 2, count)
    back = through(records)
    after, ordinary = back["rounded"].copy(), np.arange(count) != seed % count
    error, plain = np.abs(after[ordinary] - before[ordinary]), np.arange(WIDTH) > 3
    assert (error <= 0.35 * usual)[:, plain].all()
    assert error.any()
    np.testing.assert_array_equal(np.isfinite(after), np.isfinite(before))
    np.testing.assert_array_equal(after[:, 1], before[:, 1])
    np.testing.assert_allclose(after[:, 3], before[:, 3], rtol=0.13)
    back["rounded"] = before
    assert back.tobytes() == records.tobytes()


def test_rounding_adds_little_variance_and_saves_most_of_the_room():
    records = calm(CHUNK_WINDOWS)
    error = (through(records)["rounded"] - records["rounded"]) / records["rounded"].std(axis=0)
    assert (error**2).mean() < 0.03
    assert (error[:, SHAPE.is_level] ** 2).mean() < 0.0002
    (frame,) = packing.pack(SHAPE, records[None].copy(), True)
    assert len(frame) < records.nbytes / 4


@pytest.mark.parametrize(("field", "value"), [("alarm", True), ("score", 1.01), ("faults", 1)])
def test_a_chunk_with_anything_unusual_keeps_every_digit(field, value):
    records = calm(100)
    records[field][70] = value
    assert through(records).tobytes() == records.tobytes()


@settings(quick, max_examples=10)
@given(seeds)
def test_machines_may_come_in_any_order_and_be_read_at_any_time(tmp_path_factory, seed):
    path, rng = tmp_path_factory.mktemp("store") / "store", np.random.default_rng(seed)
    records, machines = calm(3000, seed), rng.choice(list(PROFILES), 3000)
    baselines = np.arange(3000) // 700 % 2  # It comes back, as after an undo.
    with closing(StoreWriter(path, PROFILES, Retention(round_features=False))) as store:
        series = np.array(list(map(store.series.number, machines, baselines.tolist(), [()] * 3000)))
        for part in np.split(np.arange(3000), np.sort(rng.integers(3000, size=12))):
            store.hold(series[part], records[part])
            if len(part) and rng.random() < 0.3:
                store.flush("b", "c")
                assert len(stored(path, "b")) == (machines[: part[-1] + 1] == "b").sum()
        store.checkpoint()
    for name in PROFILES:
        assert stored(path, name).tobytes() == records[machines == name].tobytes()
        with reading_store(path) as reader:
            found = [
                row["baseline_id"] for row in reader.chunks(name) for _ in range(row["windows"])
            ]
        assert found == baselines[machines == name].tolist()


def test_a_flow_that_reads_its_input_again_stores_only_what_is_new(tmp_path):
    path, records = tmp_path / "store", calm(300)
    with closing(StoreWriter(path, PROFILES, Retention(round_features=False))) as store:
        for name, count in (("a", 100), ("b", 250)):
            store.hold(np.full(count, store.series.number(name, 0, ())), records[:count])
        store.keep_history()
        store.resume(None)
        for part in np.split(records, 2):
            for name in PROFILES:
                store.hold(np.full(150, store.series.number(name, 0, ())), part)
            store.flush()
    assert all(stored(path, name).tobytes() == records.tobytes() for name in PROFILES)


def test_a_damaged_chunk_is_left_out_and_named(tmp_path, caplog):
    path, records = tmp_path / "store", calm(2 * CHUNK_WINDOWS)
    with closing(StoreWriter(path, PROFILES, Retention())) as store:
        store.hold(np.full(len(records), store.series.number("a", 0, ())), records)
        store.checkpoint()
    with closing(sqlite3.connect(path)) as db, db:
        frame = bytearray(db.execute("SELECT records FROM chunks WHERE id = 1").fetchone()[0])
        frame[len(frame) // 2] ^= 1
        db.execute("UPDATE chunks SET records = ? WHERE id = 1", [frame])
    assert stored(path, "a")["time"].tolist() == records["time"][CHUNK_WINDOWS:].tolist()
    with reading_store(path) as store:
        assert len(store.timeline("a", SHAPE, store.span("a"), 1000)) == CHUNK_WINDOWS
    assert "chunk 1 is damaged" in caplog.text
