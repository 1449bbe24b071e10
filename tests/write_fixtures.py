"""Write what a release stores, for later releases to open. It takes about three minutes.

python tests/write_fixtures.py BRINELL_COMMAND tests/fixtures/format-N
"""

import json
import shutil
import sqlite3
import sys
import time
from base64 import b64encode
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

import stored_plant
from plants import drain, topic
from processes import Broker, Process, brinell, client, free_port, metric, post, status, wait_for
from stored_plant import MACHINES, Feeder, api, signals, silent_port

STAGE_MODELS = {"extra-trees": "pae", "svm": "se", "lda": "sae", "knn": "mmae"}


class Release:
    def __init__(self, command, folder, stack):
        self.command, self.folder, self._stack, self._logs = command, folder, stack, count()

    def run(self, *arguments):
        return brinell(*arguments, command=self.command, cwd=self.folder, check=True)

    def start_any(self, *command):
        process = Process(command, self.folder / f"process-{next(self._logs)}.log")
        self._stack.callback(process.popen.kill)
        return process

    def start(self, *arguments):
        return self.start_any(self.command, *arguments)


def save_recording(folder, machine, parts):
    """A file for each sensor, named after it."""
    folder.mkdir()
    for name, sensor in MACHINES[machine]["sensors"].items():
        columns = {key: np.concatenate([part[key] for part in parts]) for key in sensor["channels"]}
        times = np.arange(len(next(iter(columns.values())))) / sensor["rate"]
        pq.write_table(pa.table({"time": times} | columns), folder / f"{name}.parquet")


def write_models(release):
    folder, rng = release.folder, np.random.default_rng(0)
    untrained = {k: v for k, v in MACHINES["lathe"].items() if not k.endswith("model")}
    machines = {"lathe": untrained, "mixer": MACHINES["mixer"], "press": MACHINES["press"]}
    plant = {"buses": {"b": {"host": "127.0.0.1"}}, "lines": {"a": {"machines": machines}}}
    (folder / "training.toml").write_text(tomli_w.dumps(plant))
    recipes = [signals("normal", 200, rng, speed=s, recipe=r) for s, r in ((1000, 1), (1400, 2))]
    for name, parts in (("lathe", recipes[:1]), ("mixer", recipes), ("press", recipes[:1])):
        save_recording(folder / name, name, parts)
        out = f"models/{name}.model"
        release.run("train", name, "--plant", "training.toml", "--epochs", 5, "--out", out)

    life = [signals("normal", 200, rng, gain=gain) for gain in (1, 8, 40)]
    save_recording(folder / "life", "lathe", life)
    for name in ("vibration", "plc"):
        table = pq.read_table(folder / f"life/{name}.parquet")
        unit, kind = ("g", "vibration") if name == "vibration" else ("degC", "temperature")
        table = table.rename_columns(["time", f"{table.column_names[1]} ({unit})"])
        pq.write_table(table, folder / f"life_{kind}.parquet")
    for classifier, encoder in STAGE_MODELS.items():
        files = ["life_vibration.parquet", "life_temperature.parquet"][: 1 + (encoder == "pae")]
        recipe = ["--classifier", classifier, "--encoder", encoder, "--epochs", 30]
        out = f"models/{classifier}.stages"
        release.run("train", "stages", *files, "--window", 1024, *recipe, "--out", out)
    for page in folder.glob("models/*.html"):
        page.unlink()


def write_box_state(release, silent):
    """Returns what the release showed of it."""
    plant, port = stored_plant.write_box_plant(
        release.folder, silent, f"http://127.0.0.1:{silent}/hook"
    )
    monitor, feeder = release.start("run", plant), Feeder(release.folder)
    monitor.says("Monitoring")

    def play(machine, *arguments, **values):
        feeder.play(machine, *arguments, **values)
        feeder.wait(port, machine)

    def tell(machine, action, **arguments):
        request = {"machine": machine, "action": action, "who": "shift B"} | arguments
        return post(port, "/api/commands", request).raise_for_status().json()["number"]

    play("pump", "normal", 60)
    play("pump", "outer", 20)
    tell("pump", "label", name="Outer race", kind="fault")
    play("pump", "normal", 40)
    play("pump", "high load", 30)
    tell("pump", "label", name="High load", kind="normal")
    play("pump", "normal", 40)
    tell("pump", "undo", command=tell("pump", "shelve", until=_in_a_day()))
    play("pump", "inner", 15)
    tell("pump", "ack")

    play("fan", "normal", 150)
    for speed, recipe in ((1000, 1), (1400, 2), (1000, 2), (1000, 1)):
        play("mixer", "normal", 260, speed=speed, recipe=recipe)
        play("mixer", "off", 20)
    play("mixer", "hot", 60)
    tell("mixer", "label", name="Overheat", kind="fault")
    play("mixer", "normal", 100)

    play("press", "normal", 400)
    reset = tell("press", "reset")
    play("press", "normal", 100)
    play("saw", "normal", 400)
    tell("saw", "shelve", until=_in_a_day())
    play("lathe", "normal", 30)
    release.run(
        "export", plant, "--machine", "pump", "--conditions", "--out", "models/pump.conditions"
    )
    shown = {name: api(port, f"machine?name={name}") for name in MACHINES}
    monitor.stops_cleanly()

    # These two are stopped while they train, which takes them only moments.
    monitor = release.start("run", plant)
    wait_for(lambda: status(port, "/readyz") == 200, "the monitor")
    before = metric(port, "brinell_messages_total")
    feeder.play("oven", "normal", 320)
    feeder.play("kiln", "normal", 30)
    while metric(port, "brinell_messages_total") < before + 2:
        pass
    monitor.stops_cleanly()
    with closing(sqlite3.connect(release.folder / "state/a/store.sqlite")) as db:
        stored = dict(db.execute("SELECT machine, sum(windows) FROM chunks GROUP BY machine"))
    assert stored.get("kiln", 0) < 100, "its training ended before the stop: run this again"
    assert stored.get("oven", 0) < 320, "its training ended before the stop: run this again"
    for name in ("pump", "fan", "mixer", "press", "saw", "lathe"):
        feeder.play(name, "inner" if name == "pump" else "normal", 5)
    release.run("export", plant, "--out", "export.parquet")
    return {"machines": shown, "played": feeder.played, "reset": reset}


def _in_a_day():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86_400))


def write_kafka_state(release):
    """The broker goes away at the end, so the gateway's samples and a command stay spooled."""
    broker = Broker(release.start_any, release.folder / "broker").up()
    plant, port = stored_plant.write_kafka_plant(release.folder, free_port(), broker.address)
    simulator = release.start("simulate", plant)
    simulator.says("Simulating")
    monitor, gateway = release.start("run", plant), release.start("gateway", plant)
    wait_for(lambda: metric(port, "brinell_incident_level"), "the incident", 120)
    time.sleep(5)
    gateway.stops_cleanly()
    drain(port)
    request = {"machine": "pump", "who": "shift B"}
    naming = {"action": "label", "name": "Outer race", "kind": "fault"}
    post(port, "/api/commands", request | naming).raise_for_status()
    shown = api(port, "machine?name=pump")
    messages = topic({"bootstrap": broker.address, "prefix": "brinell"}, "b.signals")
    broker.down()
    with suppress(httpx.TimeoutException):
        url = f"http://127.0.0.1:{port}/api/commands"
        client.post(url, json=request | {"action": "ack"}, timeout=2)
    gateway = release.start("gateway", plant)
    gateway.says("Publishing")
    time.sleep(5)
    for process in (gateway, monitor, simulator):
        assert process.stop() == 0, process.output
    (release.folder / "topic.json").write_text(
        json.dumps([b64encode(m).decode() for m in messages])
    )
    return shown


def main(command, out):
    with TemporaryDirectory() as name, ExitStack() as stack, silent_port() as silent:
        folder = Path(name)
        release = Release(command, folder, stack)
        write_models(release)
        shown = write_box_state(release, silent) | {"on_kafka": write_kafka_state(release)}
        (folder / "shown.json").write_text(json.dumps(shown, indent=1))
        for path in folder.glob("state/**/*.sqlite*"):
            if path.suffix in (".sqlite", ".sqlite3"):
                with closing(sqlite3.connect(path)) as database:
                    database.execute("VACUUM")  # Freed pages hold samples, which do not compress.
        (kept := folder / "kept").mkdir()
        for each in ("state", "models", "shown.json", "topic.json", "export.parquet", "a.toml"):
            (folder / each).rename(kept / each)
        shutil.make_archive(str(Path(out) / "stored"), "xztar", kept)


if __name__ == "__main__":
    main(*sys.argv[1:])
