"""Compiling and importing happen before a line reads its devices, and never after."""

import json
import re
import sys
from threading import Event as Flag

import pytest

from brinell.core.outcomes import Assessed, Event, ModelFailure
from brinell.core.settings.simulation import Simulation
from brinell.runtime import compiling, rehearsal
from plants import modelled, ports_of, write_plant
from processes import BRINELL, brinell, fetch, metric, wait_for
from support import profile, waveform

TELLING_OF_LOADS = """
import sys

def tell(event, details):
    if event == "import" or event == "open" and "/kernels/" in str(details[0]):
        print("Loads", details[0], file=sys.stderr)

sys.addaudithook(tell)
from brinell.cli.main import main
main()
"""
"""A kernel is looked for on disk before it is compiled, so this tells of compiling too."""


def test_a_live_line_loads_nothing_once_it_is_ready(start, tmp_path):
    pump = modelled(fault="outer", fault_at="8s", fault_growth="1s") | {
        "rpm": Simulation().rpm,
        "bearings": {"b": {"count": 9, "ball": 7.94, "pitch": 39.04}},
        "run_down": "0s",
        "warmup": 40,
        "lstm": {"handover": 2},
    }
    pump["sensors"]["slow"]["channels"]["load"] = {"address": 11, "unit": "%", "context": True}
    tank = {"warmup": 15, "sensors": {"slow": modelled(2)["sensors"]["slow"]}}
    twin = tank | {"sensors": {"slow": modelled(3)["sensors"]["slow"]}}
    machines = {"pump": pump, "tank": tank, "twin": twin}
    plant = write_plant(tmp_path, {"a": {"machines": machines}})
    port = ports_of(plant)[0]

    line = start(sys.executable, "-c", TELLING_OF_LOADS, "run", plant)
    line.says("Monitoring line", 200)
    start(BRINELL, "simulate", plant)
    line.says("[diagnosed")
    incident = json.loads(fetch(port, "/api/machine?name=pump"))["incidents"][0]["id"]
    for page in ("/", "/machine?name=pump", "/api/timeline?machine=pump", "/metrics"):
        fetch(port, page)
    for page in ("/incident", "/api/incident/plots"):
        fetch(port, f"{page}?id={incident}")
    named = brinell("label", "pump", "spall", "--fault", "--plant", plant)
    assert named.returncode == 0, named.stderr
    windows = metric(port, "brinell_windows_total")
    wait_for(lambda: metric(port, "brinell_windows_total") > windows + 10, "the name to be used")

    before, after = line.output.split("Monitoring line")
    assert "/kernels/" in before
    # The web server's own thread loads a few small modules as it starts, and for its first page.
    assert re.findall(r"^Loads (?!anyio|encodings|z?uv).*", after, re.MULTILINE) == []
    line.stops_cleanly()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sensors": {"s": waveform(window={"length": 256, "every": "1min"})}},
        {"sensors": {"s": waveform(capture={"samples": 512})}},
        {"sensors": {"s": waveform(window={"length": 256, "trigger": "y", "segments": 2})}},
        {"sensors": {"s": waveform(window={"length": 256, "counter": "y"})}},
        {"sensors": {"s": waveform(window={"length": 256, "step": 64})}},
        {
            "sensors": {"s": waveform(), "daily": {"rate": "24h", "channels": {"amps": {}}}},
            "running": {"channel": "amps", "above": 9000},
        },
    ],
)
def test_a_rehearsal_gets_to_a_named_incident_however_windows_are_cut(settings):
    outcomes = rehearsal.rehearse_monitor(profile(**settings, warmup="24h"), Flag())
    assert not [each for each in outcomes if isinstance(each, ModelFailure)]
    assert sum(len(each.rows) for each in outcomes if isinstance(each, Assessed)) > 100
    kinds = {each.kind for each in outcomes if isinstance(each, Event)}
    assert {"warmup_done", "incident_opened", "command_applied"} <= kinds


def test_machines_that_differ_only_in_size_are_rehearsed_once():
    machines = {
        "long": profile(sensors={"s": waveform(window={"length": 4096})}).machine,
        "short": profile().machine,
        "other wavelet": profile(sensors={"s": waveform(wavelet="sym8")}).machine,
        "slow": compiling.simple_profile("values").machine,
    }
    assert set(rehearsal.one_of_each_kind(machines.items())) == set(machines) - {"long"}
