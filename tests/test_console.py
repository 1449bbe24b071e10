"""The console in Chromium, against a real monitor: `make test-console`."""

import re
import time
import tomllib
from contextlib import closing
from importlib.resources import files

import numpy as np
import pytest
import tomli_w
from browsing import becomes, chromium, look, row
from playwright.sync_api import expect

from brinell.connectors.inputs.wire import Codec
from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from brinell.connectors.simulator.model import ModelledSignal
from brinell.connectors.spool.queue import Spool
from brinell.core.records import SECOND, Block
from processes import BRINELL, client, free_port, metric, wait_for
from stored_plant import silent_port

FAULT = "Outer <script>alert(1)</script>"
TOKEN = "a long enough token"


@pytest.fixture
def page():
    with chromium() as new_page:
        yield new_page()


class DemoLine:
    """The demo's live line, whose simulated seconds pass only when the test says so."""

    def __init__(self, folder, device_port):
        tables = tomllib.loads(files("brinell.runtime.demo").joinpath("plant.toml").read_text())
        self.port, line = free_port(), tables["lines"]["demo"]
        for sensor in (s for each in line["machines"].values() for s in each["sensors"].values()):
            sensor["max_age"] = "1h"
        tables["buses"] = {"cell": {"host": "127.0.0.1", "port": device_port}}
        tables["lines"] = {"demo": line | {"port": self.port}}
        self.plant = folder / "plant.toml"
        self.plant.write_text(tomli_w.dumps(tables))
        self._profiles = load_line(load_plant(self.plant), "demo")
        self._spool = folder / "brinell-state/demo/signals.sqlite"
        self._began, self._played = time.time_ns() - 900 * SECOND, 0

    def play(self, since, until):
        """These seconds of the simulation come next. It returns once they have been judged."""
        blocks = []
        for second in range(since, until):
            taken, self._played = self._began + self._played * SECOND, self._played + 1
            for name, profile in self._profiles.items():
                for key, sensor in reversed(profile.machine.sensors.items()):
                    signal, rate = (
                        ModelledSignal(name, sensor, profile.machine.simulate),
                        int(sensor.rate),
                    )
                    samples = signal.read(second * rate, rate).astype(np.float32)
                    blocks.append(Block(name, key, taken, samples))
        before = metric(self.port, "brinell_windows_total")
        with closing(Spool(self._spool, 100)) as spool:
            spool.publish(blocks, Codec(self._profiles))
        expected = before + len(self._profiles) * 8 * (until - since)
        wait_for(lambda: metric(self.port, "brinell_windows_total") >= expected, "the windows")

    def incidents(self):
        return [metric(self.port, "brinell_incidents_total", machine=n) for n in self._profiles]


@pytest.fixture
def line(tmp_path):
    with silent_port() as device_port:
        yield DemoLine(tmp_path, device_port)


def test_a_fault_and_a_load_are_named_once_and_known_from_then_on(page, start, line, monkeypatch):
    """The pump wears from 25 s to 65 s of every minute. The fan's new load is at 75 s and 105 s."""
    monitor, url = start(BRINELL, "run", line.plant), f"http://127.0.0.1:{line.port}"

    def machine(name):
        return page.request.get(f"{url}/api/machine?name={name}").json()

    monitor.says("Monitoring", 200)
    page.goto(f"{url}/machine?name=pump")
    look(page, "machine-empty")
    page.goto(url)
    page.get_by_label("Your name").fill("shift B")

    # The page updates by itself, and the failing machine rises to the top.
    line.play(0, 50)
    expect(row(page, "pump")).to_contain_text("outer race")
    expect(page.locator("tbody tr").first).to_contain_text("pump")
    look(page, "line")
    monitor.says("Wear is critical")
    row(page, "pump").get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("status")).to_contain_text("shift B acknowledged")
    row(page, "pump").get_by_role("link", name="See why").click()
    for plot in ("waveform", "spectrum", "map", "diagnosis", "timeline"):
        expect(page.locator(f"#{plot} .trace").first).to_be_attached()
    look(page, "incident")

    # By keyboard alone.
    page.get_by_role("button", name="Name it").focus()
    page.keyboard.press("Enter")
    page.keyboard.type(FAULT)
    look(page, "naming")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(FAULT)
    becomes(lambda: {each["state"] for each in machine("pump")["commands"]}, {"applied"})
    line.play(50, 84)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Over")

    page.goto(f"{url}/machine?name=fan")
    page.locator("section.open").get_by_role("button", name="Name it").click()
    page.get_by_role("combobox", name="Name").fill("Full load")
    page.get_by_label("Normal running").check()
    page.get_by_role("button", name="Save and learn").click()
    expect(page.locator("section.open")).to_have_count(0)

    def now(machine):
        page.goto(url)
        return row(page, machine)

    line.play(84, 103)
    expect(now("fan")).to_contain_text("Condition 0")
    line.play(103, 115)
    expect(now("fan")).to_contain_text("Full load")
    expect(now("pump")).to_contain_text(FAULT)
    becomes(line.incidents, [2, 1, 0])
    page.goto(f"{url}/machine?name=pump")
    expect(page.locator("#timeline .legendtext").filter(has_text="alert(1)").first).to_be_visible()
    look(page, "machine")

    monitor.stops_cleanly()
    expect(page.get_by_text("The monitor does not answer")).to_be_visible()
    look(page, "offline")
    monkeypatch.setenv("BRINELL_TOKEN", TOKEN)
    monkeypatch.setitem(client.headers, "Authorization", f"Bearer {TOKEN}")
    start(BRINELL, "run", line.plant).says("Monitoring", 200)
    # The open page is refused its next refresh, and goes to sign in by itself.
    page.wait_for_url(re.compile("/login"))
    page.goto(f"{url}/machine?name=fan")
    look(page, "login")
    page.get_by_label("token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("row", name=re.compile("Full load.*Named as normal"))).to_be_visible()
    expect(now("pump")).to_contain_text(FAULT)

    page.goto(f"{url}/machine?name=conveyor")
    page.get_by_role("button", name="Record maintenance").click()
    page.get_by_role("button", name="Start a new baseline").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Learning")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_contain_text("took back")
    line.play(0, 24)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Normal")
    page.goto(f"{url}/machine?name=nothing")
    expect(page.get_by_text("has no machine 'nothing'")).to_be_visible()
    look(page, "error")

    # The simulation has begun again, and shows the fault and the load once more.
    assert machine("pump")["label"] is None
    line.play(24, 55)
    assert machine("pump")["label"] == FAULT
    becomes(lambda: [each["name"] for each in machine("pump")["incidents"]], [FAULT] * 2)
    line.play(55, 85)
    assert machine("fan")["label"] == "Full load"
    assert len(machine("fan")["incidents"]) == 1
