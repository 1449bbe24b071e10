"""A whole plant: supervised lines, a secured broker, retention, Telegraf and the webhook."""

import json
import signal
import socket
import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
import trustme
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from brinell.connectors.inputs.wire import Codec
from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from front import DAMAGE
from plants import failing, modelled, ports_of, write_plant
from processes import (
    BRINELL,
    Receiver,
    SteppedClock,
    brinell,
    fetch,
    free_port,
    metric,
    status,
    wait_for,
)
from support import blocks, hum, program, waveform

ONE = {"a": {"machines": {"m": modelled()}}}
UNPOLLED = {"a": {"machines": {"m": {"warmup": 50, "sensors": {"s": waveform()}}}}}


def send(address, payloads, **settings):
    with closing(KafkaProducer(bootstrap_servers=address, **settings)) as producer:
        for payload in payloads:
            producer.send("brinell.a.signals", payload, b"m").get(10)


def numbered(plant, windows):
    codec = Codec(load_line(load_plant(plant), "a"))
    return [
        codec.encode(replace(b, origin=1, sequence=n))
        for n, b in enumerate(blocks(hum(windows), 256), 1)
    ]


def kept_aside(folder, name="rejected.jsonl"):
    return list(map(json.loads, (folder / "brinell-state/a" / name).read_text().splitlines()))


def test_every_line_is_supervised_and_none_outlives_its_supervisor(start, tmp_path):
    lines = {
        "a": ONE["a"],
        "b": {"processes": 2, "machines": {n: modelled(2 + at) for at, n in enumerate("pqr")}},
    }
    plant = write_plant(tmp_path, lines, snapshot_seconds=1)
    (a, _), (b, _) = ports_of(plant, "a"), ports_of(plant, "b")
    start(BRINELL, "simulate", plant).says("Simulating")
    supervisor = start(BRINELL, "run", plant)
    wait_for(lambda: status(a, "/readyz") == status(b, "/readyz") == 200, "both lines")
    wait_for(
        lambda: all(metric(b, "brinell_windows_total", machine=name) for name in "pqr"), "windows"
    )
    assert "another monitor is using" in brinell("run", plant, "--port", free_port()).stderr

    children = psutil.Process(supervisor.popen.pid).children()
    (assistant,) = [each for each in children if each.cmdline()[-3:-1] == ["--process", "1"]]
    before = metric(a, "process_start_time_seconds")
    assistant.kill()
    supervisor.says("Line b ended with")
    wait_for(
        lambda: status(b, "/readyz") == 200 and metric(b, "brinell_windows_total"), "line b again"
    )
    assert metric(a, "process_start_time_seconds") == before

    children = psutil.Process(supervisor.popen.pid).children()
    supervisor.stop(signal.SIGKILL)
    wait_for(
        lambda: not any(c.is_running() and c.status() != "zombie" for c in children), "their end"
    )
    assert "[b] Stopped" in supervisor.output
    assert "messages_lost" not in supervisor.output


def test_a_refusal_after_a_slow_start_still_ends_the_supervisor(start, tmp_path):
    plant = write_plant(tmp_path, {"a": ONE["a"] | {"processes": 2}})
    with socket.create_server(("127.0.0.1", ports_of(plant)[0])):
        supervisor = start(BRINELL, "run", plant)
        supervisor.says("Line a runs as")
        children = psutil.Process(supervisor.popen.pid).children()
        for child in children:
            child.suspend()
        time.sleep(16)
        for child in children:
            child.resume()
        supervisor.says("no line could start")
    assert supervisor.popen.wait(60) == 1


def test_a_line_whose_supervisor_dies_while_it_loads_stops_cleanly(start, tmp_path):
    supervisor = start(BRINELL, "run", write_plant(tmp_path, ONE | {"b": UNPOLLED["a"]}))
    supervisor.says("Line a runs as")
    supervisor.stop(signal.SIGKILL)
    wait_for(lambda: "[a] Stopped" in supervisor.output, "a clean stop")


def test_a_clock_that_steps_back_just_after_the_start_does_not_end_a_cluster(start, tmp_path):
    clock = SteppedClock(tmp_path, program("cc"))
    plant = write_plant(tmp_path, {"a": ONE["a"] | {"processes": 2}}, snapshot_seconds=1)
    port, _ = ports_of(plant)
    start(BRINELL, "simulate", plant).says("Simulating")
    supervisor = start(*clock.command, BRINELL, "run", plant)
    wait_for(lambda: metric(port, "brinell_windows_total"), "windows")
    clock.step(-3600)
    supervisor.says("Line a ended with")
    wait_for(lambda: metric(port, "brinell_windows_total"), "windows again")
    assert "status 1." not in supervisor.output
    supervisor.stops_cleanly()


def test_a_cluster_that_waits_for_its_peer_is_not_ready_and_can_be_stopped(start, tmp_path):
    plant = write_plant(tmp_path, ONE)
    first = start(
        BRINELL, "run", plant, "--cluster", f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
    )
    first.says("Monitoring")
    port, _ = ports_of(plant)
    assert (status(port, "/healthz"), status(port, "/readyz")) == (200, 503)
    assert "Machines are not being monitored" in fetch(port, "/")
    first.stops_cleanly()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_tls_and_sasl_from_the_plant_file(own_broker, start, tmp_path, monkeypatch, mechanism):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, identity in (("server", "127.0.0.1"), ("client", "monitor.example")):
        authority.issue_cert(identity).private_key_and_cert_chain_pem.write_to_path(
            tmp_path / f"{name}.pem"
        )
    address = own_broker.up().front(
        certificate="server.pem", client_ca="ca.pem", password="open sesame"
    )
    sasl = {"mechanism": mechanism, "username": "monitor", "password": {"env": "KAFKA_PASSWORD"}}
    kafka = {
        "bootstrap": address,
        "tls": {"ca": "ca.pem", "certificate": "client.pem"},
        "sasl": sasl,
    }
    plant = write_plant(tmp_path, ONE, kafka=kafka)
    port, _ = ports_of(plant)
    assert "KAFKA_PASSWORD should hold a secret" in brinell("run", plant).stderr

    monkeypatch.setenv("KAFKA_PASSWORD", "a wrong guess")
    refused = start(BRINELL, "run", plant)
    refused.says("wrong password")
    assert status(port, "/readyz") == 503
    refused.stops_cleanly()

    monkeypatch.setenv("KAFKA_PASSWORD", "open sesame")
    running = [start(BRINELL, command, plant) for command in ("simulate", "gateway", "run")]
    wait_for(lambda: metric(port, "brinell_windows_total"), "windows")
    assert not any(
        "sesame" in each.output or "guess" in each.output for each in [refused, *running]
    )


def test_a_broker_that_is_not_who_it_says_is_refused(own_broker, start, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "server.pem"
    )
    kafka = {"bootstrap": own_broker.up().front(certificate="server.pem"), "tls": {}}
    start(BRINELL, "run", write_plant(tmp_path, UNPOLLED, kafka=kafka)).says(
        "certificate verify failed"
    )


def test_what_retention_took_is_told_and_reading_goes_on(own_broker, start, tmp_path):
    plant = write_plant(tmp_path, UNPOLLED, kafka={"bootstrap": own_broker.up().address})
    payloads, (port, _) = numbered(plant, 30), ports_of(plant)
    send(own_broker.address, payloads[:10])
    first = start(BRINELL, "run", plant)
    wait_for(lambda: metric(port, "brinell_windows_total") == 10, "windows")
    first.stops_cleanly()
    send(own_broker.address, payloads[10:])
    with closing(KafkaAdminClient(bootstrap_servers=own_broker.address)) as admin:
        admin.delete_records({TopicPartition("brinell.a.signals", 0): 17})
    second = start(BRINELL, "run", plant)
    wait_for(lambda: metric(port, "brinell_windows_total") == 13, "the rest")
    assert "offsets 10 to 16 were gone" in second.output
    assert (
        metric(port, "brinell_expired_messages_total")
        == metric(port, "brinell_lost_messages_total")
        == 7
    )


def test_damaged_and_oversized_messages_are_kept_aside(own_broker, start, tmp_path):
    address = own_broker.up().front(most_bytes=2**22)
    plant = write_plant(tmp_path, UNPOLLED, kafka={"bootstrap": address})
    good, (port, _) = numbered(plant, 3), ports_of(plant)
    send(address, [good[0], DAMAGE, good[1], b"\1" * 2**21, good[2]], max_request_size=2**22)
    start(BRINELL, "run", plant)
    wait_for(lambda: metric(port, "brinell_windows_total") == 3, "the good messages")
    found = {each["where"]: each["reason"] for each in kept_aside(tmp_path)}
    assert found == {
        "brinell.a.signals[0] at 1": "malformed",
        "brinell.a.signals[0] at 3": "oversized",
    }


def test_a_message_that_the_broker_finds_too_large_blocks_no_other(own_broker, start, tmp_path):
    plant = write_plant(tmp_path, ONE, kafka={"bootstrap": own_broker.up().front(most_bytes=1000)})
    port, gateway = ports_of(plant)
    for command in ("simulate", "gateway", "run"):
        start(BRINELL, command, plant)
    wait_for(lambda: (metric(port, "brinell_messages_total") or 0) > 5, "the small messages")
    wait_for(
        lambda: metric(gateway, "brinell_rejected_messages_total", reason="oversized"),
        "a large one",
    )
    assert kept_aside(tmp_path, "gateway-rejected.jsonl")[0]["reason"] == "oversized"


def test_telegrafs_json_is_monitored_with_no_gateway(own_broker, start, tmp_path):
    channels = {"oil": {"unit": "degC", "field": "oil_temperature", "max": 90}, "speed": {}}
    lines = {"a": {"machines": {"pump": {"sensors": {"plc": {"channels": channels}}}}}}
    plant = write_plant(tmp_path, lines, kafka={"bootstrap": own_broker.up().address})
    now, (port, _) = int(time.time()), ports_of(plant)

    def sample(second, oil=60.5, name="pump"):
        fields, tags = {"oil_temperature": oil, "speed": 1480}, {"name": name, "slave_id": "1"}
        return {"fields": fields, "name": "modbus", "tags": tags, "timestamp": now + second}

    metrics = [
        sample(0),
        sample(0),
        {"metrics": [sample(1), sample(2, 95)]},
        sample(3, name="fan"),
        sample(10**6),
    ]
    send(own_broker.address, [json.dumps(each).encode() for each in metrics] + [b"{oops"])
    start(BRINELL, "run", plant).says("oil is 95 degC, past its limit of 90 degC")
    wait_for(lambda: metric(port, "brinell_messages_total") == 6, "every message")
    assert metric(port, "brinell_windows_total") == 3
    assert [each["reason"] for each in kept_aside(tmp_path)] == [
        "unknown_sensor",
        "malformed",
        "malformed",
    ]


def test_the_webhook_is_retried_in_order_and_one_bad_event_blocks_no_other(
    start, tmp_path, monkeypatch
):
    receiver = Receiver([503, 404, 200, 400, 400, 400])
    monkeypatch.setenv("HOOK", f"{receiver.url}?key=hush")
    (tmp_path / "token").write_text("very quiet\n")
    kinds = ["warmup_done", "condition_found", "incident_opened"]
    webhook = {"secret_url": {"env": "HOOK"}, "token": {"file": "token"}, "kinds": kinds}
    plant = write_plant(tmp_path, {"a": {"machines": {"m": failing()}}}, webhook=webhook)
    start(BRINELL, "simulate", plant).says("Simulating")
    monitor = start(BRINELL, "run", plant)
    wait_for(lambda: len(receiver.accepted) > 1, "the events")
    assert [event["kind"] for _, _, event in receiver.calls[:3]] == ["warmup_done"] * 3
    for _, headers, event in receiver.calls:
        assert (headers["Idempotency-Key"], headers["Authorization"]) == (
            event["id"],
            "Bearer very quiet",
        )
    assert [each["reason"] for each in kept_aside(tmp_path)] == ["refused"]
    assert "it answered 503" in monitor.output
    assert "hush" not in monitor.output
