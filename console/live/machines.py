"""What is shown of a machine."""

import numpy as np

from brinell.connectors.live_status import Entry
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import (
    LoggedCommand,
)
from brinell.console.live.incidents import incident_of
from brinell.console.live.summary import summarise
from brinell.console.live.views import Views
from brinell.console.plots.plot_data import numbers
from brinell.console.plots.trends import Trend, trends_of
from brinell.core.actions import Acknowledge
from brinell.core.outcomes import EventKind
from brinell.core.records import State
from brinell.models.analyses.registry import event_kinds

_LISTED, _MOST_READINGS = 30, 12


def machine(views: Views, name: str) -> State:
    entry, baseline_id = views.live_status.entry(name), views.live_status.baseline_id(name)
    main = [each for each in trends_of(entry.profile) if each.main]
    others = [kind for kind in event_kinds() if not kind.startswith(("incident", "command"))]
    with views.reading(name) as store:
        commands, opened = (
            store.commands(name),
            store.events(name, [EventKind.INCIDENT_OPENED], _LISTED),
        )
        now = summarise(entry)
        return now | {
            "acknowledged_by": acknowledged_by(now, commands),
            "series": [
                each.series + " velocity" * (each.feature == "velocity_rms") for each in main
            ],
            "readings": [] if now["silent"] else _readings(entry, main[:_MOST_READINGS]),
            "conditions": _conditions(store.conditions(name, baseline_id), commands, baseline_id),
            "names": label_history.kinds(commands, baseline_id),
            "incidents": [incident_of(store.story(each["id"]), commands) for each in opened],
            "events": store.events(name, others, _LISTED),
            "commands": [each.shown() for each in commands[::-1][: 3 * _LISTED]],
        }


def _readings(entry: Entry, trends: list[Trend]) -> list[State]:
    """Those of its last window, each with what was expected of it."""
    if not (last := entry.readings):
        return []
    found = []
    for each in trends:
        measured = each.read(last.rows.features[-1, [each.column]])[0]
        centre = np.nan if each.expected is None else last.expected[-1, each.expected, 0]
        value, expected = numbers(np.array([measured, centre]), 3)
        trusted = not last.rows.faults[-1, entry.profile.layout.channel_of[each.column]]
        named = {"title": each.title, "unit": each.unit, "trusted": trusted}
        found.append(named | {"value": value, "expected": expected})
    return found


def add_who_acknowledged(views: Views, summaries: list[State]) -> None:
    with views.reading() as store:
        for each in (each for each in summaries if each.get("acknowledged")):
            each["acknowledged_by"] = acknowledged_by(each, store.commands(each["machine"]))


def acknowledged_by(now: State, commands: list[LoggedCommand]) -> str | None:
    """Who last acknowledged a machine's open incident, or called it false, if that still holds."""
    people = [
        each.who
        for each in commands
        if each.in_force
        and isinstance(each.action, Acknowledge)
        and each.action.incident == now.get("incident")
    ]
    return people[-1] if people and now.get("acknowledged") else None


def _conditions(
    stored: list[State], commands: list[LoggedCommand], baseline_id: int
) -> list[State]:
    merged, names, found = (
        label_history.merges(commands, baseline_id),
        label_history.names(commands, baseline_id),
        dict[int, State](),
    )
    for each in stored:
        number = merged.get(own := int(each["condition"]), own)
        name, fault = names.get(number) or (None, None)
        row = found.setdefault(
            number,
            each | {"condition": number, "windows": 0, "alarms": 0, "name": name, "fault": fault},
        )
        row |= {key: row[key] + each[key] for key in ("windows", "alarms")}
        row |= {"first": min(row["first"], each["first"]), "last": max(row["last"], each["last"])}
    recent = sorted(found.values(), key=lambda each: (not each["name"], -each["last"]))[
        : 2 * _LISTED
    ]
    return sorted(recent, key=lambda each: each["condition"])
