"""The guide's commands, as it prints them; and plant files through the offline commands."""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tomli_w

import brinell
from brinell.cli.main import app
from brinell.cli.offline.train_stages import open_lives
from brinell.runtime.offline.flags import gather_flags
from processes import BRINELL, fetch, free_port, metric, wait_for
from stored_plant import api
from support import ROOT, hum


def blocks(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/back-test.md").read_text(), re.DOTALL
    )


def here(*arguments):
    """A command in this process, which spares the time of its imports."""
    assert not app(list(map(str, arguments)), standalone_mode=False)


def test_from_an_export_to_a_live_machine(tmp_path, monkeypatch, capsys, start):
    monkeypatch.chdir(tmp_path)
    make, *commands, simulate, run = map(shlex.split, "".join(blocks("sh")).splitlines())
    port, live = free_port(), tomllib.loads(blocks("toml")[0])
    live["buses"]["plc"]["port"], live["lines"]["main"]["port"] = free_port(), port
    (tmp_path / "live.toml").write_text(tomli_w.dumps(live))
    subprocess.run([sys.executable, ROOT / make[1]], check=True)
    said = {}
    for _, *arguments in commands:
        here(*arguments)
        said[arguments[0]] = capsys.readouterr().out

    inferred = tomllib.loads((tmp_path / "plant.toml").read_text())["lines"]["main"]["machines"]
    assert inferred["P102"]["running"] == live["lines"]["main"]["machines"]["P102"]["running"]
    assert inferred["P101"]["sensors"]["recording"] == {
        "rate": "10min",
        "channels": {
            "power": {"tag": "P101.power", "unit": "kW", "context": True},
            "bearing": {"tag": "P101.bearing", "unit": "degC"},
        },
    }
    found = json.loads(said["evaluate"])
    assert (found["failures"], found["failures_warned"], found["false_incidents"]) == (2, 1, 0)
    assert 8 < found["median_warning_days"] < 20
    assert "Warned of 1 of 2 logged failures" in said["replay"]
    learned = int(re.search(r"from ([\d,]+) windows", said["train"])[1].replace(",", ""))
    assert 18 * 144 < learned < 22 * 144  # The running days after the repair.

    exec(blocks("python")[0], scope := {})
    assert scope["result"].back_test.as_json() == found

    start(BRINELL, *simulate[1:-1])
    monitor = start(BRINELL, *run[1:])
    wait_for(lambda: metric(port, "brinell_windows_total", machine="P102"), "a window")
    assert metric(port, "brinell_warmup_ratio", machine="P102") == 1
    shown = api(port, "machine?name=P102")
    assert (shown["state"], shown["note"]) == ("normal", "")
    power, bearing = shown["readings"]
    assert (power["value"], power["expected"]) == (pytest.approx(70, abs=2), None)
    assert (bearing["value"], bearing["expected"]) == pytest.approx((49, 49), abs=1)
    assert " selected>bearing<" in fetch(port, "/machine?name=P102")
    monitor.stops_cleanly()


def documented_defaults(heading):
    """Each key under this heading of the plant file's page whose default is a plain value."""
    page = (ROOT / "docs/plant-file.md").read_text()
    rows = re.split(r"\n#+ ", page.split(f"\n## {heading}")[1])[0]
    lines = []
    for keys, defaults in re.findall(r"^\| (`.*?) \| (.*?) \|", rows, re.MULTILINE):
        pairs = zip(keys.split(", "), defaults.split(", "), strict=False)
        lines += [
            f"{key.strip('`')} = {value.strip('`')}"
            for key, value in pairs
            if re.fullmatch(r'`".*"`|[\d.]+|true|false', value) and "<" not in key
        ]
    return tomllib.loads("\n".join(lines))


def test_every_documented_default_goes_through_every_offline_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    channel = documented_defaults("Channels") | {"unit": "g", "range": [-99, 99], "max": 50}
    channel |= {"address": 10, "missing": 32767, "tag": "Pump/X", "field": "x"}
    sensor = documented_defaults("Sensors") | {"rate": "0.25ms", "bus": "b", "max_age": "1min"}
    sensor |= {"capture": {"trigger": 0, "status": 1, "samples": 2048, "every": "1s"}}
    machine = documented_defaults("Machines")
    assert {"settle", "run_down", "warmup", "detection", "lstm", "iso"} <= machine.keys()
    machine |= {"sensors": {"s": sensor | {"channels": {"x": channel}}}, "lead": "s", "rpm": 1480}
    machine |= {"components": {"c": {"channels": ["x"]}}, "simulate": documented_defaults("What")}
    machine |= {"bearings": {"b": {"count": 9, "ball": 7.94, "pitch": 39}}}
    machine["running"]["channel"], machine["lstm"]["enabled"] = "x", False
    line = documented_defaults("Lines") | {"machines": {"m": machine}}
    plant = documented_defaults("The plant") | {"buses": {"b": {"host": "127.0.0.1"}}}
    (tmp_path / "plant.toml").write_text(tomli_w.dumps(plant | {"lines": {"a": line}}))
    pq.write_table(pa.table({"Pump/X": hum(400)[0]}), "m.parquet")

    here("check", "plant.toml")
    here("train", "m.parquet", "--plant", "plant.toml", "--out", "m.model")
    here("replay", "m.parquet", "--plant", "plant.toml", "--model", "m.model", "--out", "out")
    assert "50 windows of 2,048 samples, 0 of them warm-up" in capsys.readouterr().out
    (life,) = open_lives([tmp_path / "m.parquet"], gather_flags({"plant": "plant.toml"})).values()
    assert (life.profile.machine.settle, life.profile.machine.lead_sensor.rate) == (10, 4000)


@pytest.mark.parametrize(
    ("command", "victim", "message"),
    [
        ("replay windows.parquet --out . --force", "windows.parquet", "one of the inputs"),
        ("replay a.parquet --log report.html --out . --force", "report.html", "one of the inputs"),
        ("train a.parquet --out link --force", "a.parquet", "one of the inputs"),
        ("train a.parquet --out a.model", "a.loss.html", "give --force"),
        ("train stages . --out a.parquet --force", "a.parquet", "one of the inputs"),
        ("train stages a.parquet --out report.model", "report.html", "give --force"),
        ("train stages a.parquet --out b.html", "a.parquet", "another ending"),
        ("init a.parquet --out a.parquet --force", "a.parquet", "one of the inputs"),
        ("init a.parquet", "plant.toml", "give --force"),
    ],
)
def test_no_command_replaces_an_input_or_a_file_unasked(
    tmp_path, monkeypatch, command, victim, message
):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"time": np.arange(99), "x": hum(1)[0, :99]}), "a.parquet")
    before = (tmp_path / "a.parquet").read_bytes()
    (tmp_path / victim).write_bytes(before)
    (tmp_path / "link").symlink_to("a.parquet")
    with pytest.raises(brinell.InputError, match=message):
        here(*command.split())
    assert (tmp_path / victim).read_bytes() == before
