"""A machine is normal only if it is really judged. And a model keeps the pace it was trained at."""

import re
from dataclasses import replace

import numpy as np
import pytest

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.metrics.exposition import Page
from brinell.connectors.metrics.machines import MachineSeries, meanings
from brinell.connectors.model_file import save_model
from brinell.console.live.summary import summarise
from brinell.console.offline.history import Histories
from brinell.console.offline.report import Replayed
from brinell.core.errors import InputError
from brinell.core.outcomes import Assessed
from brinell.core.records import SECOND
from brinell.models.detection.alarms import MachineAlarms
from brinell.models.detection.self_fitting import SelfFittingDetector
from brinell.models.migrations.detection import _with_zeros
from brinell.models.profile import Pretrained
from brinell.runtime.offline.summary import outcome
from support import blocks, profile, rows_of, run_flow

CHANNELS = {"oil": {"unit": "degC"}, "current": {"unit": "A"}, "speed": {"unit": "rpm"}}
WITH_CONTEXT = CHANNELS | {"speed": {"unit": "rpm", "context": True}}


def readings(count, seed=0):
    return np.random.default_rng(seed).normal([[50], [30], [1000]], 0.3, (3, count))


def told(values, channels=CHANNELS, **settings):
    """What the console, the metrics and a replay say at the end."""
    machine = profile(sensors={"s": {"channels": channels, "max_age": "99999d"}}, **settings)
    outcomes = run_flow(blocks(values, 7, rate=1), machine).outcomes
    status, histories = LiveStatus("line", {"m": machine}), Histories({"m": machine})
    status.write(outcomes)
    histories.write(outcomes)
    MachineSeries(status).write(page := Page(meanings()))
    reasons = re.findall(r'brinell_blind_spot{.*reason="(.*)"} 1', page.text())
    badges = [style for _, style, _ in Replayed(histories["m"], [], False, False).results]
    assert not (reasons and "normal" in badges)
    return summarise(status.entry("m")), reasons, outcome(histories["m"])


def test_a_judged_machine_has_no_blind_spot():
    summary, reasons, replay = told(readings(200))
    assert (summary["state"], summary["note"], reasons) == ("normal", "", [])
    assert "judged" not in replay


@pytest.mark.parametrize("steady", [0, 200])
def test_runs_that_are_shorter_than_settle(steady):
    values = readings(400)
    values[1, steady:] *= np.arange(400 - steady) % 16 >= 7
    summary, reasons, replay = told(values, running={"channel": "current", "above": 5})
    assert (summary["state"], reasons) == ("unjudged", ["short_runs"])
    assert "shorten settle" in summary["note"]
    assert "shorten settle" in replay


def test_ordinary_starts_are_no_blind_spot():
    values = readings(405)
    values[1] *= np.arange(405) % 40 < 30
    assert told(values, running={"channel": "current", "above": 5})[1] == []


@pytest.mark.parametrize("channels", [CHANNELS, WITH_CONTEXT])
def test_a_channel_that_was_dead_in_the_warm_up(channels):
    values = readings(400)
    values[0, :200] = np.nan
    assert "no usable reading of oil" in told(values[:, :200], channels)[2]
    summary, reasons, replay = told(values[:, :210], channels)
    assert (summary["state"], reasons) == ("learning", ["learning"])
    assert summary["note"] == "Not fully judged: still learning oil"
    assert replay.endswith("still learning oil")
    assert told(values, channels)[0]["state"] == "normal"


def test_a_band_too_wide_to_judge_by_is_not_normal():
    values = readings(500)
    values[2, 300:] += 3000
    summary, reasons, _ = told(values[:, :302], WITH_CONTEXT, warmup=200)
    assert (summary["state"], reasons) == ("learning", ["learning"])
    assert told(values, WITH_CONTEXT, warmup=200)[1] == []


def test_a_temperature_is_not_normal_until_its_warmth_after_a_gap_is_known():
    machine = profile(sensors={"s": {"channels": WITH_CONTEXT}}, warmup=200)
    after = [
        replace(b, time=b.time + 86_400 * SECOND) for b in blocks(readings(300, 1), 10, rate=1)
    ]
    for later, blind in (([], False), (after[:1], True), (after, False)):
        outcomes = run_flow([*blocks(readings(300), 10, rate=1), *later], machine).outcomes
        spots = [each for each in outcomes if isinstance(each, Assessed)][-1].blind_spots
        assert ("oil" in spots.get("learning", ())) == blind


def test_a_context_that_is_never_read():
    values = readings(400)
    values[2] = np.nan
    summary, reasons, replay = told(values, WITH_CONTEXT)
    assert (summary["state"], reasons) == ("sensor", ["no_context"])
    assert replay == "not judged: no usable reading of the context speed"


@pytest.mark.parametrize("others", [0, 2])
def test_a_zero_that_format_1_left_unjudged_alarms_when_it_wakes(others):
    channels = {name: {} for name in "abc"[: 1 + others]}
    group = profile(sensors={"s": {"channels": channels}}).groups[0]
    rows = np.random.default_rng(0).normal(0, 1, (200, 1 + others)) * (np.arange(1 + others) > 0)
    old, new = (SelfFittingDetector(group.spec, group.needed) for _ in range(2))
    old.sample.add(rows[:100])
    old.finish()
    for name in ("watched", "resolution", "gain", "variances"):
        old.detector.state[name][..., 0] = 0
    new.restore(_with_zeros(old.snapshot(), group.spec, group.needed))
    rows[150:, 0] = 550
    assert not old.judge(rows[100:]).alarm.any()
    alarm = new.judge(rows[100:]).alarm
    assert (alarm[:50].any(), alarm[60:].all()) == (False, True)


def trained(folder, rate):
    machine = profile(sensors={"s": {"rate": rate, "channels": WITH_CONTEXT}})
    detection = MachineAlarms(machine, endless=True)
    for rows in rows_of(blocks(readings(3000), rate=rate), machine):
        detection.assess(rows, None)
    detection.finish_warmup()
    save_model(folder / "m.model", machine, Pretrained(detection.snapshot()))

    def live(rate):
        sensors = {"s": {"rate": rate, "channels": WITH_CONTEXT}}
        return profile(sensors=sensors, model=str(folder / "m.model"))

    return live


@pytest.mark.parametrize("history", [1 / 60, 0.016667])
@pytest.mark.parametrize("faster", [1, 6, 60])
def test_a_model_of_minutes_gives_the_same_verdicts_at_any_faster_rate(tmp_path, history, faster):
    live, minutes = trained(tmp_path, history), readings(300, 1)
    minutes[0, 200:] += 12
    polled = readings(300 * faster, 2)
    polled[:, ::faster] = minutes
    slow = run_flow(blocks(minutes, rate=history), live(history))
    fast = run_flow(blocks(polled, 1000, rate=faster / 60), live(faster / 60))
    assert slow.kinds() == fast.kinds() == ["incident_opened"]
    scores = (run.column(lambda each: each.verdicts.score) for run in (slow, fast))
    np.testing.assert_allclose(*scores, atol=1e-3, rtol=1e-3)


def test_a_model_is_refused_at_a_slower_rate(tmp_path):
    with pytest.raises(InputError, match=r"trained on .* at 0\.0166667 Hz"):
        trained(tmp_path, 1 / 60)(1 / 61)
