"""Records of vibration: their views, how they are gathered, and the room that they take."""

import time
from contextlib import closing
from dataclasses import replace
from threading import Event as Flag
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.spectra import archive
from brinell.connectors.spectra import recorder as recording
from brinell.connectors.spectra.record import Gathering
from brinell.core.records import SECOND, Block
from brinell.core.settings.retention import Retention
from brinell.models.acquisition.windows import Cutter
from brinell.models.analyses.diagnosis.gateway import Surveyor
from brinell.models.analyses.vibration_views import from_samples
from brinell.runtime.service import in_thread
from processes import wait_for
from support import blocks, profile, waveform

RATE, HOUR = 8192, 3600 * SECOND
TIME = np.arange(4 * RATE) / RATE
# 0.1 g at 25 Hz is 6.243 mm/s. A ringing of 0.2 g at 3 kHz swells by half, 90 times a second.
TONE, VELOCITY = 0.1 * np.sin(2 * np.pi * 25 * TIME + 1), 6.243
RINGING = 0.2 * (1 + 0.5 * np.cos(2 * np.pi * 90 * TIME)) * np.sin(2 * np.pi * 3000 * TIME)
SIGNAL = 1 + TONE + RINGING


def machine(sensor=None, **more):
    tables = waveform(rate=RATE, window={"length": 1024}, channels={"x": {"unit": "g"}})
    return profile(sensors={"s": tables | (sensor or {})} | more.pop("sensors", {}), **more)


def numbered(samples, size=1000):
    sent = blocks(samples[None], size, RATE)
    return [replace(each, origin=7, sequence=number) for number, each in enumerate(sent)]


def gathered(of, messages):
    gathering = Gathering(of.machine, "s")
    assert any(map(gathering.add, messages))
    return gathering.records()["x"]


def peak(view):
    return view.spectrum.argmax() * view.resolution, view.spectrum.max()


@pytest.mark.parametrize("through", ["samples", "a gateway's spectra"])
def test_each_view_reads_the_true_amplitude(through):
    own, messages = machine(rpm=1500), numbered(SIGNAL)
    if through != "samples":
        windows = Cutter(own.machine.lead_sensor).cut(messages, range(len(messages)))
        noise = np.random.default_rng(0).normal(0, 0.001, windows.samples.shape)
        knocks = np.exp(-500 * (TIME % (1 / 90))) * np.sin(2 * np.pi * 3000 * TIME)
        windows = replace(windows, samples=TONE + knocks + noise)
        messages = Surveyor(own.machine).add(windows)
    views = gathered(own, messages).views()
    hertz, height = peak(views["velocity"])
    assert hertz == pytest.approx(25, abs=views["velocity"].resolution / 2)
    assert 0.84 < height / VELOCITY < 1.01  # A tone between two lines reads up to 15% low.
    assert peak(views["envelope"])[0] == pytest.approx(90, rel=0.01)
    if through == "samples":
        assert peak(views["acceleration"]) == pytest.approx((3000, 0.2), rel=0.02)
        assert peak(views["envelope"])[1] == pytest.approx(0.1, rel=0.01)
        assert np.abs(views["velocity"].waveform).max() == pytest.approx(VELOCITY, rel=0.25)
        assert np.median(views["envelope"].waveform) == pytest.approx(0.2, rel=0.02)


def test_a_velocity_is_differentiated_and_another_unit_is_left_alone():
    views = from_samples(TONE * VELOCITY * 10, RATE, "mm/s", 0, 10)
    assert peak(views["acceleration"]) == pytest.approx((25, 0.1), rel=0.01)
    holed = np.where(TIME < 0.01, np.nan, TONE)
    views = from_samples(holed, RATE, "Pa", 0, 10)
    assert list(views) == ["measured", "envelope"]
    assert peak(views["measured"]) == pytest.approx((25, 0.1), rel=0.01)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(200, 3000), st.integers(1, 4), st.sampled_from(["lost", "twice", "flagged"]))
def test_a_record_never_spans_a_gap(size, at, how):
    messages = numbered(np.arange(40_000.0), size)
    broken = {
        "lost": [],
        "twice": [messages[at]] * 2,
        "flagged": [replace(messages[at], samples=messages[at].samples[:, 9:], after_gap=True)],
    }
    messages[at : at + 1] = broken[how]
    samples = gathered(machine(), messages).values
    assert len(samples) == 2 * RATE
    assert (np.diff(samples) == 1).all()


def test_counts_are_scaled_and_the_speed_is_that_of_another_sensor():
    sensor = {"channels": {"x": {"unit": "g", "scale": 0.001}}, "capture": {"samples": 4096}}
    drive = {"drive": {"channels": {"speed": {"unit": "rpm", "scale": 0.5, "context": True}}}}
    own = machine(sensor, rpm="speed", sensors=drive)
    capture = Block("m", "s", 0, np.rint(1000 * TONE[None, :4096]).astype(np.int16))
    record = gathered(own, [capture, Block("m", "drive", 0, np.array([[2400]], np.int16))])
    assert record.rpm == 1200
    assert peak(record.views()["acceleration"]) == pytest.approx((25, 0.1), rel=0.2)


def test_a_second_sensor_takes_its_speed_from_the_lead_sensors_tacho():
    lead = {"lead": {"rate": 2 * RATE, "channels": {"z": {"unit": "g"}, "key": {}}}}
    own = machine(rpm=1500, tacho={"channel": "key"}, sensors=lead)
    seconds = np.arange(20 * RATE) / (2 * RATE)
    pulses = np.sin(2 * np.pi * np.where(seconds < 6, 10, 24.5) * seconds)
    turning = blocks(np.stack([0 * pulses, pulses]), 1000, 2 * RATE, sensor="lead")
    turning = [replace(each, sequence=number) for number, each in enumerate(turning)]
    assert gathered(own, turning + numbered(SIGNAL)).rpm == pytest.approx(24.5 * 60, rel=1e-3)


def test_a_spectrum_is_kept_each_hour_and_no_more_for_a_restart(tmp_path, monkeypatch):
    ahead, clocks = [0], SimpleNamespace()
    clocks.monotonic, clocks.time_ns = lambda: ahead[0], lambda: began + ahead[0] * SECOND
    monkeypatch.setattr(recording, "time", clocks)
    began, status = time.time_ns(), LiveStatus("a", {"m": machine(rpm=1500)})

    def kept_after(recorder, seconds):
        ahead[0] += seconds
        wait_for(lambda: recorder.is_recording("m", "s"), "it to be due")
        ahead[0] += 100
        for block in numbered(SIGNAL):
            recorder.hear(replace(block, time=block.time + clocks.time_ns()))
        wait_for(lambda: not recorder.is_recording("m", "s"), "the record")
        return len(recorder.archive.spectra("m", "x", "velocity", 0, 99))

    with closing(archive.Archive(tmp_path, Retention(), 1)) as store:
        recorder, stop = recording.Recorder(status, store), Flag()
        with in_thread(lambda: recorder.run(stop), stop):
            assert [kept_after(recorder, each) for each in (10, 3500, 3500)] == [1, 2, 3]
        restarted = recording.Recorder(status, store)
        ahead[0] += 10
        restarted.ask_for_those_due()
        assert not restarted.wanted


def test_the_archive_keeps_to_its_share_and_thins_the_old(tmp_path):
    record, now = gathered(machine(rpm=1500), numbered(SIGNAL[:30_000])), time.time_ns()
    record = replace(record, values=record.values[:2048])

    def size():
        return sum(each.stat().st_size for each in tmp_path.glob("*[!m]"))

    def hours(store, name, channel="x"):
        kept = store.spectra(name, channel, "acceleration", 0, 1000)
        return [(now - taken) // HOUR for taken, *_ in kept]

    with closing(archive.Archive(tmp_path, Retention(megabytes=20), 2)) as store:
        for age in range(100, -1, -1):
            for name, channel in ("ax", "bx", "by"):
                store.keep_record(name, channel, replace(record, time=now - age * HOUR), 2)
                store.keep_spectra(name, channel, replace(record, time=now - age * HOUR))
                assert size() <= 2**20
        ages = hours(store, "a")
        assert 15 < len(ages) < 70
        assert [len(hours(store, "b", each)) for each in "xy"] == pytest.approx(
            [len(ages)] * 2, abs=3
        )
        assert (ages[0], ages[-5:]) == (100, [4, 3, 2, 1, 0])
        _, rpm, view = store.spectra("a", "x", "acceleration", now, 1)[0]
        assert (rpm, *peak(view)) == pytest.approx((1500, 3000, 0.2), rel=0.01)

    archive.rename(tmp_path, "a", "c")
    with closing(archive.Archive(tmp_path, Retention(megabytes=12, event_days=1.01), 2)) as store:
        assert size() <= 0.6 * 2**20
        store.expire()
        assert 12 < max(hours(store, "c")) <= 24
        assert not hours(store, "a")
        assert np.array_equal(store.record("c", "x").values, record.values)
