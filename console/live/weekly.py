"""The plant's week as a message, and when it is sent."""

import logging
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from threading import Event as Flag
from typing import get_args

from brinell.connectors.files import replacing
from brinell.console.live import results
from brinell.console.live.plant import Filter, OtherLines, plant_overview
from brinell.console.live.summary import STATES
from brinell.console.live.views import Views
from brinell.console.templates import when
from brinell.core.errors import InputError, in_words
from brinell.core.events import span_in_words
from brinell.core.records import State
from brinell.core.settings.services import Weekday

_HOUR = 6
_LOOK_EVERY, _RETRY_AFTER = 2, 60
_LONGEST_START = 300
"""Seconds, after which a machine that has no state yet holds the summary back no longer."""
_MOST_LISTED = 15
_CALM = "shelved", "learning", "waiting", "off", "normal"

log = logging.getLogger(__name__)


def summary_of_week(views: Views, others: OtherLines, console: str) -> tuple[str, str] | None:
    """A title and a plain text. None while the monitor is starting, when all would seem calm."""
    entries, now = views.live_status.entries.values(), time.monotonic()
    if any(
        not (each.last or each.failure) and now < each.heard + _LONGEST_START for each in entries
    ):
        return None
    lines = others.with_own(lambda: results.of_line(views, 7), "/api/results", {"days": 7})
    week, plant = results.added_up(lines.reached), plant_overview(views, others, Filter())
    consoles = {line: url or console for line, url in lines.shown["consoles"].items()}
    troubled = [each for each in plant["machines"] if each["state"] not in _CALM]
    in_trouble = sum(count for state, count in plant["counts"].items() if state not in _CALM)
    incidents = [_incident(each, consoles[each["line"]]) for each in week["incidents"]]
    paragraphs = [
        f"{_figures(week)}\n{console}/results",
        *(
            f"Line {each['line']} cannot be reached: {each['problem']}. It is not counted here."
            for each in lines.unreached
        ),
        _listed("Needs attention now", list(map(_trouble, troubled)), in_trouble),
        _listed("Incidents", incidents),
        _listed("Maintenance", list(map(_maintenance, week["maintenance"]))),
    ]
    title = f"the plant's week, {len(incidents):,} incident{'s' * (len(incidents) != 1)}"
    return title, "\n\n".join(filter(None, paragraphs))


def _figures(week: State) -> str:
    counts = (f"{week['verdicts'][each]:,} {each}" for each in ("confirmed", "false", "undecided"))
    medians = {"warning": week["warning"], "time to acknowledge": week["heeded"]}
    return f"Incidents of the last 7 days: {', '.join(counts)}." + "".join(
        f" Median {name}: {span_in_words(each['seconds'])}."
        for name, each in medians.items()
        if each
    )


def _listed(heading: str, items: list[str], count: int = 0) -> str:
    rest = max(count, len(items)) - _MOST_LISTED
    lines = [f"- {each}" for each in items[:_MOST_LISTED]] + [f"And {rest:,} more."] * (rest > 0)
    return "\n".join([heading, *lines]) if items else ""


def _item(of: State, *facts: str | None) -> str:
    said = ". ".join(textwrap.shorten(each, 200, placeholder="…") for each in facts if each)
    return f"{of['machine']}, line {of['line']}: {said}"


def _trouble(machine: State) -> str:
    return _item(machine, STATES.get(machine["state"], machine["state"]), machine["note"])


def _incident(each: State, console: str) -> str:
    outcome = f"{when(each['time'])[:16]} UTC, {each['verdict']}{' and open' * each['open']}"
    order = each["work_order"] and f"Work order {each['work_order']}"
    link = f"{console}/incident?id={each['id']}"
    return f"{_item(each, outcome, order, each['name'] or each['message'])}\n  {link}"


def _maintenance(each: State) -> str:
    said = (each.get(key) and f"{key.capitalize()}: {each[key]}" for key in ("found", "done"))
    return _item(each, f"{when(each['time'])[:16]} UTC, by {each['who']}", *said)


@dataclass(frozen=True)
class WeeklySummary:
    day: Weekday
    noted: Path
    """Holds the date for which one was last sent."""
    write: Callable[[], tuple[str, str] | None]
    send: Callable[[str, str], None]

    def run(self, stop: Flag) -> None:
        wait = _LOOK_EVERY
        while not stop.wait(wait):
            wait = _LOOK_EVERY
            try:
                self.send_if_due(datetime.now())
            except (InputError, OSError) as error:
                log.warning("The weekly summary has to wait: %s", in_words(error))
                wait = _RETRY_AFTER

    def send_if_due(self, now: datetime) -> None:
        today = (now - timedelta(hours=_HOUR)).date()
        due = today - timedelta((today.weekday() - get_args(Weekday).index(self.day)) % 7)
        try:
            if date.fromisoformat(self.noted.read_text().strip()) >= due:
                return
        except (FileNotFoundError, ValueError):
            pass  # It has just been set up, so the first comes on the next such day.
        else:
            if not (summary := self.write()):
                return
            self.send(*summary)
        with replacing(self.noted) as partial:
            partial.write_text(f"{due}\n")
