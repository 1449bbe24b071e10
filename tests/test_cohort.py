"""Machines that are judged together get exactly the results that each would alone."""

from collections import defaultdict
from dataclasses import asdict, replace
from itertools import count

import numpy as np
import pytest
from bytewax.recovery import init_db_dir
from bytewax.testing import TestingSource

from brinell.connectors.inputs.wire import Codec, encode_command
from brinell.connectors.model_file import load_line
from brinell.core import actions
from brinell.core.commands import Command
from brinell.core.outcomes import Assessed, AssessedTogether, Event, ModelFailure
from brinell.core.records import SECOND, Block, Features
from brinell.core.settings.plant import Plant
from brinell.models.advisory.notices import Notices
from brinell.models.cohort.monitors import MonitorsTogether
from brinell.models.detection.fixed_limits import FixedLimits
from support import RATE, WINDOW, Run, blocks, during, hum, profile, run_flow, waveform, whine

WINDOWS, NAMES = 420, "abcd"
LEVELS = {"a": {"unit": "degC", "max": 75}, "b": {}, "amps": {"unit": "A"}}
SLOW = {"rate": 1, "channels": LEVELS}
LOADED = {"rate": 1, "channels": LEVELS | {"amps": {"context": True}}}
OIL = {"rate": 1, "channels": {"oil": {"unit": "degC"}}}
KINDS = {
    "waveform": {"lstm": {"handover": 2}},
    "features": {"lstm": {"handover": 2}},
    "unaligned": {},
    "slow": {"sensors": {"s": SLOW}, "running": {"channel": "amps", "above": 1}, "settle": "3s"},
    "contexts": {"sensors": {"s": LOADED}, "run_down": "3s"},
    "follower": {"sensors": {"s": waveform(), "oil": OIL}},
    "stopping_follower": {
        "sensors": {"s": waveform(), "oil": OIL},
        "running": {"channel": "oil", "above": 1},
        "settle": "1s",
    },
    "components": {"components": {"drive": {"channels": ["x"]}}},
    "other_detector": {"sensors": {"s": SLOW}, "detection": {"method": "gmm"}},
}


def vibration(rng):
    samples = hum(WINDOWS, rng.integers(1000))
    fault, dead = rng.integers(150, 350, 2)
    whine(samples, during(fault, fault + 50), rng.choice([0, 3]))
    samples[0, during(dead, dead + rng.choice([0, 8]))] = 0.5
    return samples * (1 + rng.choice([0, 5]) * np.linspace(0, 1, samples.shape[1]) ** 6)


def levels(rng):
    values = rng.normal([[60], [5], [20]], 0.3, (3, WINDOWS))
    values += [[2], [0.1], [4]] * np.sin(np.arange(WINDOWS) / 7)
    hot, (stop, unread) = rng.integers(150, 380), rng.integers(30, 380, 2)
    values[0, hot : hot + 30] += rng.choice([0, 12, 25])
    values[2, stop : stop + rng.choice([0, 15])] = 0
    values[1, unread : unread + rng.choice([0, 5])] = np.nan
    return values


def messages_of(kind, machine, rng):
    name = machine.name
    if not machine.machine.lead_sensor.is_waveform:
        return blocks(levels(rng), rng.choice([1, 3]), 1, name)
    size = 300 if kind == "unaligned" else WINDOW * rng.choice([1, 2])
    found = blocks(vibration(rng), WINDOW if kind == "features" else size, machine=name)
    if kind == "features":
        extract, zero = machine.layout.feature_sets["s"].extract, np.zeros(1, np.int64)
        rows = [(zero + b.time, extract(b.samples, zero, zero + WINDOW)) for b in found]
        return [Features(name, "s", time, time + 255_000_000, values) for time, values in rows]
    if "oil" in machine.machine.sensors:
        oil = rng.normal(60, 0.3, (1, WINDOWS * WINDOW // RATE))
        oil[0, 70:90] += rng.choice([0, 20])
        oil[0, 40 : 40 + rng.choice([0, 12])] = 0
        found += blocks(oil, 1, 1, name, "oil")
    return found


def line(kind, seed=0):
    """Faults, dead sensors, stops, lost and repeated messages, and a command."""
    rng, speeds = np.random.default_rng(seed), [1878, 1500, 1878, 939]
    own = [{"rpm": rpm} if kind == "waveform" else {} for rpm in speeds]
    machines = [profile(name, **KINDS[kind], **more) for name, more in zip(NAMES, own, strict=True)]
    sent, numbers = [], defaultdict(lambda: count(1))
    for each in (m for machine in machines for m in messages_of(kind, machine, rng)):
        numbered = replace(each, origin=1, sequence=next(numbers[each.machine, each.sensor]))
        sent += [numbered] * rng.choice(3, p=[0.004, 0.992, 0.004])
    sent.sort(key=lambda each: each.time if isinstance(each, Block) else each.time[0])
    packed = Command("b", 1, actions.Shelve(until=SECOND), "shift B", 1).to_bytes()
    codec = Codec({each.name: each for each in machines})
    sent.insert(len(sent) * 2 // 3, codec.decode(encode_command("b", 5, 1, packed)[0]))
    return sent, machines


def columns(assessed):
    found = asdict(replace(assessed, rows=assessed.rows.bare()))
    unforecast = {"score": np.full(len(assessed.rows), np.nan)}
    found["forecast"] = {"score": assessed.forecast.score} if assessed.forecast else unforecast
    del found["status"], found["blind_spots"], found["rows"]["machine"], found["rows"]["raw"]
    nested = {name: each if isinstance(each, dict) else {"": each} for name, each in found.items()}
    return {(name, key): each for name, part in nested.items() for key, each in part.items()}


def results(run, machine):
    own = [each for each in run.outcomes if each.machine == machine]
    batches = [each for each in own if isinstance(each, Assessed)]
    parts = list(map(columns, batches))
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    _, once = np.unique(joined["rows", "time"], return_index=True)
    events = {(e.time, e.kind, e.subject): asdict(e) for e in own if isinstance(e, Event)}
    return {name: each[once] for name, each in joined.items()}, events, asdict(batches[-1].state())


def assert_same(run, expected, names=NAMES):
    for name in names:
        np.testing.assert_equal(results(run, name), results(expected, name))


@pytest.fixture
def stacked(monkeypatch):
    """For each `AssessedTogether`: how many of its windows are after the warm-up, and in it."""
    sizes, split = [], AssessedTogether.split

    def count_and_split(batch):
        sizes.append((sum(batch.assessed.warmup == 1), sum(batch.assessed.warmup < 1)))
        return split(batch)

    monkeypatch.setattr(AssessedTogether, "split", count_and_split)
    return sizes


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_together_gives_what_each_machine_gives_alone(seed, kind, stacked):
    sent, machines = line(kind, seed)
    alone = run_flow(sent, *machines)
    assert "incident_opened" in alone.kinds()
    assert not stacked
    for batch in (3, 23):
        assert_same(run_flow(sent, *machines, batch=batch, live=True), alone)
    assert sum(warm for warm, _ in stacked) > WINDOWS
    assert sum(warming for _, warming in stacked) > 100


@pytest.mark.parametrize("kind", ["waveform", "slow", "contexts", "follower"])
def test_a_crash_between_rounds_changes_no_result(kind, tmp_path, stacked):
    sent, machines = line(kind, 20)
    alone, crashes = run_flow(sent, *machines), range(len(sent) - 9, len(sent) // 3, -190)
    for at in crashes:
        sent.insert(at, TestingSource.ABORT())
    init_db_dir(tmp_path, 1)
    runs = [
        run_flow(sent, *machines, batch=40, recovery=tmp_path, live=True) for _ in (*crashes, 0)
    ]
    assert_same(Run([outcome for run in runs for outcome in run.outcomes]), alone)
    assert stacked


def test_after_an_outage_they_stay_together_and_read_as_learning(stacked):
    sent, machines = line("contexts", 4)
    before = [each for each in sent if isinstance(each, Block) and each.time < 140 * SECOND]
    after = [replace(each, time=each.time + 86_400 * SECOND, origin=2) for each in before[:40]]
    run_flow(before, *machines, batch=8, live=True)
    until_outage = sum(judged for judged, _ in stacked)
    run = run_flow(before + after, *machines, batch=8, live=True)
    assert_same(run, run_flow(before + after, *machines))
    assert all("a" in results(run, name)[2]["blind_spots"]["learning"] for name in NAMES)
    assert sum(judged for judged, _ in stacked) - 2 * until_outage >= len(after)


def test_an_incident_that_opens_beside_a_lost_message_is_followed_to_its_end():
    machines = [profile(name, sensors={"s": SLOW, "oil": OIL}) for name in "ab"]
    values = np.random.default_rng(0).normal([[60], [5], [20], [60]], 0.3, (4, WINDOWS))
    values[0, 210:222] = 90
    sent = [
        Block(name, sensor, second * SECOND, values[channels, second, None], False, 1, second + 1)
        for second in range(WINDOWS)
        for name in "ab"
        for sensor, channels in (("oil", [3]), ("s", [0, 1, 2]))
        if second != 205
    ]
    alone = run_flow(sent, *machines)
    assert len(alone.events("incident_resolved")) == 2
    assert_same(run_flow(sent, *machines, batch=160, live=True), alone, "ab")


def test_one_machines_exception_costs_the_others_nothing(monkeypatch):
    sent, machines = line("slow", 3)
    alone, tell = run_flow(sent, *machines), Notices.tell
    troubled = alone.events("incident_opened")[0].machine

    def fail_late(notices, assessed):
        is_late = assessed.machine == troubled and assessed.rows.time[0] > 140 * SECOND
        return 1 / 0 if is_late else tell(notices, assessed)

    monkeypatch.setattr(Notices, "tell", fail_late)
    run = run_flow(sent, *machines, batch=9, live=True)
    assert {each.machine for each in run.outcomes if isinstance(each, ModelFailure)} == {troubled}
    assert_same(run, alone, NAMES.replace(troubled, ""))


@pytest.mark.parametrize("kind", ["slow", "features", "follower"])
def test_after_an_exception_that_is_no_one_machines_they_go_on_alone(kind, monkeypatch):
    sent, machines = line(kind)
    monkeypatch.setattr(MonitorsTogether, "judge", lambda *_: 1 / 0)
    run, alone = run_flow(sent, *machines, batch=9, live=True), run_flow(sent, *machines)
    assert not any(isinstance(each, ModelFailure) for each in run.outcomes)
    for name in NAMES:
        times = (each.column(lambda each: each.rows.time, name) for each in (run, alone))
        np.testing.assert_array_equal(*times)


def test_a_machine_that_makes_a_shared_call_raise_leaves_and_the_others_stay(monkeypatch, stacked):
    sent, machines = line("slow", 3)
    alone, alarm = run_flow(sent, *machines), FixedLimits.alarm
    for each in sent:
        if isinstance(each, Block) and each.machine == "c" and each.time > 140 * SECOND:
            each.samples[1] = 12345

    def fail_on_those(limits, rows, *each):
        return 1 / 0 if (rows.features == 12345).any() else alarm(limits, rows, *each)

    monkeypatch.setattr(FixedLimits, "alarm", fail_on_those)
    run = run_flow(sent, *machines, batch=9, live=True)
    assert {each.machine for each in run.outcomes if isinstance(each, ModelFailure)} == {"c"}
    assert sum(judged for judged, _ in stacked) > WINDOWS
    for name in "abd":
        (found, events, _), (wanted, told, _) = results(run, name), results(alone, name)
        np.testing.assert_array_equal(found["rows", "time"], wanted["rows", "time"])
        assert events.keys() == told.keys()


def test_a_machine_that_cannot_join_its_cohort_is_judged_alone(monkeypatch, stacked):
    sent, machines = line("slow")
    monkeypatch.setattr(MonitorsTogether, "put", lambda *_: 1 / 0)
    assert_same(run_flow(sent, *machines, batch=9, live=True), run_flow(sent, *machines))
    assert not stacked


def test_only_settings_that_bear_on_a_verdict_part_two_machines():
    def key(channel=(), **settings):
        sensor = {"rate": 1, "channels": {"a": dict(channel)}}
        return profile(**{"sensors": {"s": sensor}} | settings).kind

    assert key() == key({"tag": "TI-204"}, criticality="high")
    assert key(rpm=900) == key(rpm=1500)
    others = key({"max": 3}), key({"unit": "A"}), key({"scale": 2}), key(warmup=200), key(rpm=900)
    assert len({key(), *others}) == 6


def test_the_machines_of_a_line_take_their_turns_at_a_survey():
    machine = {"sensors": {"s": waveform()}, "rpm": 1878, "warmup": 1000}
    plant = Plant.model_validate({"lines": {"a": {"machines": dict.fromkeys(NAMES, machine)}}})
    sent = [block for name in NAMES for block in blocks(hum(140), machine=name)]
    run = run_flow(sent, *load_line(plant, "a").values())
    lines = (run.column(lambda each: each.measures["line_1x"], name) for name in NAMES)
    assert np.diff([np.isfinite(each).argmax() for each in lines]).tolist() == [25, 25, 25]
