"""Tags a second on one core, for OPC UA and MQTT, beside a bare client of the same library.

    python benchmarks/sources.py [SECONDS]

The simulator runs in a process of its own, and each client's CPU time is measured while it takes
the same changes. It needs mosquitto.
"""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from asyncua import Client, ua
from paho.mqtt import client as paho

from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.metrics.pipeline import Pipeline
from brinell.connectors.plant_file import load_plant
from brinell.connectors.sources.line import read_line, zero_counts
from brinell.connectors.spool.queue import Spool
from brinell.runtime.gateway import polling
from brinell.runtime.service import in_thread, spare_ports
from processes import wait_for

MACHINES, CHANNELS, RATE = 100, 10, 5
SETTLE_SECONDS = 4


def plant_text(source, port):
    def sensor(machine):
        names = [f"c{number}" for number in range(CHANNELS)]
        if source == "mqtt":
            return {"topic": f"plant/{machine}", "channels": {name: {} for name in names}}
        return {"channels": {name: {"node": f"ns=2;s={machine}.{name}"} for name in names}}

    machines = {
        f"m{n}": {"sensors": {"s": sensor(n) | {"bus": "b", "rate": RATE}}} for n in range(MACHINES)
    }
    bus = {source: f"{'mqtt' if source == 'mqtt' else 'opc.tcp'}://127.0.0.1:{port}"}
    return tomli_w.dumps({"buses": {"b": bus}, "lines": {"a": {"machines": machines}}})


@contextmanager
def simulating(path, port):
    command = [Path(sys.executable).parent / "brinell", "simulate", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert b"Simulating" in process.stderr.readline()
            socket.create_connection(("127.0.0.1", port)).close()
            yield
        finally:
            process.terminate()


def tags_in(counts):
    total = sum(counts.values(), Counter())
    return total["changes"] + CHANNELS * total["messages"]


@contextmanager
def bare_mqtt(plant, folder):
    values = []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
    client.on_message = lambda _, __, message: values.append(json.loads(message.payload)["c0"])
    client.connect(*plant.buses["b"].address)
    client.subscribe("plant/#", qos=1)
    client.loop_start()
    yield lambda: CHANNELS * len(values)
    client.disconnect()
    client.loop_stop()


@contextmanager
def bare_opcua(plant, folder):
    values, stop = [], threading.Event()

    class Handler:
        def datachange_notification(self, node, value, data):
            values.append(value)

    async def subscribe():
        nodes = [c.node for s in plant.sensors_on("b").values() for c in s.channels.values()]
        async with Client(plant.buses["b"].opcua, 30, watchdog_intervall=30) as client:
            subscription = await client.create_subscription(1000 / RATE, Handler())
            await subscription.subscribe_data_change_many(
                [client.get_node(ua.NodeId.from_string(node)) for node in nodes]
            )
            await asyncio.to_thread(stop.wait)

    with in_thread(lambda: asyncio.run(subscribe()), stop):
        yield lambda: len(values)


@contextmanager
def to_samples(plant, folder):
    stop, counts, blocks = threading.Event(), zero_counts(plant, "a"), []
    with in_thread(lambda: asyncio.run(read_line(plant, "a", blocks.append, stop, counts)), stop):
        yield lambda: tags_in(counts)


@contextmanager
def to_disk(plant, folder):
    pipeline = Pipeline("a", "gateway", folder, Rejects(folder / "rejected.jsonl"))
    with (
        closing(Spool(folder / "signals.db", 2048)) as spool,
        polling(plant, spool, pipeline, threading.Event()),
    ):
        yield lambda: tags_in(pipeline.counts)


def measure(client, plant, folder, seconds):
    with client(plant, folder) as tags:
        wait_for(tags, "the first tags")
        time.sleep(SETTLE_SECONDS)
        before, began = tags(), time.process_time()
        time.sleep(seconds)
        return (tags() - before) / (time.process_time() - began)


def main(seconds=15):
    print(f"{MACHINES} sensors of {CHANNELS} tags, each changing {RATE} times a second\n")
    print("| Source | Bare client | Brinell, to samples | Brinell, to the spool on disk |")
    print("|---|---|---|---|")
    for source, bare in (("opcua", bare_opcua), ("mqtt", bare_mqtt)):
        with TemporaryDirectory() as name:
            (port,), path = spare_ports(1), Path(name) / "plant.toml"
            path.write_text(plant_text(source, port))
            with simulating(path, port):
                rates = [
                    measure(client, load_plant(path), path.parent, float(seconds))
                    for client in (bare, to_samples, to_disk)
                ]
        cells = (f"{rate:,.0f} ({rate / rates[0]:.2f}x)" for rate in rates)
        print(f"| {source} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
