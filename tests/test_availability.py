"""A machine that is not being judged says so, and no wrong clock or failing model stops a line."""

import pickle
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import bytewax.operators as op
import numpy as np
import pytest
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import TestingSink, TestingSource, run_main
from test_learning import Bench

from brinell.connectors.availability import Availability
from brinell.connectors.inputs.wire import Codec, encode_command
from brinell.connectors.live_status import LiveStatus
from brinell.console.live.summary import summarise
from brinell.core import actions
from brinell.core.commands import Command
from brinell.core.outcomes import Assessed, ModelFailure, by_machine
from brinell.core.records import SECOND
from brinell.flows.chain import assess
from brinell.models.acquisition.sensor_faults import SensorFaultFinder
from brinell.models.acquisition.windows import Cutter
from brinell.models.features.extract import FeatureSet
from brinell.models.forecast import lstm_training
from brinell.models.monitor import MachineMonitor
from brinell.operators.steps import Steps
from brinell.operators.training import Trainer
from plants import modelled, ports_of, write_plant
from processes import BRINELL, Receiver, SteppedClock, metric, wait_for
from support import Run, blocks, hum, in_time_order, profile, program, run_flow, waveform

PROFILES = {name: profile(name) for name in ("m", "other")}


def run_isolated(items, profiles=PROFILES, recovery=None):
    flow, out = Dataflow("test"), []
    with closing(Trainer(patient=True)) as trainer:
        source = op.input("in", flow, TestingSource([(i.machine, i) for i in items], 2))
        op.output("out", assess(source, profiles, trainer, live=True), TestingSink(out))
        run_main(flow, recovery_config=recovery and RecoveryConfig(recovery))
    return Run(by_machine([outcome for _, outcome in out]))


def both(windows):
    each = (blocks(hum(windows), 2560, machine=name) for name in PROFILES)
    return [block for pair in zip(*each, strict=True) for block in pair]


def failures(run):
    return [each for each in run.outcomes if isinstance(each, ModelFailure)]


def windows_of(run, machine):
    return sum(
        len(o.rows) for o in run.outcomes if isinstance(o, Assessed) and o.machine == machine
    )


def command(number, action):
    packed = Command("m", number, action, "shift B", number).to_bytes()
    return [Codec(PROFILES).decode(each) for each in encode_command("m", 5, number, packed)]


@pytest.mark.parametrize(
    ("owner", "method"),
    [
        (Cutter, "cut"),
        (FeatureSet, "extract"),
        (SensorFaultFinder, "find"),
        (MachineMonitor, "judge"),
    ],
)
def test_an_exception_costs_a_machine_alone_only_its_windows(monkeypatch, owner, method):
    monkeypatch.setattr(Steps, "windows_until_training", 0)  # So that none joins a cohort.
    sound, calls = getattr(owner, method), iter(range(1000))
    monkeypatch.setattr(owner, method, lambda *a: 1 / 0 if next(calls) == 4 else sound(*a))
    run = run_isolated(both(150))
    (failure,) = failures(run)
    assert failure.cause.startswith("ZeroDivisionError in ")
    assert {name: windows_of(run, name) for name in PROFILES} == dict.fromkeys(PROFILES, 150) | {
        failure.machine: 140
    }
    assert len(run.events("warmup_done")) == 2


def test_in_a_replay_an_exception_ends_the_run(monkeypatch):
    monkeypatch.setattr(MachineMonitor, "judge", lambda *_: 1 / 0)
    with pytest.raises(RuntimeError):
        run_flow(both(10), *PROFILES.values())


def test_with_a_failed_forecaster_the_other_detectors_go_on(monkeypatch):
    monkeypatch.setattr(lstm_training, "train", lambda *_: 1 / 0)
    run = run_isolated(blocks(hum(400), 2560), {"m": profile(lstm={})})
    assert failures(run)
    assert np.isfinite(run.column(lambda each: each.verdicts.score)[100:400]).sum() == 300


def test_a_snapshot_that_cannot_be_restored_is_kept_until_maintenance(tmp_path):
    init_db_dir(tmp_path, 1)
    items, where = both(150), "step_id LIKE '%machines' AND state_key = 'm'"
    run_isolated(items, recovery=tmp_path)

    def saved(change=None):
        with closing(sqlite3.connect(tmp_path / "part-0.sqlite3")) as db, db:
            if change:
                db.execute(f"UPDATE snaps SET ser_change = ? WHERE {where}", [pickle.dumps(change)])
            newest = f"SELECT ser_change FROM snaps WHERE {where} ORDER BY snap_epoch DESC"
            return pickle.loads(db.execute(newest).fetchone()[0])

    broken = saved()
    broken["steps"]["verdicts"]["state"] = {"waiting": []}
    saved(broken)
    items += [*both(20), *command(1, actions.Shelve(until=SECOND))]
    run = run_isolated(items, recovery=tmp_path)
    assert (windows_of(run, "m"), windows_of(run, "other")) == (0, 20)
    assert {each.machine for each in failures(run)} == {"m"}
    assert run.kinds() == ["command_failed"]
    assert saved()["steps"]["verdicts"] == broken["steps"]["verdicts"]

    run = run_isolated([*items, *command(2, actions.Reset()), *both(20)], recovery=tmp_path)
    assert (run.kinds(), windows_of(run, "m")) == (["command_applied"], 20)


def test_a_snapshot_that_cannot_be_taken_stops_no_other_machine(tmp_path, monkeypatch):
    init_db_dir(tmp_path, 1)
    items, sound = both(150), MachineMonitor.snapshot
    with monkeypatch.context() as patch:
        patch.setattr(
            MachineMonitor, "snapshot", lambda own: 1 / 0 if own.profile.name == "m" else sound(own)
        )
        assert windows_of(run_isolated(items, recovery=tmp_path), "m") == 150
    run = run_isolated([*items, *both(20)], recovery=tmp_path)
    assert (windows_of(run, "m"), windows_of(run, "other")) == (0, 20)
    assert "snapshot could not be taken" in failures(run)[0].cause


@pytest.mark.parametrize("seed", range(3))
def test_across_steps_of_the_clock_sensors_are_joined_alike_in_any_batches(seed):
    rng = np.random.default_rng(seed)
    slow = {"rate": 4, "window": {"length": 1 + seed}, "channels": {"t": {}}}
    machine = profile(sensors={"s": waveform(), "t": slow})
    items = in_time_order(blocks(hum(120), 256), blocks(rng.random((1, 120)), 1, 4, sensor="t"))
    # The slow sensor's values come a second before the windows that they belong to.
    items = [replace(each, time=each.time + SECOND * (each.sensor == "t")) for each in items]
    for step in (365 * 86_400, -365 * 86_400, -3600):
        at = rng.integers(len(items))
        items[at:] = [replace(each, time=each.time + step * SECOND) for each in items[at:]]
    one, all_at_once = (
        run_flow(items, machine, batch=batch).column(lambda each: each.rows.features[:, -1])
        for batch in (1, 1000)
    )
    np.testing.assert_array_equal(one, all_at_once)
    assert np.isfinite(one).mean() > 0.8


class Clocked:
    """A bench's availability, with clocks that the test moves."""

    def __init__(self, folder, monkeypatch):
        self.elapsed, self.wall, self.told = 0, 0, []
        running, wall = time.monotonic, time.time_ns
        monkeypatch.setattr(time, "monotonic", lambda: running() + self.elapsed)
        monkeypatch.setattr(time, "time_ns", lambda: wall() + self.wall * SECOND)
        self.bench = Bench(folder, profile())
        self.bench.play("normal", 220)
        self._start()

    def _start(self):
        bench = self.bench
        with bench.reading() as store:
            self._availability = Availability(
                bench.live_status, store, self.told.extend, bench.command_service, str
            )

    def restart(self):
        self.bench.live_status = LiveStatus("line", self.bench.profiles)
        self._start()

    def after(self, seconds):
        self.elapsed += seconds
        self.told.clear()
        self._availability.look()
        self.bench.store.keep_events(self.told)
        return [each.kind for each in self.told]

    @property
    def state(self):
        return summarise(self.bench.live_status.entry("m"))["state"]


@pytest.fixture
def clocked(tmp_path, monkeypatch):
    return Clocked(tmp_path, monkeypatch)


def test_a_sender_that_is_ahead_and_stops_goes_silent_and_that_is_told_once(clocked):
    clocked.wall = -3600
    assert (clocked.after(1), clocked.state) == ([], "normal")
    assert (clocked.after(20), clocked.state) == ([], "silent")
    assert clocked.after(60) == ["machine_silent"]
    clocked.restart()
    assert clocked.after(1) == clocked.after(600) == []
    clocked.bench.play("normal", 5)
    assert (clocked.after(1), clocked.state) == (["machine_heard"], "normal")


def test_a_model_that_fails_now_and_then_is_told_of_once(clocked):
    told = []
    for _ in range(3):
        clocked.bench.live_status.write([ModelFailure("m", "ZeroDivisionError")])
        told += clocked.after(20)
        clocked.bench.play("normal", 5)
        assert clocked.state == "failed"
    assert (told, clocked.after(50)) == (["model_failed"], [])
    clocked.bench.play("normal", 5)
    assert (clocked.after(1), clocked.state) == (["model_restored"], "normal")


def test_a_shelf_ends_on_time_for_a_sender_that_is_an_hour_behind(clocked):
    bench = clocked.bench
    bench.ask("shelve", until=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    for wall in (365 * 86_400, 0, 0, 3700, 3700):  # At first, a wrong reading that soon passes.
        assert not bench.play("outer", 20).events("incident_opened")
        clocked.wall = wall
        clocked.after(35)
    bench.play("outer", 20)
    clocked.after(35)
    assert bench.play("outer", 20).events("incident_opened")


def test_live_a_clock_step_stops_no_snapshot_and_dead_devices_reach_the_webhook(start, tmp_path):
    machine, receiver, clock = modelled(), Receiver(), SteppedClock(tmp_path, program("cc"))
    machine["sensors"]["vibration"]["max_age"] = "0.5s"
    hook = {"url": receiver.url, "kinds": ["machine_silent", "machine_heard"]}
    plant = write_plant(
        tmp_path, {"a": {"machines": {"m": machine}}}, snapshot_seconds=1, webhook=hook
    )
    simulator, (port, _) = start(BRINELL, "simulate", plant), ports_of(plant)
    monitor = start(*clock.command, BRINELL, "run", plant)

    def stored():
        with closing(sqlite3.connect(tmp_path / "brinell-state/a/store.sqlite")) as db:
            return db.execute("SELECT checkpoints, sum(windows) FROM base, chunks").fetchone()

    wait_for(lambda: metric(port, "brinell_windows_total"), "windows")
    for step in (3650 * 86_400, -3650 * 86_400, -3600):
        before = wait_for(lambda: all(stored()) and stored(), "a snapshot")
        clock.step(step)
        wait_for(lambda b=before: stored()[0] > b[0] + 1 and stored()[1] > b[1], "more snapshots")
    assert "stepped back by 60 minutes" in monitor.output

    simulator.stops_cleanly()
    wait_for(
        lambda: receiver.accepted and receiver.accepted[-1]["kind"] == "machine_silent", "the event"
    )
    start(BRINELL, "simulate", plant)
    wait_for(lambda: receiver.accepted[-1]["kind"] == "machine_heard", "its end")
    monitor.stops_cleanly()
