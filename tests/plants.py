"""Plants for tests with real processes, and reading what they leave behind."""

import time
import tomllib
from contextlib import closing

import tomli_w
from kafka import KafkaConsumer, TopicPartition

from processes import free_port, metric


def ring(rate, window, device, **channels):
    tables = {
        name: {"address": 100 + 32_000 * number, "scale": scale, "unit": "g"}
        for number, (name, scale) in enumerate(channels.items())
    }
    buffer = {"counter": 0, "samples": 32_000}
    return {"bus": "b", "device_id": device, "rate": rate, "ring": buffer, "channels": tables} | {
        "window": {"length": window}
    }


def modelled(device=1, **simulate):
    oil = {"oil": {"address": 10, "unit": "degC", "scale": 0.01}}
    slow = {"bus": "b", "device_id": device, "rate": 5, "channels": oil}
    sensors = {"vibration": ring(6400, 512, device, x=0.0005), "slow": slow}
    return {"warmup": 60, "sensors": sensors, "simulate": simulate}


def failing(device=1):
    return modelled(device, fault="outer", fault_at="8s", fault_growth="2s")


def write_plant(folder, lines, **tables):
    buses = {"b": {"host": "127.0.0.1", "port": free_port()}}
    lines = {
        name: {"port": free_port(), "gateway_port": free_port()} | line
        for name, line in lines.items()
    }
    (folder / "plant.toml").write_text(tomli_w.dumps({"buses": buses, "lines": lines} | tables))
    return folder / "plant.toml"


def ports_of(plant, line="a"):
    """The monitor's and the gateway's."""
    settings = tomllib.loads(plant.read_text())["lines"][line]
    return settings["port"], settings["gateway_port"]


def topic(kafka, name):
    with closing(KafkaConsumer(bootstrap_servers=kafka["bootstrap"])) as consumer:
        name, found = f"{kafka['prefix']}.{name}", []
        partitions = [
            TopicPartition(name, number) for number in consumer.partitions_for_topic(name)
        ]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends = consumer.end_offsets(partitions)
        while any(consumer.position(each) < ends[each] for each in partitions):
            found += [record.value for batch in consumer.poll(500).values() for record in batch]
    return found


def drain(port):
    """Until the monitor has gone a while without a new window."""
    counts = []
    while len(counts) < 8 or len(set(counts[-8:])) > 1:
        counts.append(metric(port, "brinell_windows_total"))
        time.sleep(0.5)
