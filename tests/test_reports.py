"""From reports of change to samples, and other senders' clocks. Times are given, not waited for."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinell.connectors.inputs.clocks import SenderClock
from brinell.connectors.inputs.wire import RejectedError
from brinell.connectors.sources.opcua.settings import OpcUaSensor
from brinell.connectors.sources.protocol import Feed
from brinell.connectors.sources.reports import ReportSampler
from brinell.core.records import SECOND, Activity, SensorFault
from brinell.core.settings.plant import Machine
from brinell.core.settings.sensors import Sensor
from brinell.models.acquisition.sensor_faults import SensorFaultFinder
from brinell.models.features.layout import Layout

START = 1_800_000_000 * SECOND


def at(seconds):
    return START + round(seconds * SECOND)


class Sampled:
    def __init__(self, channels="a", **keys):
        channels = channels if isinstance(channels, dict) else {name: {} for name in channels}
        self.blocks, self.now = [], 0
        sensor = Sensor(channels=channels, **keys)
        self.sampler = ReportSampler(Feed("m", "s", sensor, self.blocks.append, Counter()))

    def until(self, seconds):
        for tenth in range(round(self.now * 10), round(seconds * 10) + 1):
            if self.sampler.due <= at(tenth / 10):
                self.sampler.advance(at(tenth / 10))
        self.now = seconds

    def report(self, seconds, value, channel=0, stamp=None):
        self.until(seconds)
        self.sampler.report({channel: value}, at(seconds if stamp is None else stamp), at(seconds))

    @property
    def times(self):
        return [(t - START) / SECOND for block in self.blocks for t in block.times(1).tolist()]

    @property
    def rows(self):
        return np.concatenate([block.samples for block in self.blocks], axis=1).T.tolist()


def test_a_steady_value_is_held_at_the_rate_while_its_sender_is_vouched_for():
    run = Sampled()
    run.sampler.vouch()
    run.report(0, 5)
    run.until(100.6)
    assert (run.times, run.rows) == (list(range(101)), [[5]] * 101)
    assert [block.after_gap for block in run.blocks].count(True) == 1
    run.sampler.interrupt()
    run.until(200)
    assert len(run.rows) == 101


def test_without_word_of_its_sender_a_value_lasts_for_max_age():
    run = Sampled("ab", max_age="20s")
    run.report(0, 1), run.report(0, 2, channel=1), run.report(15, 3)
    run.until(100)
    assert run.times == list(range(36))
    assert run.rows[20] == [3, 2]
    assert np.isnan(run.rows[21][1])
    run.report(101, 4), run.until(103)
    assert run.blocks[-1].after_gap or run.blocks[-2].after_gap


def test_a_sender_that_keeps_the_rate_gets_no_repeats_and_one_sample_for_its_channels():
    run, jitter = Sampled("ab"), np.random.default_rng(0).uniform(0, 0.3, 50)
    for second, late in enumerate(jitter):
        run.report(second + late, second), run.report(second + late + 0.1, -second, channel=1)
    assert run.rows == [[second, -second] for second in range(50)]


def test_a_backlog_keeps_its_own_times_and_the_present_follows_it():
    run = Sampled()
    run.sampler.vouch()
    run.now = 3600
    for stamp, value in [(0, 1), (3, 2), (4, 3)]:
        run.report(3600, value, stamp=stamp)
    assert (run.times, run.rows) == ([0, 1, 2, 3, 4], [[1], [1], [1], [2], [3]])
    run.until(3610)
    assert run.times[-1] > 3608
    assert len(run.times) < 20


@given(st.lists(st.tuples(st.floats(0, 15), st.floats(0, 4), st.integers(0, 2))), st.booleans())
def test_every_report_becomes_a_sample_and_time_never_goes_back(reports, vouched):
    run = Sampled("abc")
    run.sampler.vouched = vouched
    for number, (pause, delay, channel) in enumerate(reports):
        run.report(run.now + pause, number, channel, stamp=run.now + pause - delay)
    run.sampler.flush()
    times = [time for block in run.blocks for time in block.times(1).tolist()]
    assert times == sorted(set(times))
    assert all(any(row[c] == n for row in run.rows) for n, (_, _, c) in enumerate(reports))


def test_values_are_scaled_and_codes_and_nonsense_are_missing():
    run = Sampled({"a": {"scale": 0.1, "offset": 1, "missing": -999}})
    for second, value in enumerate([10, "20", True, "OFF", -999, None]):
        run.report(second, value)
    with pytest.raises(RejectedError, match="channel a of m/s is no number: 'open'"):
        run.report(6, "open")
    np.testing.assert_allclose(np.ravel(run.rows), [2, 3, 1.1, 1, np.nan, np.nan, np.nan])


def test_arrays_are_captures_which_are_never_held():
    run = Sampled("xy", rate=1000, capture={"samples": 100})
    run.sampler.vouch()
    run.report(10, list(range(100)), stamp=9), run.report(10.2, np.ones(100), channel=1, stamp=9)
    run.until(500)
    (block,) = run.blocks
    assert (block.time, block.after_gap) == (at(9), True)
    assert block.samples.tolist() == [list(range(100)), [1] * 100]
    for value, problem in [([1] * 9, "has 9 samples"), (5, "one number"), ([[1]] * 100, "flat")]:
        with pytest.raises(RejectedError, match=problem):
            run.report(501, value)
    with pytest.raises(RejectedError, match=r"capture = \{ samples = 64"):
        Sampled().report(0, [0] * 64)


def test_a_sender_far_faster_than_its_rate_is_named(caplog):
    run = Sampled()
    for tenth in range(200):
        run.report(tenth / 10, tenth)
    assert caplog.text.count("Set rate = 10,") == 1


def test_a_wrong_clock_is_told_from_a_backlog(caplog):
    backlog, slow, once = SenderClock("backlog"), SenderClock("slow"), SenderClock("once")
    assert all(backlog.time_of(at(60 * n), at(3600 + n)) == at(60 * n) for n in range(60))
    assert [slow.time_of(at(n), at(3600 + n)) for n in range(9)][-1] == at(3608)
    assert [once.time_of(at(s), at(1)) for s in (3480, 0.5)] == [at(1), at(0.5)]
    assert [record.args[0] for record in caplog.records] == ["slow", "once"]


@pytest.mark.parametrize(("held", "fault"), [(1, SensorFault.STUCK), (4, SensorFault.NONE)])
def test_a_held_value_is_stuck_only_if_it_used_to_change_on_most_readings(held, fault):
    machine = Machine(sensors={"s": OpcUaSensor(channels={"a": {"node": "i=1"}})}, warmup=100)
    layout = Layout(machine)
    levels = np.random.default_rng(0).normal(50, 1, 400 // held).repeat(held)
    levels[200:] = 50
    features, yes = np.zeros((400, len(layout.columns))), np.ones((400, 1), bool)
    features[:, layout.levels[0]] = levels
    running = np.full(400, Activity.RUNNING, np.uint8)
    assert SensorFaultFinder(machine, layout).find(features, running, yes, ~yes)[-1, 0] == fault
