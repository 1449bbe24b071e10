"""Edits of the plant file between two runs, with an incident open."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import tomli_w
from bytewax.recovery import init_db_dir
from bytewax.testing import TestingSource
from pydantic import TypeAdapter

from brinell.cli.main import app
from brinell.connectors.command_service import CommandService
from brinell.connectors.inputs.wire import Codec
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from brinell.connectors.spool.queue import Spool
from brinell.connectors.store.commands.label_history import CONDITIONS, for_a_sister
from brinell.connectors.store.reader import EVER, reading_store
from brinell.connectors.store.schema import Shape
from brinell.connectors.store.writer import StoreWriter
from brinell.core.errors import InputError
from brinell.core.packing import unpack
from brinell.core.records import SECOND, Block
from brinell.core.requests import Request
from brinell.core.settings.retention import Retention
from support import blocks, hum, profile, run_flow, waveform, whine

CHANNELS = {"oil": {"unit": "degC"}, "current": {"unit": "A"}, "flow": {}}
CONTEXTS = {"speed": {"unit": "rpm", "context": True}, "air": {"unit": "degC", "context": True}}


class Site:
    """One machine of slow values, whose monitor is started anew for each step."""

    def __init__(self, folder, channels, **settings):
        self.path, self.state = folder / "plant.toml", folder / "state/a"
        (self.state / "recovery").mkdir(parents=True)
        init_db_dir(self.state / "recovery", 1)
        self._settings, self._items, self._seeds, self._time = settings, [], count(), 0
        self._last, self._varies = None, "speed" in channels
        self.edit(channels)

    def edit(self, channels, name="m", **settings):
        self.name, self._channels = name, channels
        machine = {"warmup": 400, "sensors": {"s": {"channels": channels}}}
        line = {"machines": {name: machine | self._settings | settings}}
        self.path.write_text(tomli_w.dumps({"state": "state", "lines": {"a": line}}))
        self.profiles = load_line(load_plant(self.path), "a")

    def play(self, seconds, **offsets):
        rng, time = np.random.default_rng(next(self._seeds)), self._time + np.arange(seconds)
        speed, air = 1000 + 200 * np.sin(time / 17) * self._varies, 20 + np.sin(time / 29)
        true = {"oil": 30 + speed / 50, "current": speed / 30, "flow": 8, "pressure": 4}
        true |= {"speed": speed, "air": air}
        noisy = {k: v + offsets.get(k, 0) + rng.normal(0, 0.2, seconds) for k, v in true.items()}
        read = [
            noisy[k] * v.get("scale", 1) + v.get("offset", 0) for k, v in self._channels.items()
        ]
        self._time += seconds
        return self._run([Block(self.name, "s", int(time[0]) * SECOND, np.array(read))])

    def label(self, name, kind):
        self.give(action="label", name=name, kind=kind)

    def give(self, **command):
        request = command | {"machine": self.name, "who": "B"}
        status = LiveStatus("a", self.profiles)
        status.write([replace(self._last, machine=self.name)])
        with self._store() as store, closing(Spool(self.state / "signals.sqlite", 9)) as spool:
            CommandService(status, store, spool).take(TypeAdapter(Request).validate_python(request))
            entries = spool.read(0, 2**30)
            spool.discard_through(entries[-1][0])
        run = self._run([Codec(self.profiles).decode(payload) for _, _, payload in entries])
        assert run.events("command_applied")
        return run

    def _store(self):
        return closing(StoreWriter(self.state / "store.sqlite", self.profiles, Retention()))

    def _run(self, items):
        self._items += [*items, TestingSource.EOF()]
        run = run_flow(self._items, *self.profiles.values(), recovery=self.state / "recovery")
        status = LiveStatus("a", self.profiles)
        status.write(run.outcomes)
        self._last = status.state(self.name)
        with self._store() as store:
            store.add(run.outcomes)
            store.keep_events(run.events())
            store.checkpoint()
        return run

    @property
    def now(self):
        return self._last

    def command(self, name, *arguments):
        app([name, str(self.path), *arguments], standalone_mode=False)


@pytest.fixture(autouse=True)
def snapshots_of_any_version(monkeypatch):
    """The tests' source stores no version with its place."""
    for module in ("edits", "rename"):
        monkeypatch.setattr(f"brinell.runtime.{module}.check_snapshots", lambda _: None)


def overheating(folder, channels, **settings):
    site = Site(folder, channels, **settings)
    assert not site.play(600).alarm.any()
    assert site.play(100, oil=25).kinds() == ["incident_opened"]
    site.label("Overheat", "fault")
    return site


def reordered(channels):
    return dict(reversed(channels.items()))


EDITS = {
    "reordered": reordered,
    "added": lambda channels: {"pressure": {"unit": "bar"}} | channels,
    "removed": lambda channels: {k: v for k, v in channels.items() if k != "current"},
    "respelled": lambda channels: channels | {"oil": {"unit": "°C"}},
    "rescaled": lambda channels: (
        {k: v | {"scale": 10, "offset": 7} for k, v in channels.items()}
        | {"oil": {"unit": "degF", "scale": 1.8, "offset": 32}}
    ),
}


@pytest.mark.parametrize("channels", [CHANNELS, CONTEXTS | CHANNELS], ids=["plain", "contexts"])
@pytest.mark.parametrize("edit", EDITS)
def test_learning_names_and_the_incident_outlast_an_edit(tmp_path, channels, edit):
    site = overheating(tmp_path, channels)
    before = site.now.status
    site.edit(EDITS[edit](channels))
    run = site.play(150, oil=25)
    assert (run.alarm.all(), run.kinds(), site.now.status) == (True, [], before)
    assert site.now.label == "Overheat"
    assert site.play(1200).kinds() == ["incident_resolved"]
    # The next name teaches every example again, and that must not forget the first.
    assert site.play(100, flow=-6).kinds() == ["incident_opened"]
    site.label("Blocked", "fault")
    assert site.play(4500).kinds() == ["incident_resolved"]
    run = site.play(60, oil=25)
    assert run.events("incident_opened")
    assert (site.now.status.name, site.now.status.labels) == ("Overheat", ("Overheat", "Blocked"))


@pytest.mark.parametrize("warmed", [300, 600])
@pytest.mark.parametrize("channels", [CHANNELS, CONTEXTS | CHANNELS], ids=["plain", "contexts"])
def test_a_reorder_leaves_the_scores_as_they_were(tmp_path, channels, warmed):
    scores = []
    for name, edited in (("same", channels), ("edited", reordered(channels))):
        site = Site(tmp_path / name, channels)
        site.play(warmed)
        site.edit(edited)
        scores.append(site.play(300, oil=0.1).column(lambda each: each.verdicts.score))
    assert np.isfinite(scores[0][-1])
    np.testing.assert_allclose(*scores, atol=0.05 if "speed" in channels or warmed < 400 else 1e-6)


@pytest.mark.parametrize("method", ["aad-adp", "aad-adp-paper", "knn"])
def test_an_added_channel_is_learned_and_then_judged_through_further_edits(tmp_path, method):
    site = Site(tmp_path, CHANNELS, detection={"method": method})
    site.play(500)
    site.edit(added := EDITS["added"](CHANNELS))
    site.play(20)
    assert site.now.blind_spots == {"learning": ["pressure"]}
    site.play(200)
    assert site.now.blind_spots == {}
    site.edit(reordered(EDITS["rescaled"](added)))
    assert not site.play(100).events("incident_opened")
    (opened,) = site.play(60, pressure=5).events("incident_opened")
    reason = opened.details["reasons"][0]
    assert (reason["channel"], reason["baseline"]) == ("pressure", pytest.approx(47, abs=1))


def test_stored_windows_are_read_on_todays_scale(tmp_path):
    site = Site(tmp_path, CHANNELS)
    site.play(50)
    with closing(sqlite3.connect(site.state / "store.sqlite")) as db, db:  # As format 1 had it.
        db.execute(
            "UPDATE shapes SET shape = json_set(shape, '$.settings', '', '$.series', json('[]'))"
        )
    site.play(1)
    site.edit(reordered(EDITS["rescaled"](CHANNELS)))
    shape = Shape.of(site.profiles["m"])
    with reading_store(site.state / "store.sqlite") as store:
        features = shape.features_of(store.timeline("m", shape, (0, 50 * SECOND), 1000))
    assert features.mean(axis=0) == pytest.approx([87, 340.3, 122], abs=1)


def test_a_sister_is_given_examples_on_todays_scale(tmp_path):
    site = overheating(tmp_path, CHANNELS)
    site.edit(reordered(EDITS["rescaled"](CHANNELS)))
    site.play(1, oil=25)
    with reading_store(site.state / "store.sqlite") as store:
        (example,) = unpack(CONDITIONS, for_a_sister(store, "m"))["lessons"]
    assert example["columns"] == site.profiles["m"].columns
    assert example["windows"]["features"].mean(axis=0) == pytest.approx([87, 340.3, 167], abs=1)


def test_an_incident_ends_with_its_channel_and_says_so(tmp_path):
    site = overheating(tmp_path, CHANNELS)
    site.edit({k: v for k, v in CHANNELS.items() if k != "oil"})
    closed = site.play(1).events("incident_resolved")
    assert [each.message for each in closed] == [
        "Closed, because the channels that showed it are not judged now"
    ]
    assert not site.play(200).events("incident_opened")


RESTARTS = {
    "a context added": (CHANNELS, {"air": CONTEXTS["air"]} | CHANNELS, {}),
    "a context judged": (CONTEXTS | CHANNELS, CONTEXTS | CHANNELS | {"air": {"unit": "degC"}}, {}),
    "another method": (CHANNELS, CHANNELS, {"detection": {"method": "knn"}}),
}


@pytest.mark.parametrize("edit", RESTARTS)
def test_a_new_warmup_waits_until_the_fault_has_passed(tmp_path, edit):
    before, after, settings = RESTARTS[edit]
    site = overheating(tmp_path, before)
    incident = site.now.status.incident
    site.edit(after, **settings)
    run = site.play(600, oil=25)
    assert (run.alarm.all(), run.kinds()) == (True, ["learning_restarted"])
    site.edit(reordered(after), **settings)
    assert site.play(50, oil=25).alarm.all()
    assert (site.now.status.incident, site.now.warmup, site.now.blind_spots) == (incident, 0, {})
    assert site.play(2000).kinds() == ["incident_resolved"]
    assert site.play(60, oil=25).events("incident_opened")


def test_a_new_lead_sensor_waits_too_and_the_given_tolerance_still_holds(tmp_path):
    init_db_dir(tmp_path, 1)
    rng, items = np.random.default_rng(0), []

    def play(lead, start, seconds, rise):
        oil = {"channels": {"oil": {"unit": "degC", "tolerance": 1}}}
        sensors = {"a": oil, "b": {"channels": {"flow": {}}}}
        for time in range(start, start + seconds, 5):
            levels = {"a": 50 + rise, "b": 8}
            for name in sorted(levels, key=lead.__eq__):
                items.append(Block("m", name, time * SECOND, rng.normal(levels[name], 0.1, (1, 5))))
        items.append(TestingSource.EOF())
        return run_flow(items, profile(sensors=sensors, lead=lead, warmup=200), recovery=tmp_path)

    play("a", 0, 300, 0)
    assert play("a", 300, 100, 2).events("incident_opened")
    run = play("b", 400, 300, 2)
    assert (run.alarm.all(), run.kinds()) == (True, ["learning_restarted"])
    run = play("b", 700, 400, 0)
    assert (run.kinds(), len(run.events("warmup_done"))) == (["incident_resolved"], 1)


@pytest.mark.parametrize("channels", [CHANNELS, CONTEXTS | CHANNELS], ids=["plain", "contexts"])
def test_a_channel_that_is_added_during_a_fault_does_not_learn_it(tmp_path, channels):
    site = overheating(tmp_path, channels)
    site.edit(EDITS["added"](channels))
    site.play(300, oil=25, pressure=5)
    assert site.now.blind_spots == {"learning": ["pressure"]}
    assert site.play(1500).kinds() == ["incident_resolved"]
    (opened,) = site.play(60, pressure=5).events("incident_opened")
    assert opened.details["reasons"][0]["baseline"] == pytest.approx(4, abs=0.2)


def test_an_alarm_that_can_no_longer_be_judged_stands_until_maintenance(tmp_path):
    site = overheating(tmp_path, CHANNELS)
    site.edit(CHANNELS | {"oil": {"unit": "degC", "scale": -1}})
    run = site.play(600)
    assert (run.alarm.all(), run.kinds()) == (True, [])
    assert site.give(action="reset").events("incident_resolved")
    assert site.play(500).events("warmup_done")


def test_an_alarm_ends_when_its_channel_becomes_a_context(tmp_path):
    site = overheating(tmp_path, CHANNELS)
    site.edit(CHANNELS | {"oil": {"unit": "degC", "context": True}})
    kinds = site.play(500, oil=25).kinds()
    assert kinds == ["learning_restarted", "incident_resolved"]


def test_a_baselines_id_never_returns(tmp_path):
    site, seen = Site(tmp_path, CHANNELS), []
    for method in ("aad-adp", "knn", "aad-adp", "knn"):
        site.edit(CHANNELS, detection={"method": method})
        site.play(5)
        seen.append(site.now.status.baseline_id)
    assert len(set(seen)) == 4


def test_a_waveform_keeps_its_incident_its_forecasts_and_its_wear(tmp_path):
    init_db_dir(tmp_path, 1)
    before = profile(lstm={})
    items = [*blocks(whine(hum(260), slice(220 * 256, None), 2)), TestingSource.EOF()]
    first = run_flow(items, before, recovery=tmp_path)
    channels = {"z": {"unit": "g"}, "y": {"unit": "g", "scale": 10}, "x": {"unit": "g"}}
    x, y = np.hstack([whine(hum(40, 1), slice(None), 2), hum(150, 2)])
    later = blocks(np.array([hum(190, 3)[0], 10 * y, x]))
    items += [replace(each, time=each.time + 67 * SECOND) for each in later]
    after = profile(lstm={}, sensors={"s": waveform(channels=channels)})
    run = run_flow(items, after, recovery=tmp_path)
    assert (run.alarm[:40].all(), run.alarm[-50:].any()) == (True, False)
    assert run.kinds() == ["incident_resolved"]
    assert np.isfinite(run.column(lambda each: each.forecast.sigmas[:, 1:])).all()
    wear = [each.column(lambda assessed: assessed.measures["wear"]) for each in (first, run)]
    assert wear[1][:30].max() == pytest.approx(wear[0][-1], rel=0.1)


def test_check_says_what_an_edit_would_keep_and_lose(tmp_path, capsys):
    site = overheating(tmp_path, CHANNELS)

    def said(channels, **settings):
        site.edit(channels, **settings)
        site.command("check")
        return capsys.readouterr().out

    assert "1 of 1 machines go on as they were" in said(CHANNELS)
    assert (
        "m keeps its baseline, names and open incident. Converted to a new scale: oil. "
        "Still to be learned: pressure. It would LOSE what it learned of: current"
    ) in said({"oil": {"unit": "degC", "offset": 2}, "flow": {}, "pressure": {}})
    text = said(CHANNELS | CONTEXTS)
    assert "m would LOSE its baseline" in text
    assert "because its contexts changed. Its history and its open incident stay" in text
    assert "Nothing is learned until the present alarm has passed" in text
    assert "so it stands" in said({"sump": {"unit": "degC"}, "current": {}, "flow": {}})
    assert "m is not in the plant file" in said(CHANNELS, name="pump")


def test_a_renamed_machine_keeps_everything(tmp_path):
    site = overheating(tmp_path, CHANNELS)
    before, waiting = site.now.status, Block("m", "s", 0, np.ones((3, 1)))
    with closing(Spool(site.state / "signals.sqlite", 9)) as spool:
        spool.publish([waiting], Codec(site.profiles))
    with pytest.raises(InputError, match="still has a machine 'm'"):
        site.command("rename", "m", "m")
    site.edit(CHANNELS, name="pump 2")
    site.play(5)
    with pytest.raises(InputError, match="--replace"):
        site.command("rename", "m", "pump 2")
    site.command("rename", "m", "pump 2", "--replace")

    assert site.play(20, oil=25).kinds() == []
    assert (site.now.status, site.now.alarm) == (before, True)
    with reading_store(site.state / "store.sqlite") as store:
        assert store.open_incident("pump 2")["machine"] == "pump 2"
        assert sum(chunk["windows"] for chunk in store.chunks("pump 2", EVER)) == 720
        assert (len(store.commands("pump 2")), store.span("m")) == (1, None)
    with closing(sqlite3.connect(site.state / "signals.sqlite")) as db:
        ((payload,),) = db.execute("SELECT payload FROM messages")
    assert Codec(site.profiles).decode(payload).machine == "pump 2"
    with pytest.raises(InputError, match="nothing stored"):
        site.command("rename", "m", "pump 2")
