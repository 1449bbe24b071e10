"""What came of the incidents of the last days: a summary of the week, or the year's results."""

import time
from collections import Counter
from functools import cache
from statistics import median

from brinell.connectors.store.reader import LoggedCommand, resolution
from brinell.console.live.incidents import incident_of
from brinell.console.live.views import Views
from brinell.core.actions import Acknowledge, CallFalse, Label, Reset
from brinell.core.quantities import DAY
from brinell.core.records import SECOND, State

MAX_INCIDENTS = 2000
_LATE_RECORD = 7 * DAY * SECOND
"""A mended machine runs well, and so ends its incident, before anyone records the work."""


def of_line(views: Views, days: int) -> State:
    line, since = views.live_status.line, time.time_ns() - days * DAY * SECOND
    with views.reading() as store:
        ids = store.incidents_since(list(views.live_status.entries), since, MAX_INCIDENTS + 1)
        commands, following, incidents = cache(store.commands), dict[str, int](), []
        for story in map(store.story, ids[:MAX_INCIDENTS]):
            machine = story[0]["machine"]
            incidents.append(
                {"line": line} | outcome(story, commands(machine), following.get(machine))
            )
            following[machine] = story[0]["nanoseconds"]
        maintenance = [
            {"line": line, "machine": each.machine, "time": each.time, "who": each.who}
            | each.action.arguments
            for each in store.commands_since(Reset.NAME, since)
            if each.in_force and not each.action.incident
        ]
    return {
        "line": line,
        "incidents": incidents,
        "maintenance": maintenance,
        "more": len(ids) > MAX_INCIDENTS,
    }


def outcome(story: list[State], commands: list[LoggedCommand], following: int | None) -> State:
    """`following` is when the machine's next incident opened. A person's last word counts."""
    opened, ended = story[0]["nanoseconds"], resolution(story)
    until = min(following or 2**63, ended["nanoseconds"] + _LATE_RECORD if ended else 2**63)
    verdict, warning, heeded = "undecided", None, None
    for each in (each for each in commands if each.in_force):
        action, seconds = each.action, max(0, each.time - opened) / SECOND
        if isinstance(action, Reset) and action.found and opened <= each.time < until:
            verdict, warning = "confirmed", seconds if warning is None else warning
        elif action.incident == story[0]["id"] and isinstance(action, Label | Acknowledge):
            if isinstance(action, Label):
                verdict = "confirmed" if action.fault else "false"
            elif isinstance(action, CallFalse):
                verdict = "false"
            heeded = seconds if heeded is None and isinstance(action, Acknowledge) else heeded
    shown = incident_of(story, commands)
    return {key: shown[key] for key in ("id", "machine", "message", "name", "work_order")} | {
        "time": opened,
        "open": not ended,
        "verdict": verdict,
        "warning_seconds": warning if verdict == "confirmed" else None,
        "seconds_to_acknowledge": heeded,
    }


def added_up(lines: list[State]) -> State:
    incidents, maintenance = (
        sorted((one for each in lines for one in each[key]), key=lambda one: -one["time"])
        for key in ("incidents", "maintenance")
    )

    def typical(key: str) -> State | None:
        known = [each[key] for each in incidents if each[key] is not None]
        return {"seconds": median(known), "of": len(known)} if known else None

    return {
        "incidents": incidents,
        "maintenance": maintenance,
        "verdicts": Counter(each["verdict"] for each in incidents),
        "warning": typical("warning_seconds"),
        "heeded": typical("seconds_to_acknowledge"),
        "more": any(each["more"] for each in lines),
    }
