"""A full store: fair shares, summaries that lose no count, and a limit that holds on disk."""

import pickle
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from brinell.connectors.outputs import evidence
from brinell.connectors.store.backlog import Backlog
from brinell.connectors.store.export import export_summaries
from brinell.connectors.store.reader import EVER, reading_store
from brinell.connectors.store.retention.shares import expected_spans
from brinell.connectors.store.schema import CHUNK_WINDOWS, Shape, Tier
from brinell.connectors.store.writer import StoreWriter
from brinell.core.events import identify
from brinell.core.outcomes import Event
from brinell.core.quantities import DAY
from brinell.core.records import SECOND, Verdicts
from brinell.core.settings.retention import Retention
from support import blocks, profile, run_flow

PROFILES = {name: profile(name, sensors={"s": {"channels": {"t": {}}}}) for name in ("m", "quiet")}
SHAPE, BATCH = Shape.of(PROFILES["m"]), 500
KINDS = "incident_opened", "machine_stopped"


@pytest.fixture(scope="module")
def template():
    values = np.random.default_rng(0).standard_normal((1, 2 * BATCH))
    run = run_flow(blocks(values, BATCH, rate=1), PROFILES["m"], batch=1)
    return [each for each in run.outcomes if hasattr(each, "rows")][-1]


class Line:
    """A store that is fed a window a second, whose value is known from its time."""

    def __init__(self, template, folder, **retention):
        self._template, self.path = template, folder / "store.sqlite"
        self.store, self.largest = StoreWriter(self.path, PROFILES, Retention(**retention)), 0
        self.store.resume(2**62)

    def play(self, machine, first, last, alarms=()):
        for start in range(first, last, BATCH):
            seconds = np.arange(start, start + BATCH)
            times, alarm = seconds * SECOND, np.isin(seconds, alarms)
            rows = replace(self._template.rows, machine=machine, time=times, end=times)
            rows = replace(rows, features=1.0 * (seconds % 3600)[:, None])
            rng = np.random.default_rng(start)  # Noise, which fills a store as real windows do.
            rows = replace(rows, end=times + rng.integers(SECOND, size=BATCH))
            verdicts = Verdicts(np.zeros(BATCH, np.int32), alarm, rng.random(BATCH) + alarm)
            self.store.add([replace(self._template, rows=rows, verdicts=verdicts)])
            self.store.flush()
            self.largest = max(self.largest, self.on_disk)

    @property
    def on_disk(self):
        return sum(each.stat().st_size for each in self.path.parent.glob("store.sqlite*"))

    def tell(self, machine, second, kind, incident=None, **more):
        event = Event(machine, second * SECOND, kind, "x" * 300, **more)
        identity = identify(event, "line")
        event.details.update({"incident": incident or identity} if "incident" in kind else {})
        self.store.keep_events([event])
        return event

    def whole(self, machine):
        with reading_store(self.path) as store:
            records = b"".join(row["records"] for row in store.chunks(machine))
        return np.frombuffer(records, SHAPE.dtype)["time"] // SECOND

    def hours(self, machine):
        with reading_store(self.path) as store:
            export_summaries(store, [machine], EVER, self.path.parent / "a", False, Tier.HOUR)
        return pq.read_table(self.path.parent / "a").to_pydict()


@pytest.fixture
def line(template, tmp_path):
    line = Line(template, tmp_path, megabytes=1, days=2)
    with closing(line.store):
        yield line


def test_a_full_store_keeps_every_hour_and_what_incidents_and_quiet_machines_need(line):
    line.play("quiet", 0, 1500, alarms=range(1000, 1500))
    line.tell("quiet", 1000, "incident_opened")
    line.tell("m", 50_000, "incident_opened")
    line.play("m", 0, 180_000, alarms=[7000, 50_000])
    assert line.largest <= 2**20

    assert line.whole("quiet").tolist() == list(range(1500))
    whole = set(line.whole("m").tolist())
    assert whole >= {*range(49_750, 50_500), *range(177_000, 180_000)}
    assert 7000 not in whole

    hours = line.hours("m")
    assert hours["windows"] == [3600] * 50
    assert np.flatnonzero(hours["alarms"]).tolist() == [1, 13]
    assert (set(hours["t_value_min"]), set(hours["t_value_max"])) == ({0}, {3599})
    assert hours["t_value_mean"] == pytest.approx([1799.5] * 50)
    with reading_store(line.path) as store:
        points = store.timeline("m", SHAPE, store.span("m"), 100)
        assert store.conditions("m", PROFILES["m"].fingerprint)[0]["windows"] == 180_000
    assert (points["time"][points["alarm"]] // SECOND).tolist() == [7000, 50_000]

    expected = expected_spans({"m": PROFILES["m"]}, Retention(megabytes=1), BATCH)["m"]
    assert 0.5 < expected[Tier.WHOLE] / len(whole) < 1.1


def test_a_resume_counts_no_summarised_window_twice_and_loses_none(line):
    line.play("m", 0, 20_500)
    snapshot = line.store.checkpoint()
    for _ in range(2):
        line.play("m", 20_500, 108_000)
        assert 20_499 not in line.whole("m")
        line.store.resume(snapshot)
        assert sum(line.hours("m")["windows"]) == 20_500
    line.play("m", 20_500, 108_000)
    assert line.hours("m")["windows"] == [3600] * 30


def test_a_machine_that_chatters_loses_its_own_events_and_no_open_incident(line):
    opened = [line.tell(machine, 0, "incident_opened") for machine in PROFILES]
    told = line.tell("quiet", 1, "machine_stopped")
    for second in range(1, 3000, 50):
        chatter = (
            Event("m", (second + n) * SECOND, "machine_stopped", "x" * 300) for n in range(50)
        )
        line.store.keep_events(list(chatter))
        line.store.checkpoint()
    assert line.store.database.used < 2**20
    with reading_store(line.path) as store:
        assert all(store.story(each.details["incident"]) for each in opened)
        assert len(store.events("quiet", [told.kind], 9)) == 1
        assert store.events("m", [told.kind], 1)[0]["nanoseconds"] == 3000 * SECOND


def test_age_is_running_time_so_a_wrong_clock_expires_nothing(line, monkeypatch):
    line.play("m", 0, 2000)
    line.tell("m", 5, "machine_stopped")
    wall, running = time.time(), time.monotonic()

    def after(days):
        monkeypatch.setattr(time, "monotonic", lambda: running + days * DAY)
        line.store.checkpoint()
        line.store.flush()  # Expiry follows a checkpoint, on the store's thread.
        events = line.store.database.value("SELECT count(*) FROM events")
        return len(line.whole("m")), sum(line.hours("m")["windows"]), events

    monkeypatch.setattr(time, "time", lambda: wall + 3650 * DAY)
    assert after(0) == (2000, 2000, 1)
    whole, *rest = after(3)
    assert (512 <= whole < 512 + CHUNK_WINDOWS, rest) == (True, [2000, 1])
    assert after(2000) == (0, 0, 0)


def test_a_lowered_limit_shrinks_the_file(template, tmp_path):
    for megabytes in (100, 1):
        line = Line(template, tmp_path, megabytes=megabytes)
        line.play("m", 0, 180_000 * (megabytes > 1))
        line.store.close()
        assert (line.path.stat().st_size > 1.2 * 2**20) == (megabytes > 1)
    assert line.path.stat().st_size < 2**20
    assert line.hours("m")["windows"] == [3600] * 50


def test_windows_stamped_a_year_ahead_do_not_empty_the_last_hour(line):
    now = int(time.time())
    line.play("m", now - 1000, now)
    line.play("m", now + 365 * DAY, now + 365 * DAY + BATCH)
    for end in (now, now + BATCH):
        line.play("m", now, end)
        with reading_store(line.path) as store:
            assert store.span("m")[1] == (end - 1) * SECOND


def test_a_machine_with_many_incidents_evicts_only_its_own_evidence(line, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_FILES", 10)
    folder, shown = tmp_path / "evidence", {"evidence": {"t": np.zeros(3)}}

    def incident(machine, second, resolved=True):
        event = line.tell(machine, second, "incident_opened", **shown)
        evidence.keep_evidence(folder, PROFILES, [event])
        evidence.prune_evidence(folder, line.path, [event])
        if resolved:
            line.tell(machine, second + 1, "incident_resolved", event.details["incident"])
        return event.details["incident"]

    quiet = [incident("quiet", 0), incident("quiet", 10, resolved=False)]
    busy = [incident("m", 10 * n) for n in range(30)]
    kept = {path.stem for path in folder.glob("*.parquet")}
    assert {*quiet, busy[-1]} <= kept
    assert len(kept) <= 10


def events_of(line):
    with reading_store(line.path) as store:
        return [each["nanoseconds"] // SECOND for each in store.events("m", KINDS, 10**6)][::-1]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_long_reader_stops_nothing_and_the_limit_holds(line, caplog, crashes):
    line.play("m", 0, BATCH)
    with closing(sqlite3.connect(line.path)) as shell:
        shell.execute("BEGIN").execute("SELECT count(*) FROM chunks").fetchone()
        line.play("m", BATCH, 108_000, alarms=[40_000])
        assert "its log is full" in caplog.text
        line.tell("m", 0, "incident_opened")
        assert events_of(line) == [0], "the console can still show it"
        for second in range(1, 30):
            line.tell("m", second, "machine_stopped")
            snapshot = pickle.dumps(line.store.checkpoint())
        assert len(snapshot) < 2**19
        assert len(events_of(line)) < 30
        line.play("m", 108_000, 108_000 + BATCH * crashes)
        assert line.on_disk <= 2**20
        if crashes:
            line.store.close()
            line.store = StoreWriter(line.path, PROFILES, Retention(megabytes=1))
            line.store.resume(pickle.loads(snapshot))
    with closing(line.store):
        assert isinstance(line.store.checkpoint(), int)
        assert max(line.largest, line.on_disk) <= 2**20
    assert line.hours("m")["windows"] == [3600] * 30
    assert {40_000, *range(100_000, 108_000)} <= {*line.whole("m").tolist()}
    assert events_of(line) == list(range(30))


def test_a_backlog_of_events_is_bounded_and_keeps_incidents():
    backlog = Backlog(100_000, {})
    for number in range(1000):
        backlog.events.append({"id": number, "body": "x" * 850, "incident": "a" * (number < 3)})
        backlog.thin_events()
    kept = [each["id"] for each in backlog.events]
    assert 80 < len(kept) <= 100
    assert kept == [0, 1, 2, *range(1003 - len(kept), 1000)]
