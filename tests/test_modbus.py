"""The poller against real pymodbus servers."""

import asyncio
import logging
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from brinell.cli.service import beside
from brinell.connectors.modbus.link import DeviceError, Link
from brinell.connectors.modbus.poller import poll_line
from brinell.connectors.modbus.registers import Read
from brinell.connectors.modbus.samplers import RingSampler
from brinell.connectors.simulator import devices
from brinell.connectors.simulator.model import ModelledSignal
from brinell.connectors.simulator.servers import serve_plant
from brinell.core.errors import InputError
from brinell.core.plant import Plant
from brinell.core.records import SECOND
from processes import free_port, wait_for
from support import program

X = {"address": 100, "scale": 0.001, "unit": "g"}
RING = {"rate": 500, "ring": {"counter": 0, "samples": 1024}, "channels": {"x": X}}
VALUES = {"rate": 20, "channels": {"t": {"address": 5000, "unit": "degC", "scale": 0.1}}}


def plant_of(bus, **sensors):
    sensors = {name: {"bus": "b"} | sensor for name, sensor in sensors.items()}
    lines = {"a": {"machines": {"m": {"sensors": sensors}}}}
    return Plant.model_validate({"buses": {"b": bus}, "lines": lines})


@pytest.fixture
def tcp():
    return {"host": "127.0.0.1", "port": free_port()}


@pytest.fixture
def rtu(start, tmp_path):
    ends = tmp_path / "gateway", tmp_path / "device"
    start(program("socat"), *(f"pty,raw,echo=0,link={end}" for end in ends))
    wait_for(lambda: all(end.exists() for end in ends), "the serial cable")
    return {
        "serial": str(ends[0]),
        "simulator_serial": str(ends[1]),
        "parity": "N",
        "baud": 115_200,
    }


@pytest.fixture(params=["tcp", "rtu"])
def bus(request):
    return request.getfixturevalue(request.param)


@contextmanager
def simulating(plant):
    stop, ready = threading.Event(), threading.Event()
    with beside(lambda: asyncio.run(serve_plant(plant, stop, ready.set)), stop):
        wait_for(lambda: ready.is_set() or stop.is_set(), "the simulator")
        yield


@contextmanager
def polling(plant):
    stop, blocks = threading.Event(), []
    with beside(lambda: asyncio.run(poll_line(plant, "a", blocks.append, stop)), stop):
        yield blocks


def gather(plant, enough):
    with simulating(plant), polling(plant) as blocks:
        wait_for(lambda: enough(blocks), "blocks", 30)
    return blocks


def truth(plant, count, name="s"):
    machine = plant.lines["a"].machines["m"]
    return ModelledSignal("m", machine.sensors[name], machine.simulate).read(0, count)


def position(found, played):
    """Where in what was played these samples are."""
    spans = np.lib.stride_tricks.sliding_window_view(played, len(found))
    (at,) = np.flatnonzero(np.abs(spans - found).max(axis=1) < 0.00051)
    return at


def test_values_of_several_types_and_tables(bus):
    channels = {
        "t": {"address": 0, "unit": "degC", "scale": 0.1, "offset": -40, "type": "uint16"},
        "n": {"address": 1, "unit": "rpm", "type": "float32", "order": "CDAB"},
        "load": {"address": 0, "unit": "%", "type": "int32", "scale": 0.001, "table": "input"},
    }
    blocks = gather(plant_of(bus, s={"rate": 10, "channels": channels}), lambda got: len(got) > 5)
    for block in blocks:
        assert block.samples[:, 0] == pytest.approx([55, 1480, 100], rel=0.02)
    assert np.median(np.diff([b.time for b in blocks])) == pytest.approx(SECOND / 10, rel=0.2)


def test_a_ring_gives_every_sample_once_as_it_wraps(bus):
    plant = plant_of(bus, s=RING)
    blocks = gather(plant, lambda got: sum(block.samples.size for block in got) > 1300)
    counts = np.concatenate([block.samples for block in blocks], axis=1)
    assert counts.dtype == np.int16
    assert position(counts[0] * 0.001, truth(plant, 5000)[0]) == 0
    assert [block.after_gap for block in blocks] == [True] + [False] * (len(blocks) - 1)
    assert set(np.diff(np.concatenate([block.times(500) for block in blocks]))) == {SECOND // 500}


def test_each_capture_is_a_fresh_unbroken_burst(bus):
    capture = {"trigger": 0, "status": 1, "samples": 300, "every": "500ms"}
    channels = {"x": X | {"type": "float32", "scale": 1, "table": "input"}}
    plant = plant_of(bus, s={"rate": 2000, "capture": capture, "channels": channels})
    blocks = gather(plant, lambda got: len(got) >= 3)
    starts = [position(block.samples[0], truth(plant, 40_000)[0]) for block in blocks]
    assert all(block.after_gap and block.samples.shape == (1, 300) for block in blocks)
    assert min(np.diff(starts)) >= 300


def test_a_ring_that_overran_leaves_a_gap_and_no_false_samples(tcp, monkeypatch, caplog):
    plant, real, leap = plant_of(tcp, s=RING), devices.Clock.__call__, [0]
    monkeypatch.setattr(devices.Clock, "__call__", lambda clock: real(clock) + leap[0])
    with simulating(plant), polling(plant) as blocks:
        wait_for(lambda: blocks, "a block")
        leap[0] = 3
        wait_for(lambda: sum(block.after_gap for block in blocks) == 2, "the gap")
    second = [block for block in blocks if block.after_gap][1]
    assert position(second.samples[0] * 0.001, truth(plant, 20_000)[0]) > 1500
    assert "ring buffer overran" in caplog.text


def test_the_other_sensors_samples_come_before_the_lead_blocks_that_need_them(tcp):
    slow = {
        "rate": 60,
        "ring": {"counter": 2, "samples": 256},
        "channels": {"y": X | {"address": 3000}},
    }
    blocks = gather(plant_of(tcp, s=RING, slow=slow), lambda got: len(got) > 12)
    published = 0
    for block in blocks[:10]:
        if block.sensor == "slow":
            published = block.times(60)[-1] + SECOND // 60
        else:
            assert published + 1 >= block.times(500)[-1]
    assert {block.sensor for block in blocks[:10]} == {"s", "slow"}


def test_a_dead_device_is_named_once_and_the_others_carry_on(bus, caplog):
    bus["timeout"] = "100ms"
    dead = VALUES | {"device_id": 9, "channels": {"u": {"address": 0}}}
    refused = VALUES | {"channels": {"v": {"address": 77}}}
    polled = plant_of(bus, s=VALUES, dead=dead, refused=refused)
    with simulating(plant_of(bus, s=VALUES)), polling(polled) as blocks:
        wait_for(lambda: len(blocks) > 30, "the living sensor", 20)
    assert {block.sensor for block in blocks} == {"s"}
    assert caplog.text.count("m/dead (device 9 on") == 1
    assert caplog.text.count("it refused holding registers 77 to 77: illegal address") == 1


def test_polling_resumes_after_an_outage_which_stays_a_gap(tcp, caplog):
    caplog.set_level(logging.INFO, "brinell")
    plant = plant_of(tcp, s=VALUES)
    with polling(plant) as blocks:
        wait_for(lambda: "cannot connect" in caplog.text, "the complaint")
        with simulating(plant):
            wait_for(lambda: len(blocks) > 2, "values")
        time.sleep(0.5)
        before = len(blocks)
        with simulating(plant):
            wait_for(lambda: len(blocks) > before, "values again")
    assert blocks[before].after_gap
    assert caplog.text.count("answers again") == 2


def test_a_late_reply_does_not_answer_the_next_request(bus, monkeypatch):
    channels = {"t": {"address": 0, "unit": "degC"}, "n": {"address": 9, "unit": "rpm"}}
    plant = plant_of(bus | {"timeout": "400ms"}, s={"channels": channels})
    real, delays = devices.Clock.__call__, [0.55]
    monkeypatch.setattr(
        devices.Clock,
        "__call__",
        lambda clock: time.sleep(delays.pop() if delays else 0) or real(clock),
    )

    async def ask_twice():
        link = Link(plant.buses["b"])
        with pytest.raises(DeviceError, match="no answer"):
            await link.read(1, Read("holding", 0, 1))
        try:
            return await link.read(1, Read("holding", 9, 1))
        finally:
            link.close()

    with simulating(plant):
        assert asyncio.run(ask_twice())[0] == pytest.approx(1480, abs=10)


def test_a_simulator_port_in_use_is_named(tcp):
    plant = plant_of(tcp, s=VALUES)
    with simulating(plant), pytest.raises(InputError, match=f"cannot listen on .*:{tcp['port']}"):
        asyncio.run(serve_plant(plant, threading.Event()))


def test_a_device_whose_clock_runs_fast_is_followed_with_no_gap(tcp, monkeypatch):
    real = devices.Clock.__call__
    monkeypatch.setattr(devices.Clock, "__call__", lambda clock: real(clock) * 1.04)
    monkeypatch.setattr(RingSampler, "_SLACK", 0)
    blocks = gather(plant_of(tcp, s=RING), lambda got: sum(b.samples.size for b in got) > 2000)
    assert [block.after_gap for block in blocks[1:]] == [False] * (len(blocks) - 1)
    nominal = sum(block.samples.size for block in blocks[:-1]) * SECOND / 500
    assert 0.95 <= (blocks[-1].time - blocks[0].time) / nominal < 0.99
