"""The console's API and its guard, against a running monitor."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pyarrow.csv
import pytest
from kafka import KafkaProducer

from brinell.connectors.inputs.wire import Codec
from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from brinell.core.records import Block
from plants import failing, ports_of, write_plant
from processes import BRINELL, brinell, client, fetch, metric, post, wait_for
from support import hum, waveform

TOKEN = "a long enough token"
ODD = 'a/b "<i>" \\'


def test_commands_from_a_shell_and_what_another_site_cannot_do(start, tmp_path):
    plant = write_plant(tmp_path, {"a": {"machines": {ODD: failing()}}})
    port, _ = ports_of(plant)
    start(BRINELL, "simulate", plant).says("Simulating")
    monitor, url = start(BRINELL, "run", plant), f"http://127.0.0.1:{port}"
    monitor.says("Monitoring")
    assert "Waiting for data" in fetch(port, "/") or "Learning" in fetch(port, "/")
    reset = json.dumps({"action": "reset", "machine": ODD, "who": "x"})
    as_json = {"Content-Type": "application/json"}
    refusals = [
        (403, "GET", "/api/machines", {"Host": f"rebound.example:{port}"}, None),
        (
            403,
            "GET",
            "/api/machines",
            {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
            None,
        ),
        (403, "GET", "/", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, None),
        (403, "POST", "/api/commands", as_json | {"Origin": "http://127.0.0.1:1"}, reset),
        (403, "POST", "/api/commands", as_json | {"Origin": "null"}, reset),
        (415, "POST", "/api/commands", {"Content-Type": "text/plain"}, reset),
        (413, "POST", "/api/commands", as_json, " " * 100_000 + reset),
        (411, "POST", "/api/commands", as_json, iter([reset.encode()])),
        (400, "POST", "/api/commands", as_json, "{"),
        (400, "POST", "/api/commands", as_json, reset.replace('"x"', '"\\ud800"')),
        (404, "POST", "/api/commands", as_json, reset.replace("a/b", "c")),
        (
            400,
            "POST",
            "/api/conditions?machine=m&who=",
            {"Content-Type": "application/octet-stream"},
            "x",
        ),
        (404, "GET", "/incident?id=..%2F..%2Fx", {}, None),
        (404, "GET", "/static/..%2Fapp.py", {}, None),
    ]
    for expected, method, path, headers, body in refusals:
        reply = client.request(method, url + path, headers=headers, content=body)
        assert reply.status_code == expected, (path, headers, reply.text)
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (
        "frame-ancestors 'none'" in client.get(url, headers=link).headers["content-security-policy"]
    )
    assert metric(port, "brinell_events_total", kind="command_applied") == 0

    def tell(command, *arguments):
        return brinell(
            command, ODD, *arguments, "--plant", plant, "--who", "shift B", check=True
        ).stdout

    # Getting worse cancels an acknowledgement, so the fault must first reach its full size.
    wait_for(lambda: (metric(port, "brinell_level", channel="oil") or 0) > 66.5, "the full fault")
    settled = metric(port, "brinell_windows_total") + 50
    wait_for(lambda: metric(port, "brinell_windows_total") > settled, "the last escalation")
    exported = brinell("export", plant, "--out", tmp_path / "live.csv", check=True)
    assert int(exported.stdout.split()[1].replace(",", "")) > settled, exported.stderr
    assert "16 hexadecimal" in brinell("ack", ODD, "--plant", plant, "--incident", "x").stderr
    assert "Command 1: shift B acknowledged" in tell("ack")
    assert metric(port, "brinell_acknowledged", machine=ODD) == 1
    assert "shift B named" in tell("label", '=1+1 "<script>"', "--fault")
    assert metric(port, "brinell_label_info", machine=ODD, name='=1+1 "<script>"') == 1
    assert "<script>" not in fetch(port, "/")
    brinell("export", plant, "--machine", ODD, "--conditions", "--out", tmp_path / "c", check=True)
    assert "shift B taught it" in tell("label", "--from", tmp_path / "c")
    assert "shift B shelved it until" in tell("shelve", "8h")
    assert "took back command 4" in tell("undo", 4)
    assert "work order 4711: Ordered" in tell("note", "Ordered", "--work-order", 4711)
    assert "some text, or a work order" in brinell("note", ODD, "--plant", plant).stderr
    assert "Found: Pitting. Done: Greased" in tell(
        "reset", "--found", "Pitting", "--done", "Greased"
    )
    wait_for(lambda: metric(port, "brinell_warmup_ratio") < 1, "the new warm-up")
    assert (
        post(
            port, "/api/commands", {"action": "undo", "machine": ODD, "who": "x", "command": 4}
        ).status_code
        == 400
    )
    monitor.stops_cleanly()
    assert "no monitor answers" in brinell("reset", ODD, "--plant", plant).stderr
    assert "windows to" in brinell("export", plant, "--out", tmp_path / "a.csv", check=True).stdout

    times = pyarrow.csv.read_csv(tmp_path / "a.csv")["time"].to_numpy()
    early, late = (str((times[at] - np.timedelta64(9, "ms")).astype("M8[us]")) for at in (10, 30))
    part = ["export", plant, "--out", tmp_path / "part.csv"]
    assert "later than" in brinell(*part, "--since", late, "--until", early).stderr
    assert "Wrote 20 windows" in brinell(*part, "--since", early, "--until", late).stdout


@pytest.mark.parametrize(
    ("token", "message"), [("", "it needs a token"), ("short", "16 characters")]
)
def test_off_loopback_it_does_not_start_without_a_token(tmp_path, monkeypatch, token, message):
    monkeypatch.setenv("BRINELL_TOKEN", token)
    plant = write_plant(tmp_path, {"a": {"machines": {"m": failing()}}})
    assert message in brinell("run", plant, "--host", "0.0.0.0", timeout=30).stderr


def test_with_a_token_only_health_is_open(start, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    plant = write_plant(tmp_path, {"a": {"machines": {"m": failing()}}}, token={"file": "token"})
    monitor, url = start(BRINELL, "run", plant), f"http://127.0.0.1:{ports_of(plant)[0]}"
    monitor.says("Monitoring")
    for path in ("/metrics", "/api/machines", "/", "/login/../api/machines"):
        assert client.get(url + path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get(f"{url}/healthz").is_success
    assert client.get(f"{url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    assert (
        client.get(f"{url}/machine?name=m", headers={"Accept": "text/html"})
        .headers["location"]
        .startswith("/login?")
    )
    assert "new baseline" in brinell("reset", "m", "--plant", plant).stdout
    assert TOKEN not in monitor.output


def test_a_command_waits_behind_a_backlog_on_kafka(start, tmp_path, kafka):
    sensor = waveform(rate=4096, window={"length": 4096, "every": "1h"})
    machine, count = {"rpm": 1480, "sensors": {"s": sensor}}, 120
    plant = write_plant(tmp_path, {"a": {"machines": {"m": machine}}}, kafka=kafka)
    codec, port = Codec(load_line(load_plant(plant), "a")), ports_of(plant)[0]
    # Each capture's fault lines are measured, so these keep the monitor busy for some seconds.
    with closing(KafkaProducer(bootstrap_servers=kafka["bootstrap"])) as producer:
        for hour in range(count):
            taken = time.time_ns() - (count - hour) * 3600 * 10**9
            block = Block("m", "s", taken, hum(16, hour).astype("f4"), True, 7, hour + 1)
            producer.send(f"{kafka['prefix']}.a.signals", codec.encode(block), partition=0)
    start(BRINELL, "run", plant).says("Monitoring")
    reset = {"action": "reset", "machine": "m", "who": "shift B"}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(post, port, "/api/commands", reset)
        wait_for(lambda: "reset waits behind" in fetch(port, "/machine?name=m"), "it to wait")
        assert metric(port, "brinell_windows_total") < count
        wait_for(lambda: "B recorded maintenance" in fetch(port, "/machine?name=m"), "it to apply")
    assert metric(port, "brinell_windows_total") == count
    # It applied after the whole backlog, so the new warm-up has not begun.
    assert json.loads(fetch(port, "/api/machine?name=m"))["warmup"] == 0


def test_lines_find_each_other_and_a_command_waits_for_kafka(start, tmp_path, own_broker):
    (tmp_path / "token").write_text(TOKEN)
    (tmp_path / "reading").write_text(reading := "a token for the wall")
    lines = {name: {"machines": {f"pump-{name}": failing(at)}} for at, name in enumerate("ab", 1)}
    tables = {"token": {"file": "token"}, "read_token": {"file": "reading"}}
    plant = write_plant(tmp_path, lines, kafka={"bootstrap": own_broker.up().address}, **tables)
    monitors = [start(BRINELL, "run", plant, "--line", name) for name in lines]
    for monitor in monitors:
        monitor.says("Monitoring")
    url = f"http://127.0.0.1:{ports_of(plant)[0]}"

    def shown(path):
        return client.get(url + path, headers={"Authorization": f"Bearer {reading}"}).text

    assert f"{ports_of(plant, 'b')[0]}/machine?name=pump-b" in shown("/plant")
    monitors[1].stop()
    assert "Line b cannot be reached" in shown("/plant")

    own_broker.down()
    start(BRINELL, "reset", "pump-a", "--plant", plant, "--who", "shift B")
    wait_for(lambda: "reset waits behind" in shown("/machine?name=pump-a"), "the command to wait")
    own_broker.up()
    wait_for(lambda: "shift B recorded maintenance" in shown("/machine?name=pump-a"), "it to apply")
