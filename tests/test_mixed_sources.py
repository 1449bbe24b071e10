"""One machine on Modbus, OPC UA and MQTT at once, from the devices to an event on MQTT."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w

from brinell.connectors.plant_file import load_plant
from brinell.connectors.sources.line import Spooling, _InOrder
from brinell.connectors.sources.mqtt.connection import Connection, Credentials
from brinell.core.records import SECOND, Block
from devices import ModbusDevice, Mosquitto, OpcUaDevice, simulating
from processes import BRINELL, free_port, metric, wait_for


@pytest.mark.parametrize("gateway", [False, True], ids=["one box", "gateway"])
def test_a_machine_may_mix_sources(start, tmp_path, own_broker, gateway):
    broker, port = Mosquitto(start, tmp_path).up(), free_port()
    buses = {"plc": OpcUaDevice(free_port()).bus, "drive": ModbusDevice(free_port()).bus}
    buses["radio"] = broker.bus | {"events": "events", "simulator_joins": True}
    channels = {
        "plc": {"speed": {"node": "ns=2;s=Speed", "unit": "rpm", "max": 1000}},
        "drive": {"load": {"address": 0, "unit": "%", "max": 90}},
        "radio": {"oil": {"topic": "pump/oil", "unit": "degC", "max": 50}},
    }
    sensors = {bus: {"bus": bus, "rate": 10, "channels": own} for bus, own in channels.items()}
    line = {"port": port, "gateway_port": free_port(), "machines": {"pump": {"sensors": sensors}}}
    kafka = {"kafka": {"bootstrap": own_broker.up().address}} if gateway else {}
    path = tmp_path / "plant.toml"
    path.write_text(tomli_w.dumps({"buses": buses, "lines": {"a": line}} | kafka))
    plant, events = load_plant(path), []
    radio = plant.buses["radio"]

    def an_incident():
        events.extend(json.loads(message.payload) for message in listener.receive())
        return any(event["kind"] == "incident_opened" for event in events)

    with closing(Connection(radio, Credentials(radio), "listener", False)) as listener:
        listener.open()
        listener.subscribe(["events/a/pump"])
        with simulating(plant):
            processes = [start(BRINELL, each, path) for each in ["run", "gateway"][: 1 + gateway]]
            wait_for(an_incident, "the event", 180)
            for channel, level in {"speed": 1480, "load": 100, "oil": 55}.items():
                near = pytest.approx(level, rel=0.03)
                wait_for(
                    lambda c=channel, n=near: metric(port, "brinell_level", channel=c) == n, channel
                )
            assert metric(port, "brinell_rejected_messages_total") == 0
            for process in processes:
                process.stops_cleanly()


def test_a_clock_that_steps_back_holds_no_block_up(monkeypatch):
    out, now = [], time.time_ns()
    order = _InOrder("lead", out.append, Spooling())
    order.followers.append(SimpleNamespace(pending=lambda: None))
    monkeypatch.setattr(time, "time_ns", lambda: now)
    order.add(block := Block("m", "lead", now, np.ones((1, 2))), rate=1)
    assert not out
    now -= 3600 * SECOND
    order.release()
    assert out == [block]
