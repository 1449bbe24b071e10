"""Email and HTTP through Apprise, to servers on loopback."""

import email
import email.policy
import re
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from threading import Event as Flag

import pytest
from aiosmtpd.controller import Controller
from browsing import ServedLine

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.outputs.notifications import Notifier
from brinell.connectors.spool.queue import Spool
from brinell.console.live.plant import OtherLines
from brinell.console.live.weekly import WeeklySummary, summary_of_week
from brinell.core.errors import InputError
from brinell.core.outcomes import Event
from brinell.core.settings.services import Notify
from brinell.runtime.service import in_thread
from plants import failing, write_plant
from processes import BRINELL, Receiver, client, free_port, wait_for
from support import hum, profile

ODD = "<b>pump</b> & 1"


@contextmanager
def mailbox():
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Handler(), "127.0.0.1", free_port(), ready_timeout=30)
    server.start()
    yield f"mailto://127.0.0.1:{server.port}?from=a@example.com&to=b@example.com", received
    server.stop()


def linked(mails):
    for mail in mails:
        if link := re.search(r"http://\S+id=[0-9a-f]{16}", mail.get_body(["plain"]).get_content()):
            yield mail, link[0]


def notifier(spool, url, monkeypatch, **settings):
    monkeypatch.setenv("ADDRESS", url)
    settings, status = Notify(url={"env": "ADDRESS"}, **settings), LiveStatus("a", {"m": profile()})
    return Notifier("team", settings, spool, status, "http://console")


def test_an_incident_is_mailed_with_a_link_that_opens(start, tmp_path, monkeypatch):
    lines = {"a": {"machines": {ODD: failing()}}, "b": {"machines": {"fan": failing(2)}}}
    notify = {"team": {"url": {"env": "MAIL"}, "weekly_summary": "monday"}}
    plant = write_plant(tmp_path, lines, notify=notify)
    with mailbox() as (url, received):
        monkeypatch.setenv("MAIL", url)
        start(BRINELL, "simulate", plant).says("Simulating")
        monitor = start(BRINELL, "run", plant, "--line", "a")
        told, link = wait_for(lambda: next(linked(received), None), "the mail")
        assert told["Subject"].startswith(f"Brinell, line a: {ODD}: ")
        assert (told.get_content_type(), ODD in told.get_content()) == ("text/plain", True)
        assert client.get(link).is_success
        monitor.stops_cleanly()

        received.clear()
        (tmp_path / "brinell-state/a/notify-team.summary").write_text("2024-01-01")
        start(BRINELL, "run", plant, "--line", "a")
        week = wait_for(lambda: [m for m in received if "week" in m["Subject"]], "the summary")[0]
        assert week["Subject"] == "Brinell: the plant's week, 1 incident"
        for words in (link, "Line b cannot be reached", "1 undecided", "Needs attention now"):
            assert words in week.get_content()


def test_events_outlast_a_restart_and_a_refusal_and_a_flood_is_one_message(tmp_path, monkeypatch):
    receiver, stop = Receiver([503]), Flag()
    url, path = receiver.url.replace("http", "json"), tmp_path / "spool.sqlite"
    kinds = ["machine_started", "machine_stopped", "sensor_fault", *["machine_silent"] * 30]
    with closing(Spool(path, 10)) as spool:
        events = [Event("m", 1, kind, kind) for kind in kinds]
        events.append(Event("m", 2, "stage_changed", "Worn out", details={"stage": "critical"}))
        notifier(spool, url, monkeypatch).take(events)
    with closing(Spool(path, 10)) as spool:
        sender = notifier(spool, url, monkeypatch)
        with in_thread(lambda: sender.run(stop), stop):
            wait_for(lambda: not spool.read(0), "the spool to empty")
    (message,) = receiver.accepted
    assert (len(receiver.calls), message["type"]) == (2, "failure")
    assert message["title"] == "Brinell, line a: m: stage changed, and 30 more"
    assert "Worn out\nhttp://console/machine?name=m" in message["message"]
    assert message["message"].endswith("11 more are in the console: http://console/")
    receiver.shutdown()


@pytest.mark.parametrize(
    ("times", "sent"),
    [
        # 1 January 2024 was a Monday. The first look only notes the week.
        (["01T07", "07T23", "08T05", "08T06", "08T07", "14T12"], [0, 0, 0, 1, 1, 1]),
        (["03T12", "24T12", "25T12"], [0, 1, 1]),
        (["10T12", "02T12", "10T13"], [0, 0, 0]),
    ],
    ids=["on time", "after weeks away", "a clock set back"],
)
def test_a_summary_is_sent_once_a_week_across_restarts(tmp_path, times, sent):
    told, counts = [], []
    for each in times:
        weekly = WeeklySummary("monday", tmp_path / "sent", lambda: "ab", lambda *a: told.append(a))
        weekly.send_if_due(datetime.fromisoformat(f"2024-01-{each}"))
        counts.append(len(told))
    assert counts == sent


def test_a_summary_waits_until_the_machines_states_are_known(tmp_path):
    (noted := tmp_path / "sent").write_text("2024-01-01")
    with ServedLine(tmp_path, [profile()]) as line:
        told, write = [], partial(summary_of_week, line.views, OtherLines(), line.url)
        weekly = WeeklySummary("monday", noted, write, lambda _, text: told.append(text))
        weekly.send_if_due(datetime(2024, 1, 9))
        assert not told
        line.play(m=hum(20))
        weekly.send_if_due(datetime(2024, 1, 9))
    (text,) = told
    assert "Needs attention now\n- m, line line: No data" in text


def test_an_unknown_address_is_refused_and_not_repeated(monkeypatch, caplog):
    with pytest.raises(InputError, match=r"notify\.team\.url") as refusal:
        notifier(None, "nosuch://user:hunter2@127.0.0.1", monkeypatch)
    assert "hunter2" not in str(refusal.value) + caplog.text
