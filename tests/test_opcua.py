"""OPC UA against an asyncua server."""

import asyncio
import threading
import time
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
import tomli_w
from asyncua import Server, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.x509.oid import ExtendedKeyUsageOID

from brinell.connectors.sources.opcua import subscription
from brinell.core.errors import InputError
from brinell.core.records import SECOND
from devices import hearing, one_machine
from processes import brinell, free_port, wait_for

SENSOR = {"rate": 10, "max_age": "300ms", "channels": {"oil": {"node": "ns=2;s=Oil"}}}
OPEN = ua.SecurityPolicyType.NoSecurity


def named(name):
    return ua.NodeId(name, 2), ua.QualifiedName(name, 2)


class Plc:
    """The server runs on a thread of its own, and `do` runs a coroutine there."""

    def __init__(self, policies=(OPEN,), users=None, folder=None):
        self.bus = {"opcua": f"opc.tcp://127.0.0.1:{free_port()}", "timeout": "2s"}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.do(self._start(policies, users, folder))

    def do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    async def _start(self, policies, users, folder):
        server = self.server = Server(user_manager=users)
        await server.init()
        server.set_endpoint(self.bus["opcua"])
        server.set_security_policy(list(policies))
        if folder:
            for name in ("server", "client", "user", "other"):
                uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
                files = folder / f"{name}.pem", folder / f"{name}.der"
                await setup_self_signed_certificate(*files, f"urn:{name}", "localhost", uses, {})
            await server.load_certificate(folder / "server.der")
            await server.load_private_key(folder / "server.pem")
        await server.register_namespace("urn:plc")
        self.pump = await server.nodes.objects.add_object_with_id(*named("Pump"))
        self.oil = await self.pump.add_variable_with_id(*named("Oil"), ua.Variant.double(55.0))
        await server.start()

    def add(self, name, value):
        return self.do(self.pump.add_variable_with_id(*named(name), ua.Variant.from_python(value)))

    def write(self, value, status="Good", stamp=None, name="Oil"):
        code = ua.StatusCode(getattr(ua.StatusCodes, status))
        data = ua.DataValue(ua.Variant.from_python(value), code, stamp or datetime.now(UTC))
        self.do(self.server.write_attribute_value(ua.NodeId(name, 2), data))

    @property
    def subscriptions(self):
        return self.server.iserver.subscription_service.subscriptions

    def stop(self):
        self.do(self.server.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)


@pytest.fixture(scope="module")
def _plc():
    plc = Plc()
    yield plc
    plc.stop()


@pytest.fixture
def plc(_plc):
    _plc.write(55.0, stamp=datetime(2020, 1, 1, tzinfo=UTC))
    return _plc


def test_a_steady_value_is_held_and_a_bad_status_is_missing(plc, caplog):
    began = time.time_ns()
    with hearing(one_machine(plc.bus, s=SENSOR)) as heard:
        heard.goes_on(3)
        for value, status in [
            (56.0, "GoodLocalOverride"),
            (57.0, "BadSensorFailure"),
            (999.0, "UncertainEngineeringUnitsExceeded"),
            (58.0, "UncertainLastUsableValue"),
            (59.0, "Good"),
        ]:
            plc.write(value, status)
        heard.shows(59)
    assert heard.values() == [55, 56, None, 999, None, 59]
    assert heard[0].time > began
    assert "channel oil is missing, as ns=2;s=Oil is BadSensorFailure" in caplog.text
    assert not plc.subscriptions


def test_source_timestamps_are_kept_unless_they_are_absurd(plc):
    with hearing(one_machine(plc.bus, s=SENSOR | {"rate": 0.01})) as heard:
        heard.shows(55)
        plc.write(56.0, stamp=(stamp := datetime.now(UTC)))
        heard.shows(56)
        plc.write(57.0, stamp=stamp + timedelta(hours=1))
        heard.shows(57)
    assert heard[1].time == pytest.approx(stamp.timestamp() * SECOND, abs=2000)
    assert heard[2].time < time.time_ns()


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_server_whose_clock_is_wrong_keeps_its_spacing(plc, monkeypatch, hours):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + hours * 3600 * SECOND)
    with hearing(one_machine(plc.bus, s=SENSOR | {"rate": 0.01})) as heard:
        heard.shows(55)
        stamp = datetime.now(UTC)
        plc.write(56.0, stamp=stamp - timedelta(milliseconds=1)), plc.write(57.0, stamp=stamp)
        heard.shows(57)
    assert abs(heard[-1].time - time.time_ns()) < 60 * SECOND
    assert heard[-1].time - heard[-2].time == pytest.approx(10**6, abs=2000)


def test_arrays_are_captures_and_wrong_nodes_stop_no_others(plc, caplog, monkeypatch):
    monkeypatch.setattr(subscription, "RETRY_NODES_SECONDS", 0.3)
    plc.add("Wave", [9.0] * 32), plc.add("Text", "hello")
    nodes = {name: {"node": f"ns=2;s={name}"} for name in ("Oil", "Later", "Text")}
    wave = {"rate": 1000, "capture": {"samples": 32}, "channels": {"x": {"node": "ns=2;s=Wave"}}}
    with hearing(one_machine(plc.bus, s=SENSOR | {"channels": nodes}, w=wave)) as heard:
        heard.shows(55), heard.shows(None, channel=1)
        plc.add("Later", True)
        heard.shows(1, channel=1)
        plc.write([float(n) for n in range(32)], name="Wave")
        heard.shows(31, "w")
    assert heard.values("w") == list(range(32))
    assert caplog.text.count("ns=2;s=Later is BadNodeIdUnknown") == 1
    assert ["is no number: 'hello'" in str(error) for *_, error in heard.rejected] == [True]


def test_a_dead_subscription_or_a_lost_notification_is_noticed(plc, caplog):
    with hearing(one_machine(plc.bus, s=SENSOR)) as heard:
        heard.shows(55)
        (own,) = plc.subscriptions.values()
        own._notification_seq += 1
        wait_for(lambda: "one of its notifications went missing" in caplog.text, "the warning")
        plc.write(56.0)
        heard.shows(56)
        (own,) = plc.subscriptions.values()
        plc.do(own.stop())
        died = time.time_ns()
        plc.write(57.0)
        heard.shows(57)
    assert "its subscription has sent nothing" in caplog.text
    later = [block for block in heard if block.time > died]
    assert (later[0].samples[0, 0], later[0].after_gap) == (57, True)


def test_what_probe_prints_can_be_pasted(plc):
    unit = ua.EUInformation(DisplayName=ua.LocalizedText("°C"))
    identity = ua.NodeId(900, 2), ua.QualifiedName("EngineeringUnits", 0)
    plc.do(plc.oil.add_property_with_id(*identity, ua.Variant.from_python(unit)))
    plc.add('odd "name";x', 3)
    found = tomllib.loads(brinell("probe", plc.bus["opcua"], check=True).stdout)["channels"]
    assert found["pump_oil"] == {"node": "ns=2;s=Oil", "unit": "degC"}
    assert "pump_text" not in found
    channels = {name: found[name] for name in ("pump_oil", "pump_odd_name_x")}
    with hearing(one_machine(plc.bus, s={"channels": channels})) as heard:
        heard.shows(55), heard.shows(3, channel=1)


class Users:
    def get_user(self, server, username=None, password=None, certificate=None):
        known = (username, password) == ("u", "s3cret") or certificate == self.certificate
        return User(role=UserRole.User) if known else None


def test_signing_encryption_and_users(tmp_path, caplog):
    kinds, users = ua.SecurityPolicyType, Users()
    plc = Plc([kinds.Basic256Sha256_SignAndEncrypt, kinds.Aes256Sha256RsaPss_Sign], users, tmp_path)
    users.certificate = (tmp_path / "user.der").read_bytes()
    (tmp_path / "right").write_text("s3cret"), (tmp_path / "wrong").write_text("wr0ng")
    saved = brinell("probe", plc.bus["opcua"], "--save-certificate", tmp_path / "saved.der")
    assert "security encrypt, policy Basic256Sha256" in saved.stdout
    bus = plc.bus | {
        "certificate": "client.der",
        "key": "client.pem",
        "server_certificate": "saved.der",
    }
    by_name = bus | {"username": "u", "password": {"file": "right"}}
    signed = bus | {"security": "sign", "policy": "aes256_sha256_rsapss"}
    for good in (by_name, signed | {"user_certificate": "user.der", "user_key": "user.pem"}):
        with hearing(one_machine(good, tmp_path, s=SENSOR)) as heard:
            heard.shows(55)
    for bad, words in [
        (by_name | {"password": {"file": "wrong"}}, "Check the user and the password"),
        (by_name | {"server_certificate": "other.der"}, "check server_certificate"),
        (plc.bus, "brinell probe lists"),
    ]:
        with hearing(one_machine(bad, tmp_path, s=SENSOR)) as heard:
            wait_for(lambda words=words: words in caplog.text, words)
        assert not heard
    (tmp_path / "plant.toml").write_text(tomli_w.dumps({"buses": {"a": by_name, "b": plc.bus}}))
    assert "pump_oil" in brinell("probe", tmp_path / "plant.toml", "--bus", "a").stdout
    plc.stop()
    assert "s3cret" not in caplog.text
    with (
        pytest.raises(InputError, match="right is no private key"),
        hearing(one_machine(bus | {"key": "right"}, tmp_path, s=SENSOR)),
    ):
        time.sleep(0.2)


@pytest.mark.parametrize(
    ("bus", "node", "words"),
    [
        ({"opcua": "http://plc"}, "i=1", "expected an address"),
        ({}, "Pump.Oil", "expected a node"),
        ({"certificate": "c", "key": "k"}, "i=1", "give server_certificate"),
        ({"username": "u", "password": {"env": "P"}}, "i=1", "overheard"),
    ],
)
def test_wrong_keys_are_explained(bus, node, words):
    with pytest.raises(InputError, match=words):
        one_machine({"opcua": "opc.tcp://plc.example"} | bus, s={"channels": {"a": {"node": node}}})
