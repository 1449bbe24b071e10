"""An undo leaves what would hold had the command never been given, and a retry changes nothing."""

import os
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta
from threading import Event as Flag

import pytest
from pydantic import TypeAdapter
from test_learning import Bench

from brinell.connectors.command_service import CommandService
from brinell.connectors.outputs.evidence import keep_evidence
from brinell.connectors.spool.queue import Spool
from brinell.console.live.incidents import incident_plots
from brinell.console.live.machines import machine
from brinell.console.live.views import Views
from brinell.core.actions import EndShelf
from brinell.core.errors import InputError
from brinell.core.records import Packet
from brinell.core.requests import Request
from support import profile

SEEDS = 300 if os.environ.get("CHAOS") == "full" else 6
NOW = datetime.now(UTC)


def in_trouble(folder):
    bench = Bench(folder, profile())
    bench.play("normal", 220)
    bench.play("outer", 60)
    return bench


@pytest.fixture
def bench(tmp_path):
    bench = in_trouble(tmp_path)
    with closing(bench.store):
        yield bench


def shelf(hours):
    return {"action": "shelve", "until": (NOW + timedelta(hours=hours)).isoformat()}


def give(bench, **request):
    assert bench.ask(**request).events("command_applied")
    return bench.number


def views(bench):
    keep_evidence(
        bench.folder, bench.profiles, [e for e in bench.outcomes if hasattr(e, "evidence")]
    )
    return Views(bench.live_status, bench.store, bench.folder)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_commands_and_undos_leave_what_the_rest_alone_would(tmp_path, seed):
    rng = random.Random(seed)
    choices = [shelf(8), shelf(24), *({"action": each} for each in ("ack", "false", "reset"))]
    requests = [*rng.sample(choices * 2, 5)]
    undone = rng.sample(range(5), rng.choice([2, 3, 4, 5]))
    found = []
    for name in ("undone", "never given"):
        bench = in_trouble(tmp_path / name)
        first, numbers = bench.status, {}
        for at, request in enumerate(requests):
            about = {"incident": first.incident} if request["action"] in ("ack", "false") else {}
            if name == "undone" or at not in undone:
                numbers[at] = give(bench, **request, **about)
        for at in undone * (name == "undone"):
            give(bench, action="undo", command=numbers[at])
        status, (shown,) = bench.status, machine(views(bench), "m")["incidents"]
        found.append(
            {
                "shelved until": status.shelved_until,
                "open": (status.incident == first.incident, not shown["resolved"]),
                "acknowledged": status.acknowledged,
                "first baseline": status.baseline_id == first.baseline_id,
            }
        )
        bench.store.close()
    assert found[0] == found[1], (requests, undone)


def test_undoing_the_later_of_two_commands_leaves_the_earlier(bench):
    incident = bench.status.incident
    give(bench, action="ack")
    give(bench, action="undo", command=give(bench, action="false"))
    assert bench.status.acknowledged

    first = give(bench, **shelf(8))
    until = bench.status.shelved_until
    give(bench, action="undo", command=give(bench, **shelf(24)))
    assert (bench.status.shelved_until, bench.status.incident) == (until, "")
    bench.play("outer", 20)
    assert bench.ask("undo", command=first).events("incident_reopened")
    assert (bench.status.incident, bench.status.acknowledged) == (incident, True)
    assert not bench.play("outer", 20).events("incident_opened")
    assert bench.play("normal", 60).events("incident_resolved")[0].details["incident"] == incident


def test_an_undo_does_not_revive_an_acknowledgement_that_an_escalation_cancelled(tmp_path):
    bench = Bench(tmp_path, profile())
    bench.play("normal", 220)
    bench.play("load", 20)
    give(bench, action="ack")
    assert bench.play("awful", 20).events("incident_escalated")
    give(bench, action="undo", command=give(bench, action="false"))
    assert not bench.status.acknowledged


def test_after_an_undone_maintenance_normal_is_the_first_warm_up_again(bench):
    incident = bench.status.incident
    (warmed,) = (e for e in bench.outcomes if getattr(e, "kind", "") == "warmup_done")
    reset = give(bench, action="reset")
    assert bench.play("outer", 160).events("warmup_done")
    give(bench, action="undo", command=reset)
    assert bench.status.incident == incident
    bench.play("normal", 100)
    (later,) = bench.play("inner", 40).events("incident_opened")
    plots = incident_plots(views(bench), later.details["incident"])
    first = warmed.evidence[plots["channel"]]
    assert plots["windows"]["normal"]["samples"]["y"] == pytest.approx(first, abs=1e-4)


def test_an_undone_name_leaves_its_incidents(bench):
    first = give(bench, action="label", name="Outer race", kind="fault")
    give(bench, action="undo", command=give(bench, action="label", name="Typo", kind="fault"))
    assert bench.status.name == "Outer race"
    bench.play("normal", 80)
    bench.play("outer", 40)
    assert [each["name"] for each in machine(views(bench), "m")["incidents"]] == ["Outer race"] * 2
    give(bench, action="undo", command=first)
    assert [each["name"] for each in machine(views(bench), "m")["incidents"]] == [None] * 2
    assert not bench.status.name


def test_naming_the_healthy_condition_in_a_lull_leaves_the_incident_open(bench):
    assert not bench.play("normal", 15).alarm[-1]
    assert bench.live_status.state("m").condition == 0
    give(bench, action="label", name="Usual", kind="normal", condition=0)
    assert bench.status.incident


def test_a_command_that_a_restored_store_lacks_returns_to_its_log(bench):
    give(bench, action="label", name="Outer race", kind="fault")
    query = "SELECT number, baseline_id, action, who, time, arguments FROM commands"
    with bench.store.database.transaction() as db:
        (logged,) = db.execute(query)
        db.executescript(
            "DELETE FROM commands; DELETE FROM sqlite_sequence WHERE name = 'commands'"
        )
    for packet in 2 * [each for each in bench.items if isinstance(each, Packet)]:
        bench.command_service.recover(packet)
    with bench.store.database.transaction() as db:
        assert tuple(db.execute(query).fetchone()) == tuple(logged)
    bench.play("normal", 80)
    bench.play("inner", 60)
    assert give(bench, action="label", name="Inner race", kind="fault") == 2
    assert bench.status.labels == ("Outer race", "Inner race")


def test_no_new_command_takes_the_number_of_one_that_is_still_to_return(bench, monkeypatch):
    give(bench, action="label", name="Outer race", kind="fault")
    with bench.store.database.transaction() as db:
        db.executescript("DELETE FROM commands; DELETE FROM sqlite_sequence")
    monkeypatch.setattr("brinell.connectors.command_service._PATIENCE_SECONDS", 0)
    with closing(Spool(bench.folder / "commands.sqlite", 9)) as spool:
        service = CommandService(bench.live_status, bench.store, spool, caught_up=(flag := Flag()))
        reset = TypeAdapter(Request).validate_python(
            {"action": "reset", "machine": "m", "who": "B"}
        )
        with pytest.raises(InputError, match="try again once it has caught up"):
            service.take(reset)
        service.end_shelf("m", 5)
        for packet in 2 * [each for each in bench.items if isinstance(each, Packet)]:
            service.recover(packet)
        flag.set()
        service.take(reset)
    with views(bench).reading() as store:
        logged = [(each.number, each.action.NAME) for each in store.commands("m")]
    assert logged == [(1, "label"), (2, EndShelf.NAME), (3, "reset")]


def test_after_an_undone_merge_its_windows_are_their_own_condition_again(bench):
    def windows():
        return {c["condition"]: c["windows"] for c in machine(views(bench), "m")["conditions"]}

    before = windows()
    merge = give(bench, action="merge", condition=1, into=0)
    bench.play("outer", 40)
    assert windows() == {0: before[0] + before[1] + 40}
    give(bench, action="undo", command=merge)
    assert windows() == {0: before[0], 1: before[1] + 40}


def test_a_condition_of_the_warm_up_alarms_once_it_is_named_as_a_fault(tmp_path):
    bench = Bench(tmp_path, profile())
    bench.play("normal", 220)
    label = give(bench, action="label", name="Loose foot", kind="fault", condition=0)
    assert bench.play("normal", 40).events("incident_opened")[0].details["name"] == "Loose foot"
    give(bench, action="undo", command=label)
    assert bench.play("normal", 60).events("incident_resolved")


def test_a_retry_is_logged_once(bench):
    def take(**more):
        request = {"action": "reset", "machine": "m", "who": "shift B"} | more
        return bench.command_service.take(TypeAdapter(Request).validate_python(request))

    assert take() == take() == 1, "while it waits, even with no key"
    bench.go()
    assert take(key="a") == 2
    bench.go()
    assert (take(key="a"), take(key="b")) == (2, 3)
    with pytest.raises(InputError, match="command 2 already has this key"):
        take(key="a", **shelf(8))
