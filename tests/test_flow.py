"""The whole chain: the same results however the input is batched, broken off or repeated."""

import pickle
import pickletools
import sqlite3
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from itertools import count

import numpy as np
import pytest
from bytewax.recovery import init_db_dir
from bytewax.testing import TestingSource

from brinell.connectors.inputs.wire import Codec
from brinell.connectors.spool.queue import Spool
from brinell.connectors.spool.writer import SpoolWriter
from brinell.core.outcomes import MachineState
from brinell.core.records import SECOND, Block
from brinell.flows.gateway import gateway
from support import Run, blocks, during, hum, in_time_order, profile, run_flow, waveform, whine


def machine(**settings):
    channels = {"oil": {"unit": "degC", "max": 90}, "speed": {"unit": "rpm", "context": True}}
    sensors = {"s": waveform(), "slow": {"rate": 1, "channels": channels}}
    running = {"channel": "speed", "above": 100}
    tables = {"sensors": sensors, "lstm": {}, "running": running}
    return profile(**tables | {"settle": "2s", "run_down": "2s"} | settings)


def story(size=700):
    samples = whine(hum(600), during(300, 370))
    samples[1, during(200, 230)] = np.nan
    slow = np.random.default_rng(0).normal([[60], [1500]], 0.3, (2, 154))
    slow[1, 115:120], slow[1, 120:] = 0, slow[1, 120:] - 500
    slow[0, 145:] = 95
    return in_time_order(blocks(samples, size), blocks(slow, 1, rate=1, sensor="slow"))


def everything(run):
    columns = [
        lambda a: a.rows.time,
        lambda a: a.rows.features,
        lambda a: a.rows.faults,
        lambda a: a.context,
        lambda a: a.expected,
        lambda a: a.measures["stage"],
        lambda a: np.c_[a.measures["life_least"], a.measures["life_most"]],
        lambda a: a.verdicts.condition,
        lambda a: a.verdicts.alarm,
        lambda a: a.verdicts.score,
        lambda a: a.forecast.score if a.forecast else np.full(len(a.rows), np.nan),
    ]
    return [*map(run.column, columns), run.events()]


@pytest.fixture(scope="module")
def unbroken():
    return run_flow(story(), machine())


@pytest.fixture
def recovery(tmp_path):
    init_db_dir(tmp_path, 1)
    return tmp_path


def test_the_story_is_told(unbroken):
    assert unbroken.kinds() == [
        *("sensor_fault", "sensor_restored", "incident_opened"),
        *("incident_resolved", "machine_stopped", "machine_started"),
        "incident_opened",
    ]


@pytest.mark.parametrize(("size", "batch"), [(700, 1), (97, 13), (40_000, 3)])
def test_neither_blocks_nor_batches_change_a_result(unbroken, size, batch):
    run = run_flow(story(size), machine(), batch=batch)
    np.testing.assert_equal(everything(run), everything(unbroken))


def test_crashes_change_no_result(unbroken, recovery):
    # The test source repeats some items after a crash, as a gateway may.
    sent = defaultdict(lambda: count(1))
    items = [replace(each, origin=1, sequence=next(sent[each.sensor])) for each in story()]
    crashes = range(len(items) - 5, 0, -23)
    for at in crashes:
        items.insert(at, TestingSource.ABORT())
    runs = [run_flow(items, machine(), batch=5, recovery=recovery) for _ in range(len(crashes) + 1)]
    resumed = Run([outcome for run in runs for outcome in run.outcomes])
    *columns, events = everything(resumed)
    _, once = np.unique(columns[0], return_index=True)
    told = list({(each.kind, each.time, each.subject): each for each in events}.values())
    np.testing.assert_equal([*(column[once] for column in columns), told], everything(unbroken))


def snapshots(recovery):
    with sqlite3.connect(recovery / "part-0.sqlite3") as database:
        query = "SELECT step_id, ser_change FROM snaps ORDER BY snap_epoch"
        return list(dict(database.execute(query)).items())


def test_state_is_the_same_size_after_a_million_windows_as_after_ten_thousand(tmp_path):
    rng, sizes = np.random.default_rng(0), []
    slow = profile(sensors={"s": {"channels": {"a": {}, "b": {}}}})
    for windows in (10_000, 1_000_000):
        faults = np.repeat(rng.normal(0, 30, (2, windows // 1000)), 1000, axis=1)
        values = rng.standard_normal((2, windows)) + faults * (np.arange(windows) % 2000 >= 1000)
        (folder := tmp_path / str(windows)).mkdir()
        init_db_dir(folder, 1)
        run_flow(blocks(values, rate=1), slow, recovery=folder)
        sizes.append(sum(len(pickle.dumps(pickle.loads(state))) for _, state in snapshots(folder)))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.01)


def test_snapshots_hold_no_class_of_ours(recovery):
    run_flow(story(), machine(), recovery=recovery)
    stored = snapshots(recovery)
    steps = {step.removeprefix("test.") for step, _ in stored}
    assert steps == {"in", "machines"}, "step ids are stored names"
    stored = [(step, pickle.dumps(pickle.loads(state))) for step, state in stored] + stored
    assert [*pickle.loads(dict(stored)["test.machines"])["steps"]] == [
        "windows",
        "join",
        "lstm",
        "verdicts",
    ]
    words = {str(word) for _, state in stored for _, word, _ in pickletools.genops(state)}
    assert not [word for word in words if word.startswith("brinell")]


def in_alarm(recovery):
    items = [*blocks(whine(hum(200), during(150, 200))), TestingSource.EOF()]
    assert run_flow(items, profile(), recovery=recovery).alarm[-1]
    return [*items, TestingSource.PAUSE(timedelta(seconds=0.2)), *blocks(hum(1), machine="other")]


def test_a_resumed_machine_is_in_alarm_before_any_data_comes(recovery):
    run = run_flow(in_alarm(recovery), profile(), profile("other"), recovery=recovery)
    standing = next(each for each in run.outcomes if isinstance(each, MachineState))
    assert (standing.machine, standing.alarm, standing.status.level) == ("m", True, 1)


def test_a_changed_machine_learns_again_and_says_so(recovery):
    changed = profile(sensors={"s": waveform(window={"length": 128})})
    items = [*in_alarm(recovery), *blocks(hum(5))]
    run = run_flow(items, changed, profile("other"), recovery=recovery)
    assert run.kinds() == ["learning_restarted"]
    assert run.column(lambda each: each.warmup)[0] == 0


def test_a_machine_left_out_for_a_while_keeps_its_learning(recovery):
    items = in_alarm(recovery)
    items[-2:] = [items[-1], TestingSource.EOF(), *blocks(whine(hum(5), during(0, 5)))]
    run_flow(items, profile("other"), recovery=recovery)
    assert run_flow(items, profile(), profile("other"), recovery=recovery).alarm.all()


def test_duplicates_are_dropped_and_a_loss_ends_the_window():
    sent = [replace(b, origin=7, sequence=n) for n, b in enumerate(blocks(hum(10), 200), 1)]
    run = run_flow([*sent[:3], *sent[1:4], *sent[6:]], profile())
    assert (run.column(lambda a: a.rows.time) // 10**6).tolist() == [
        0,
        256,
        512,
        1200,
        1456,
        1712,
        1968,
        2224,
    ]
    (loss,) = run.events()
    assert (loss.kind, loss.details["count"]) == ("messages_lost", 2)


def test_a_gateway_with_a_new_spool_is_not_taken_for_duplicates():
    first, second = blocks(hum(2), 256)
    sent = [replace(first, origin=7, sequence=900), replace(second, origin=8, sequence=1)]
    assert len(run_flow(sent, profile()).alarm) == 2


@pytest.mark.parametrize("batch", [1, 100])
def test_a_window_takes_the_latest_value_that_is_neither_future_nor_stale(batch):
    sensors = {
        "fast": {"rate": 2, "channels": {"x": {}}},
        "slow": {"channels": {"t": {}}, "max_age": "3s"},
    }

    def sample(sensor, seconds):
        return Block("m", sensor, int(seconds * SECOND), np.array([[float(seconds)]]))

    order = [("fast", 0), ("slow", 1), ("slow", 3), ("fast", 1), ("fast", 2), ("fast", 4)]
    order += [("slow", 3.5), ("fast", 5), ("fast", 9)]
    run = run_flow([sample(*each) for each in order], profile(sensors=sensors), batch=batch)
    np.testing.assert_equal(
        run.column(lambda a: a.rows.features[:, 1]), [np.nan, 1, 1, 3, 3.5, np.nan]
    )
    assert run.faults[:, 1].astype(bool).tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("features_only", [False, True])
@pytest.mark.parametrize("batch", [1, 40])
def test_a_gateway_changes_no_result_whatever_it_publishes(
    unbroken, tmp_path, features_only, batch
):
    profiles, spool = {"m": machine()}, Spool(tmp_path / "spool", 100)
    source = TestingSource([("m", block) for block in story()], batch)
    gateway(source, profiles, SpoolWriter(spool, Codec(profiles)), features_only)
    published = [Codec(profiles).decode(payload) for _, _, payload in spool.read(0)]
    np.testing.assert_equal(everything(run_flow(published, machine())), everything(unbroken))
