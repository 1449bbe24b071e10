"""A line under faults at seeded random moments, and the unbroken run that it must equal."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import time
import tomllib
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import psutil
import tomli_w
from kafka import KafkaProducer

from brinell.connectors.inputs.wire import Codec, RejectedError
from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from brinell.connectors.spool.bundles import entries_of
from brinell.connectors.spool.queue import Spool
from brinell.connectors.store.reader import reading_store
from brinell.core import events
from brinell.core.records import SECOND, Block
from plants import modelled, ports_of, ring, topic, write_plant
from processes import (
    BRINELL,
    Receiver,
    SteppedClock,
    brinell,
    client,
    free_port,
    metric,
    status,
    wait_for,
)
from support import blocks, hum, profile, program, run_flow

PRODUCER_TIMEOUT = 120
"""kafka-python's default, in seconds."""
COMES_AND_GOES = {"fault": "outer", "fault_at": "12s", "fault_growth": "1s", "fault_lasts": "5s"}
BY_ARRIVAL = "machine_silent", "machine_heard"
"""Kinds of event that depend on when data comes, and so on the faults."""
YEAR = 365 * 86_400
RATE = 1600
"""Low enough for a busy computer to poll several lines at once."""
EXACT = {"round_features": False}


class Line:
    def __init__(self, start, folder, seed, broker=None):
        self._start, self._broker, self.random = start, broker, random.Random(seed)
        self.state, self.receiver, self.done = folder / "disk/a", Receiver(), Counter()
        self._broker_port, self._clock = free_port(), SteppedClock(folder, program("cc"))
        self._commands, self._lost_with_a_restore = [], set()
        self.kafka = broker and {"bootstrap": self._raise_broker(), "prefix": "p", "partitions": 2}
        machines = {
            f"m{n}": modelled(n, **COMES_AND_GOES, fault_every=f"{13 + 4 * n}s") for n in (1, 2, 3)
        }
        for device, machine in enumerate(machines.values(), 1):
            machine["sensors"]["vibration"] = ring(RATE, 128, device, x=0.0005)
        levels = {"oil": {"address": 10, "unit": "degC", "scale": 0.01}, "flow": {"address": 11}}
        polled = {"bus": "b", "device_id": 4, "rate": 10, "channels": levels}
        machines["edited"] = {"warmup": 40, "sensors": {"s": polled}}
        tables = {"state": "disk", "snapshot_seconds": 1, "webhook": {"url": self.receiver.url}}
        self.plant = write_plant(
            folder,
            {"a": {"machines": machines}},
            **tables,
            retention=EXACT,
            **({"kafka": self.kafka} if broker else {}),
        )
        self.port, self._gateway_port = ports_of(self.plant)
        self._processes, self._monitor, self._gateway, self._corrupt = 1, None, None, 0

        self.state.parent.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", self.state.parent]
        self.own_disk = os.geteuid() == 0 and subprocess.run(mount).returncode == 0
        self.state.mkdir()
        # A copy of all that is ever spooled, made in the same transaction.
        with (
            closing(Spool(self.state / "signals.sqlite", 1)) as spool,
            spool.database.transaction() as db,
        ):
            db.execute("CREATE TABLE spooled (position, machine, payload)")
            db.execute(
                "CREATE TRIGGER copy AFTER INSERT ON messages"
                " BEGIN INSERT INTO spooled VALUES (new.position, new.machine, new.payload); END"
            )

    def warm_up(self):
        run_flow(blocks(hum(150)), profile())  # Compiles the kernels, which may take minutes.
        # The simulated faults run by the simulator's own clock. A warm-up that began late, or that
        # a kill drew out, would take them in as normal, and no incident would ever come. Warm-ups
        # are still broken into, after each maintenance.
        wait_for(self._running, "the monitor", 120)
        if self.kafka:
            self._gateway.says("Publishing", 120)
        self._simulator = self._start(BRINELL, "simulate", self.plant)
        wait_for(lambda: metric(self.port, "brinell_warmup_ratio") == 4, "the warm-ups", 120)

    def close(self):
        if self.own_disk:
            subprocess.run(["umount", "--lazy", self.state.parent], check=True)

    def revive(self):
        """As an init system would."""
        if not self._monitor or self._monitor.popen.poll() is not None:
            self._monitor = self._start(
                *self._clock.command, BRINELL, "run", self.plant, "--processes", self._processes
            )
        if self.kafka and (not self._gateway or self._gateway.popen.poll() is not None):
            self._gateway = self._start(*self._clock.command, BRINELL, "gateway", self.plant)

    def _running(self):
        self.revive()
        return metric(self.port, "brinell_watching")

    def suffer(self, fault):
        wait_for(self._running, "the monitor", 120)
        time.sleep(self.random.uniform(0, 1.2))
        self.done[fault] += 1
        getattr(self, fault)()
        self.revive()

    def kill_monitor(self):
        if self._processes == 1:
            self._monitor.stop(signal.SIGKILL)
        else:
            self.done["kill_one_of_a_cluster"] += 1
            with suppress(IndexError, psutil.NoSuchProcess):  # A clock step may have ended them.
                self.random.choice(psutil.Process(self._monitor.popen.pid).children()).kill()
            time.sleep(0.5)

    def kill_while_starting(self):
        self._monitor.stop()
        self.revive()
        time.sleep(self.random.uniform(0.5, 2.5))
        children = psutil.Process(self._monitor.popen.pid).children()
        for process in [*children, self._monitor.popen]:
            process.kill()
        self._monitor.popen.wait()

    def kill_gateway(self):
        self._gateway.stop(signal.SIGKILL)

    def freeze_monitor(self):
        with suppress(psutil.NoSuchProcess):  # A clock step may have ended a cluster.
            first = psutil.Process(self._monitor.popen.pid)
            self._freeze(self.random.choice(first.children() or [first]))

    def freeze_devices(self):
        self._freeze(psutil.Process(self._simulator.popen.pid))

    def _freeze(self, process):
        process.suspend()
        time.sleep(self.random.uniform(0.2, 2))
        process.resume()

    def rescale(self):
        self._monitor.stop()
        self._processes = 3 - self._processes

    def restart_broker(self, seconds=0.0):
        # The test broker acknowledges writes while it shuts down, and loses them. So it is cut off
        # first, which loses acknowledgements instead, as a real one's crash would.
        self._broker.fronting.stop(signal.SIGKILL)
        time.sleep(0.3)
        self._broker.down()
        time.sleep(seconds)
        self._raise_broker()

    def _raise_broker(self):
        return self._broker.up().front(self._broker_port, keeps_logs=False)

    def long_outage(self):
        self.restart_broker(PRODUCER_TIMEOUT + 5)

    def corrupt(self):
        junk = self.random.choice(
            [b"", b"\1" + self.random.randbytes(60), self.random.randbytes(3000)]
        )
        self._corrupt += 1
        with closing(KafkaProducer(bootstrap_servers=self.kafka["bootstrap"])) as producer:
            producer.send("p.a.signals", junk, b"m1").get(20)

    def fill_disk(self):
        with suppress(OSError), (self.state.parent / "filler").open("wb", 0) as filler:
            while filler.write(bytes(2**20)):
                pass
        time.sleep(4)
        (self.state.parent / "filler").unlink()

    def clock_leaps_ahead(self):
        self._clock.step(years := self.random.choice([1, 10]) * YEAR)
        time.sleep(3)
        self._clock.step(-years)

    def clock_steps_back(self):
        self._clock.step(-3600)

    def edit_plant(self):
        """A machine comes or goes, limits change, and so do the channels of one machine."""
        self._monitor.stop()
        tables = tomllib.loads(self.plant.read_text())
        tables["retention"] = EXACT | {"days": self.random.randint(1, 99)}
        tables["snapshot_seconds"] = self.random.choice([1, 5, 600])
        machines = tables["lines"]["a"]["machines"]
        if not machines.pop("spare", None):
            absent = {"bus": "b", "device_id": 9, "rate": 0.1, "channels": {"t": {"address": 0}}}
            machines["spare"] = {"sensors": {"s": absent}}
        sensor = machines["edited"]["sensors"]["s"]
        channels = sensor["channels"] = dict(reversed(sensor["channels"].items()))
        channels["oil"]["scale"] = self.random.choice([0.001, 0.1, 0.02])
        channels["oil"]["unit"] = self.random.choice(["degC", "°C"])
        if not channels.pop("added", None):
            channels["added"] = {"address": 12}
        self.plant.write_text(tomli_w.dumps(tables))
        if self.kafka:
            self._gateway.stop()

    def backup_and_restore(self):
        copy, heard = self.plant.parent / "backup", len(self.receiver.calls)
        shutil.rmtree(copy, ignore_errors=True)
        brinell("backup", self.plant, "--out", copy, check=True)
        time.sleep(self.random.uniform(0, 3))
        since = self._command(30) if self.kafka else None
        self._monitor.stop()
        if not self.kafka:  # On one box, the samples since the backup were nowhere else.
            self._lost_with_a_restore |= {json.dumps(c[2]) for c in self.receiver.calls[heard:]}
        gateways = ("signals.", "gateway") if self.kafka else ()
        for path in (each for each in self.state.iterdir() if not each.name.startswith(gateways)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for path in (each for each in (copy / "a").iterdir() if not each.name.startswith(gateways)):
            shutil.move(path, self.state)
        if since:
            # Given at once, a command must not take the number of the one that is to return.
            wait_for(lambda: self.revive() or status(self.port, "/healthz"), "the monitor", 120)
            assert self._command(30) != since
            logged = f"/api/command?number={since}"
            wait_for(
                lambda: self._running() and status(self.port, logged) == 200, "the command", 120
            )

    def _command(self, timeout):
        now = datetime.now(UTC) + timedelta(seconds=self._clock.offset)
        actions = [
            {"action": "label", "name": "Spall", "kind": "fault", "condition": 1},
            {"action": "shelve", "until": (now + timedelta(seconds=20)).isoformat()},
            *({"action": each} for each in ("reset", "ack", "false")),
        ]
        body = {"machine": self.random.choice(["m1", "m2"])} | self.random.choice(actions)
        if self._commands and self.random.random() < 0.5:
            machine, number = self._commands.pop(self.random.randrange(len(self._commands)))
            body = {"machine": machine, "action": "undo", "command": number}
        with suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{self.port}/api/commands"
            reply = client.post(url, json=body | {"who": "chaos"}, timeout=timeout)
            assert reply.status_code < 500, reply.text
            if reply.is_success and body["action"] != "undo":
                self._commands.append((body["machine"], reply.json()["number"]))
            return reply.json().get("number")
        return None

    def command(self):
        self._command(30)

    def command_and_kill(self):
        for timeout in (30, 30, self.random.uniform(0.02, 1)):
            self._command(timeout)
        self.kill_monitor()

    def finish(self):
        """Stop the samples, and let all that was taken come through."""
        wait_for(
            lambda: self._running() and status(self.port, "/readyz") == 200, "the monitor", 120
        )
        wait_for(
            lambda: (
                len({e["id"] for e in self.receiver.accepted if e["kind"] == "incident_opened"}) > 1
            ),
            "incidents",
            120,
        )
        self._simulator.stops_cleanly()
        if self.kafka:
            wait_for(
                lambda: metric(self._gateway_port, "brinell_spool_messages") == 0,
                "the gateway's spool",
            )
            self._gateway.stops_cleanly()
        seen = []
        while len(seen) < 10 or len(set(seen[-10:])) > 1 or self._undelivered():
            seen.append(metric(self.port, "brinell_windows_total"))
            time.sleep(0.5)
        assert self._monitor.stop() == 0

    def _undelivered(self):
        spools = "events", "webhook", "commands"
        return any(metric(self.port, "brinell_spool_messages", spool=name) for name in spools)

    def verify(self):
        profiles = load_line(load_plant(self.plant), "a")
        with closing(sqlite3.connect(self.state / "signals.sqlite")) as db:
            rows = db.execute("SELECT * FROM spooled ORDER BY rowid")
            spooled = [payload for row in rows for _, _, payload in entries_of(row)]
        payloads = topic(self.kafka, "a.signals") if self.kafka else spooled
        assert set(spooled) <= set(payloads)
        messages, codec = [], Codec(profiles)
        # Its messages are of several layouts, so no one run could take them all.
        payloads, spooled = (
            [p for p in each if b"edited\0s" not in p[:60]] for each in (payloads, spooled)
        )
        self._kept_its_learning("edited")
        for payload in payloads:
            with suppress(RejectedError):
                messages.append(codec.decode(payload))
        assert len(payloads) - len(messages) == self._corrupt
        unbroken = run_flow(messages, *profiles.values())

        windows = sum(self._same_windows(name, unbroken) for name in ("m1", "m2", "m3"))
        told = {events.to_json(event, "a") for event in unbroken.events()}
        with closing(sqlite3.connect(self.state / "store.sqlite")) as db:
            assert _from_data(body for (body,) in db.execute("SELECT body FROM events")) == told
            states = [state for (state,) in db.execute("SELECT state FROM commands")]
        assert len(states) == len(unbroken.events("command_applied", "command_failed"))
        assert "pending" not in states
        assert told <= (heard := _from_data(map(json.dumps, self.receiver.accepted)))
        assert heard - told <= self._lost_with_a_restore
        assert (
            not self.kafka or _from_data(map(bytes.decode, topic(self.kafka, "a.events"))) == told
        )
        assert not unbroken.events("messages_lost")
        gaps = _gaps([each for each in map(codec.decode, spooled) if isinstance(each, Block)])
        assert gaps > 0
        incidents = len(unbroken.events("incident_opened"))
        counts = len(spooled), windows, incidents, len(states), gaps
        return "{:,} blocks, {:,} windows, {} incidents, {} commands, {} gaps".format(*counts)

    def _kept_its_learning(self, machine):
        with reading_store(self.state / "store.sqlite") as store:
            assert len({row["baseline_id"] for row in store.chunks(machine)}) == 1
            told = store.events(machine, ["warmup_done", "learning_restarted"], 9)
            assert [each["kind"] for each in told] == ["warmup_done"]
            assert not store.machines_in("model_failed", "model_restored")

    def _same_windows(self, machine, unbroken):
        with reading_store(self.state / "store.sqlite") as store:
            (shape,) = (store.shapes[each] for each in store.shapes_of(machine))
            stored = np.frombuffer(
                b"".join(row["records"] for row in store.chunks(machine)), shape.dtype
            )
        # A clock step puts them out of order.
        stored = stored[np.argsort(stored["time"], kind="stable")]
        order = np.argsort(unbroken.column(lambda each: each.rows.time, machine), kind="stable")
        columns = {
            "time": lambda each: each.rows.time,
            "alarm": lambda each: each.verdicts.alarm,
            "condition": lambda each: each.verdicts.condition,
            "label": lambda each: each.label,
            "stage": lambda each: each.measures["stage"],
        }
        for name, pick in columns.items():
            np.testing.assert_array_equal(stored[name], unbroken.column(pick, machine)[order], name)
        features = unbroken.column(lambda each: each.rows.features, machine)
        np.testing.assert_array_equal(shape.features_of(stored), features[order])
        assert (stored["end"] - stored["time"]).max() < 0.1 * SECOND, "a window spans a gap"
        return len(stored)


def _from_data(bodies):
    told = {body: json.loads(body) for body in bodies}
    return {b for b, e in told.items() if e["kind"] not in BY_ARRIVAL and e["machine"] != "edited"}


def _gaps(spooled):
    """Wherever a machine's samples do not follow on, the block must say so."""
    following, gaps = {}, 0
    for block in (each for each in spooled if each.sensor == "vibration"):
        missed = block.time - following.get(block.machine, block.time)
        assert block.after_gap or abs(missed) < 0.05 * SECOND
        gaps += missed > 0.05 * SECOND
        following[block.machine] = block.time + block.samples.shape[1] * SECOND // RATE
    return gaps
