"""Commands through the whole chain: from the store's windows, through the log, into the flow."""

import csv
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import pyarrow.parquet as pq
import pytest
from bytewax.recovery import init_db_dir
from bytewax.testing import TestingSource
from pydantic import TypeAdapter

from brinell.connectors.command_service import CommandService
from brinell.connectors.inputs.wire import Codec, encode_command
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.spool.queue import Spool
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.export import export
from brinell.connectors.store.reader import EVER, reading_store
from brinell.connectors.store.writer import StoreWriter
from brinell.core import actions
from brinell.core.commands import Command
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Packet
from brinell.core.requests import Request
from brinell.core.settings.retention import Retention
from brinell.models.recognition import recogniser
from brinell.operators.training import Trainer
from support import RATE, WINDOW, Run, blocks, hum, profile, run_flow, waveform, whine

STATES = {
    "normal": lambda samples: samples,
    "load": lambda samples: whine(samples * 1.6, slice(None), 1.0, 120),
    "outer": lambda samples: whine(samples, slice(None), 2.0, 333),
    "inner": lambda samples: whine(samples, slice(None), 2.0, 440),
    "awful": lambda samples: samples * 1000,
}


class Bench:
    """A line of one machine, whose flow is resumed from its snapshot for each step."""

    def __init__(self, folder, machine):
        folder.mkdir(exist_ok=True)
        init_db_dir(folder, 1)
        self.folder, self.profiles = folder, {"m": machine}
        self.live_status, self.codec = LiveStatus("line", self.profiles), Codec(self.profiles)
        self.store = StoreWriter(folder / "store.sqlite", self.profiles, Retention())
        self._spool = Spool(folder / "spool.sqlite", 100)
        self.command_service = CommandService(self.live_status, self.store, self._spool)
        self.items, self.outcomes, self._seeds = [], [], count()
        self._time = int(datetime.now(UTC).timestamp()) * SECOND

    def play(self, state, windows, oil=None):
        samples = STATES[state](hum(windows, next(self._seeds)))
        degrees = np.random.default_rng(0).normal(oil or 0, 0.3, (1, windows // 4 * bool(oil)))
        sent = [*blocks(degrees, 1, rate=1, sensor="t"), *blocks(samples)]
        self._spool.publish([replace(b, time=b.time + self._time) for b in sent], self.codec)
        self._time += windows * WINDOW * SECOND // RATE
        return self.go()

    def ask(self, action, **arguments):
        request = {"action": action, "machine": "m", "who": "shift B"} | arguments
        self.number = self.command_service.take(TypeAdapter(Request).validate_python(request))
        return self.go()

    def go(self):
        entries = self._spool.read(0, 2**30)
        self._spool.discard_through(entries[-1][0])
        self.items += [
            *(self.codec.decode(payload) for _, _, payload in entries),
            TestingSource.EOF(),
        ]
        run = run_flow(self.items, self.profiles["m"], recovery=self.folder)
        self.live_status.write(run.outcomes)
        self.store.add(run.outcomes)
        self.store.keep_events(run.events())
        self.store.checkpoint()
        self.outcomes += run.outcomes
        return run

    @property
    def status(self):
        return self.live_status.state("m").status

    def reading(self):
        return reading_store(self.folder / "store.sqlite")


@pytest.fixture
def bench(tmp_path, request):
    bench = Bench(tmp_path, profile(**getattr(request, "param", {})))
    bench.play("normal", 220)
    with closing(bench.store):
        yield bench


def name_outer(bench, name="Outer race"):
    bench.play("outer", 80)
    (applied,) = bench.ask("label", name=name, kind="fault").events()
    assert applied.kind == "command_applied", applied.message
    bench.play("normal", 80)
    return applied


METHODS = [
    {},
    {"lstm": {}},
    {"detection": {"method": "knn"}},
    {"detection": {"reduction": "pca"}},
]


@pytest.mark.parametrize("bench", METHODS, indirect=True, ids=str)
def test_a_named_fault_is_known_again_and_another_is_not_taken_for_it(bench):
    assert name_outer(bench).details["known_by"]["Outer race"]
    (opened,) = bench.play("outer", 60).events("incident_opened")
    assert opened.message.startswith("Outer race: ")
    bench.play("normal", 400)
    other = bench.play("inner", 60)
    assert other.alarm[-1]
    assert not [each for each in other.events() if "name" in each.details]


@pytest.mark.parametrize("bench", METHODS, indirect=True, ids=str)
def test_a_new_normal_never_alarms_again_until_that_is_undone(bench):
    assert bench.play("load", 120).alarm[-1]
    assert bench.ask("label", name="High load", kind="normal").kinds() == [
        "command_applied",
        "incident_resolved",
    ]
    number = bench.number
    for state in ("load", "normal", "load", "normal", "load"):
        assert not bench.play(state, 60).alarm.any()
    assert bench.live_status.state("m").label == "High load"
    assert bench.play("outer", 40).alarm[-1]
    bench.play("normal", 60)
    bench.ask("undo", command=number)
    assert bench.play("load", 40).alarm[-1]


def test_a_new_normal_holds_for_a_slow_sensor_that_moved_with_it(tmp_path):
    sensors = {"s": waveform(), "t": {"channels": {"oil": {}}}}
    bench = Bench(tmp_path, profile(sensors=sensors, warmup=200))
    bench.play("normal", 240, oil=50)
    assert bench.play("load", 120, oil=70).alarm[-1]
    bench.ask("label", name="High load", kind="normal")
    for state, oil in (("load", 70), ("normal", 50), ("load", 70)):
        assert not bench.play(state, 80, oil).alarm.any()
    assert bench.play("load", 40, oil=90).alarm[-1]


def test_merging_into_a_normal_condition_gives_its_number_and_stops_the_alarm(bench):
    found = bench.play("load", 120).column(lambda each: each.verdicts.condition)[-1]
    bench.ask("merge", condition=int(found), into=0)
    run = bench.play("load", 40)
    assert (found, set(run.column(lambda each: each.verdicts.condition)), run.alarm.any()) == (
        1,
        {0},
        False,
    )


def test_an_acknowledgement_holds_until_it_gets_worse_or_is_undone(bench):
    bench.play("load", 20)
    bench.ask("ack")
    assert bench.status.acknowledged
    bench.ask("undo", command=bench.number)
    assert not bench.status.acknowledged
    bench.ask("false")
    assert "incident_escalated" in bench.play("awful", 20).kinds()
    assert not bench.status.acknowledged


def test_a_shelved_machine_opens_no_incident_until_its_time(bench):
    bench.play("outer", 20)
    until = datetime.now(UTC) + timedelta(seconds=(220 + 20 + 50) * WINDOW / RATE)
    assert bench.ask("shelve", until=until.isoformat()).kinds() == [
        "command_applied",
        "incident_resolved",
    ]
    (opened,) = bench.play("outer", 100).events("incident_opened")
    assert 0 <= opened.time - int(until.timestamp()) * SECOND < WINDOW * SECOND // RATE


@pytest.mark.parametrize("bench", [{"lstm": {}}], indirect=True)
def test_maintenance_starts_a_new_baseline_keeps_the_faults_and_can_be_undone(bench):
    name_outer(bench)
    bench.ask("reset")
    number = bench.number
    relearned = bench.play("load", 160)
    assert (len(relearned.events("warmup_done")), relearned.alarm.any()) == (1, False)
    assert bench.play("outer", 10).events("incident_opened")[0].details["name"] == "Outer race"
    bench.ask("undo", command=number)
    run = bench.play("normal", 100)
    assert not run.alarm.any()
    assert run.column(lambda each: each.warmup).min() == 1
    assert np.isfinite(run.column(lambda each: each.forecast.score)).all()


def test_a_named_fault_outlasts_a_change_of_settings(bench):
    name_outer(bench)
    bench.profiles["m"] = profile(detection={"method": "knn"})
    bench.live_status.entries["m"].profile = bench.profiles["m"]
    bench.command_service.hear(bench.play("normal", 1).events("learning_restarted"))
    assert bench.play("normal", 220).events("command_applied")
    (opened,) = bench.play("outer", 80).events("incident_opened")
    assert opened.details["name"] == "Outer race"


def test_a_failed_retraining_leaves_the_old_model_in_place(bench, monkeypatch):
    name_outer(bench)
    bench.play("load", 100)
    with monkeypatch.context() as patch:
        patch.setattr(recogniser, "fit", lambda *_: 1 / 0)
        assert bench.ask("label", name="High load", kind="normal").kinds() == ["command_failed"]
    assert bench.play("load", 20).alarm.all()
    assert bench.status.labels == ("Outer race",)
    with bench.reading() as store:
        assert [each.state for each in store.commands("m")] == ["applied", "failed"]


def test_commands_apply_once_and_at_the_same_window_however_they_come(bench):
    name_outer(bench)
    bench.play("load", 100)
    bench.ask("label", name="High load", kind="normal")
    bench.play("outer", 30)
    bench.ask("reset")
    bench.play("normal", 120)
    items = [each for each in bench.items if not isinstance(each, TestingSource.EOF)]
    twice = [copy for each in items for copy in [each] * (1 + isinstance(each, Packet))]
    waiting = [*twice, TestingSource.PAUSE(timedelta(seconds=3))]
    beside = run_flow(waiting, bench.profiles["m"], batch=3, trainer=Trainer(patient=False))
    stepped = Run(bench.outcomes)
    assert beside.events() == stepped.events()
    np.testing.assert_array_equal(
        *(run.column(lambda each: each.label) for run in (beside, stepped))
    )


def test_a_store_from_a_backup_gives_its_numbers_again_and_is_obeyed(bench):
    bench.play("outer", 40)
    assert bench.ask("ack").events("command_applied")
    with bench.store.database.transaction() as db:
        db.executescript(
            "DELETE FROM commands; DELETE FROM sqlite_sequence WHERE name = 'commands'"
        )
    assert bench.ask("reset").events("command_applied")
    assert bench.number == 1


def test_a_sister_machine_knows_the_fault_from_its_first_day(bench, tmp_path):
    name_outer(bench)
    bench.play("load", 100)
    bench.ask("label", name="High load", kind="normal")
    with bench.reading() as store:
        taught = label_history.for_a_sister(store, "m")
    sister = Bench(tmp_path / "sister", profile())
    sister.command_service.take_conditions("m", "shift B", taught)
    sister.play("normal", 150)
    assert not sister.play("load", 60).alarm.any()
    assert sister.play("outer", 40).events("incident_opened")[0].details["name"] == "Outer race"

    stranger = Bench(tmp_path / "stranger", profile(sensors={"s": waveform(rate=2000)}))
    with pytest.raises(InputError, match="other channels, units, rates or windows"):
        stranger.command_service.take_conditions("m", "shift B", taught)


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("ack", {}, "has no open incident"),
        ("label", {"name": "x", "kind": "fault", "condition": 9}, "has no condition 9. It has 0"),
        ("label", {"name": "x", "kind": "fault", "incident": "0" * 16}, "has no incident"),
        ("merge", {"condition": 0, "into": 0}, "already one condition"),
        ("undo", {"command": 7}, "has no command 7"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_and_not_logged(bench, action, arguments, message):
    with pytest.raises(InputError, match=message):
        bench.ask(action, **arguments)
    with bench.reading() as store:
        assert store.commands("m") == []


@pytest.mark.parametrize(
    "packed",
    [
        b"nonsense",
        Command("m", 0, actions.Shelve.model_construct(until=-1), "x", 0).to_bytes(),
        Command("m", 0, actions.Retrain(), "x", 0, {"lessons": 3}).to_bytes(),
    ],
    ids=["bytes", "arguments", "syllabus"],
)
def test_a_damaged_command_in_the_log_stops_nothing(packed):
    machine = profile()
    packets = map(Codec({"m": machine}).decode, encode_command("m", 5, 1, packed))
    run = run_flow([*blocks(hum(150)), *packets, *blocks(hum(10))], machine)
    assert (run.kinds(), len(run.alarm)) == (["command_failed"], 160)


def test_the_export_is_labelled_and_a_formula_stays_text(bench, tmp_path):
    name_outer(bench, "=1+1")
    bench.play("inner", 40)
    with bench.reading() as store:
        assert export(store, ["m"], EVER, tmp_path / "a.parquet", False) == 420
        export(store, ["m"], EVER, tmp_path / "a.csv", True)
    table = pq.read_table(tmp_path / "a.parquet").to_pydict()
    rows = {at: (table["label"][at], table["class"][at]) for at in (50, 200, 260, 350, 410)}
    assert list(rows.values()) == [
        *[("normal", "normal")] * 2,
        ("=1+1", "fault"),
        ("normal", "normal"),
        ("condition 2", "unnamed"),
    ]
    measured = Run(bench.outcomes).column(lambda each: each.rows.features[:, 2])
    np.testing.assert_allclose(table["x_rms"], measured, rtol=1e-3)
    np.testing.assert_array_equal(table["x_rms"][-20:], measured[-20:], "rounded in an alarm")
    with (tmp_path / "a.csv").open() as file:
        assert list(csv.DictReader(file))[260]["label"] == "'=1+1"
