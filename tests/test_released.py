"""What each release stored opens whole. `write_fixtures.py` wrote it, with that release."""

import json
import shutil
import struct
import subprocess
from base64 import b64decode
from collections import Counter
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest
import tomli_w
from kafka import KafkaProducer

import stored_plant
from brinell.core.events import show_time
from plants import topic
from processes import BRINELL, TOYS, Receiver, brinell, metric, post, wait_for
from stored_plant import MACHINES, RELEASES, Feeder, api, shown_by_the_release, signals, silent_port
from write_fixtures import STAGE_MODELS, save_recording

KEPT = ("id", "time", "kind", "message", "name", "acknowledged_by", "resolved", "level")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param / "stored.tar.xz", tmp_path, filter="data")
    for plant in request.param.glob("plants/*"):
        shutil.copy(plant, tmp_path)
    return tmp_path


@pytest.fixture
def device():
    with silent_port() as port:
        yield port


def assert_history_is_whole(before, now):
    assert now["names"] == before["names"]
    assert now["commands"][len(now["commands"]) - len(before["commands"]) :] == before["commands"]
    for key in ("incidents", "events"):
        old, new = ([[e.get(k) for k in KEPT] for e in each[key]] for each in (before, now))
        assert [each for each in old if each not in new] == []
    named = {each["condition"]: each["name"] for each in now["conditions"]}
    assert {each["condition"]: each["name"] for each in before["conditions"]}.items() <= (
        named.items()
    )


class Box:
    """The stored one-box line, running again."""

    def __init__(self, folder, device, start, command=(BRINELL,)):
        self.before, self.receiver = shown_by_the_release(folder), Receiver()
        self.plant, self.port = stored_plant.write_box_plant(folder, device, self.receiver.url)
        self.monitor = start(*command, "run", self.plant)
        self.monitor.says("Monitoring")
        self._feeder = Feeder(folder, self.before["played"])
        for machine in MACHINES:
            self._feeder.wait(self.port, machine)

    def machine(self, name):
        return api(self.port, f"machine?name={name}")

    def play(self, machine, *arguments, **values):
        self._feeder.play(machine, *arguments, **values)
        self._feeder.wait(self.port, machine)
        return self.machine(machine)

    def tell(self, machine, action, **arguments):
        request = {"machine": machine, "action": action, "who": "shift C"} | arguments
        reply = post(self.port, "/api/commands", request)
        assert reply.status_code == 200, reply.text

    def assert_resumed_whole(self):
        for name, before in self.before["machines"].items():
            assert_history_is_whole(before, self.machine(name))
        assert "learning_restarted" not in self.monitor.output
        assert metric(self.port, "brinell_rejected_messages_total") == 0

        pump, before = self.machine("pump"), self.before["machines"]["pump"]
        assert before["incident"]
        for key in ("incident", "level", "acknowledged", "alarm", "diagnosis", "zone", "stage"):
            assert pump[key] == before[key]
        assert self.play("pump", "normal", 90)["incident"] is None
        on_load = self.play("pump", "high load", 20)
        assert (on_load["alarm"], on_load["label"]) == (False, "High load")
        assert self.play("pump", "outer", 15)["name"] == "Outer race"


def test_a_one_box_line_resumes_with_its_names_history_incident_and_baselines(
    stored, device, start
):
    box = Box(stored, device, start)
    box.assert_resumed_whole()
    spooled = {event["id"] for each in box.before["machines"].values() for event in each["events"]}
    wait_for(lambda: spooled <= {each["id"] for each in box.receiver.accepted}, "the webhook")

    assert box.machine("fan")["warmup"] == pytest.approx(154 / 300)
    assert box.play("fan", "normal", 200)["warmup"] == 1
    for speed, recipe in ((1400, 2), (1000, 2), (1000, 1)):
        box.play("mixer", "off", 20)
        assert not box.play("mixer", "normal", 60, speed=speed, recipe=recipe)["alarm"]
        assert box.machine("mixer")["incident"] is None
    assert box.play("mixer", "hot", 60)["name"] == "Overheat"
    box.tell("press", "undo", command=box.before["reset"])
    assert box.play("press", "normal", 5)["warmup"] == 1
    shelf = box.before["machines"]["saw"]["commands"][0]["arguments"]["until"]
    assert box.machine("saw")["shelved_until"] == show_time(shelf, True)
    assert box.machine("lathe")["stage_basis"].startswith("a trained model")
    assert api(box.port, "timeline?machine=kiln")["lstmScore"][-1] > 0
    for machine, fault in (("fan", "hot"), ("press", "hot"), ("oven", "hot"), ("lathe", "outer")):
        assert not box.play(machine, "normal", 10)["alarm"]
        assert box.play(machine, fault, 40)["incident"]

    # A new name is learned together with those that the release stored.
    box.play("pump", "normal", 120)
    box.tell("pump", "label", name="Inner race", kind="fault", incident=_open_incident(box))
    assert box.play("pump", "outer", 15)["name"] == "Outer race"
    plots = api(box.port, f"incident/plots?id={_open_incident(box)}")
    assert (set(plots["windows"]), plots["diagnosis"]["found"]) == ({"incident", "normal"}, "inner")
    assert plots["map"]
    assert len(api(box.port, "timeline?machine=saw")["time"]) >= 400
    box.monitor.stops_cleanly()


def test_a_release_with_a_new_feature_and_a_new_analysis_keeps_it_all(stored, device, start):
    box = Box(stored, device, start, TOYS)
    box.assert_resumed_whole()
    assert not box.play("lathe", "normal", 10)["alarm"]
    box.tell("pump", "label", name="Inner race", kind="fault", incident=_open_incident(box))
    box.monitor.stops_cleanly()
    subprocess.run([*TOYS, "export", box.plant, "--out", stored / "now.parquet"], check=True)
    pump = pq.read_table(stored / "now.parquet", filters=[("machine", "=", "pump")])
    for added in ("x_median", "running_hours"):
        assert (pump[added][0].is_valid, pump[added][-1].is_valid) == (False, True)


def _open_incident(box):
    return box.before["machines"]["pump"]["incident"]


def test_a_store_exports_what_its_release_did_and_is_left_as_it_was(stored, device):
    plant, _ = stored_plant.write_box_plant(stored, device, "http://127.0.0.1/hook")
    before = (stored / "state/a/store.sqlite").read_bytes()
    brinell("export", plant, "--out", stored / "now.parquet", check=True)
    then, now = (pq.read_table(stored / f"{name}.parquet") for name in ("export", "now"))
    assert now.select(then.column_names).equals(then)
    assert (stored / "state/a/store.sqlite").read_bytes() == before


def test_a_line_on_kafka_resumes_and_sends_what_was_spooled(
    stored, device, start, own_broker, request
):
    messages = list(map(b64decode, json.loads((stored / "topic.json").read_text())))
    assert {message[1] for message in messages} == {1, 2, 3}, "features, spectra and a command"
    bootstrap = own_broker.up().address
    with closing(KafkaProducer(bootstrap_servers=bootstrap)) as producer:
        for message in messages:
            producer.send("brinell.b.signals", message, b"pump")
    plant, port = stored_plant.write_kafka_plant(stored, device, bootstrap)
    monitor, before = start(BRINELL, "run", plant), shown_by_the_release(stored)["on_kafka"]
    wait_for(lambda: metric(port, "brinell_acknowledged"), "the spooled command")
    # From format 2 a position knows its topic's timestamps, so this one is seen to be made anew.
    # It is read again, and its sequence numbers show that all but the command are repeats.
    read = 1 if "format-1" in request.node.name else len(messages) + 1
    assert metric(port, "brinell_messages_total") == read
    gateway = start(BRINELL, "gateway", plant)
    wait_for(lambda: metric(port, "brinell_windows_total") > 20, "the gateway's spool")

    now = api(port, "machine?name=pump")
    assert (now["incident"], now["name"], now["alarm"]) == (before["incident"], "Outer race", True)
    assert now["names"] == before["names"]
    assert metric(port, "brinell_rejected_messages_total") == 0
    gateway.stops_cleanly()
    monitor.stops_cleanly()
    sent = topic({"bootstrap": bootstrap, "prefix": "brinell"}, "b.signals")[len(messages) :]
    assert Counter(struct.unpack_from("B", each, 1)[0] for each in sent).keys() == {1, 2, 3}


@pytest.mark.parametrize("command", [[BRINELL], TOYS], ids=["today", "with a new feature"])
def test_a_topic_is_read_again_from_its_start(stored, device, start, own_broker, command):
    bootstrap = own_broker.up().address
    with closing(KafkaProducer(bootstrap_servers=bootstrap)) as producer:
        for message in json.loads((stored / "topic.json").read_text()):
            producer.send("brinell.b.signals", b64decode(message), b"pump")
    shutil.rmtree(stored / "state")
    plant, port = stored_plant.write_kafka_plant(stored, device, bootstrap)
    monitor = start(*command, "run", plant)
    monitor.says("shift B named incident")
    assert metric(port, "brinell_alarm") == 1
    assert metric(port, "brinell_rejected_messages_total") == 0


def replay(folder, machine, parts, **settings):
    save_recording(folder / machine, machine, parts)
    line = {"machines": {machine: MACHINES[machine] | settings}}
    tables = {"buses": {"b": {"host": "127.0.0.1"}}, "lines": {"a": line}}
    (folder / "replay.toml").write_text(tomli_w.dumps(tables))
    brinell("replay", machine, "--plant", "replay.toml", "--out", "out", cwd=folder, check=True)
    return pq.read_table(folder / "out/windows.parquet").to_pydict()


@pytest.mark.parametrize(
    ("machine", "fault"), [("lathe", "outer"), ("mixer", "hot"), ("press", "hot")]
)
def test_a_model_judges_from_the_first_window(stored, machine, fault):
    rng = np.random.default_rng(1)
    parts = [signals(state, 100, rng) for state in ("normal", fault)]
    windows = replay(stored, machine, parts, model=f"models/{machine}.model")
    normal, faulty = np.split(np.array(windows["alarm"]), 2)
    assert not any(windows["warmup"])
    assert not normal.any()
    assert faulty[40:].all()


@pytest.mark.parametrize("classifier", STAGE_MODELS)
def test_a_stage_model_gives_the_stages_that_it_learned(stored, classifier):
    rng = np.random.default_rng(1)
    life = [signals("normal", 120, rng, gain=gain) for gain in (1, 8, 40)]
    stages = replay(stored, "lathe", life, stage_model=f"models/{classifier}.stages")["stage"]
    assert stages[479::480] == ["regular", "degraded", "critical"]


def test_a_conditions_file_teaches_a_machine(stored, device, start):
    shutil.rmtree(stored / "state")
    plant, port = stored_plant.write_box_plant(stored, device, f"http://127.0.0.1:{device}/hook")
    start(BRINELL, "run", plant).says("Monitoring")
    brinell("label", "pump", "--from", "models/pump.conditions", "--plant", plant, cwd=stored)
    feeder = Feeder(stored)
    feeder.play("pump", "outer", 15)
    feeder.wait(port, "pump")
    pump = api(port, "machine?name=pump")
    assert (pump["names"], pump["name"]) == ({"Outer race": True, "High load": False}, "Outer race")


def test_its_plant_files_are_still_valid(stored):
    plants = list(stored.glob("*.toml"))
    assert plants
    for plant in plants:
        done = brinell("check", plant)
        assert done.stdout.endswith("is valid\n"), done.stderr
