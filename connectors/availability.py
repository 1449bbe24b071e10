"""Telling when a machine is not being judged, and when it is again.

The flow cannot do this: it acts only on data, and never reads a clock. So these events come from a
thread beside it, and are the only ones that depend on when data arrives.
"""

import time
from collections.abc import Callable
from threading import Event as Flag

from brinell.connectors.command_service import CommandService
from brinell.connectors.live_status import Entry, LiveStatus
from brinell.connectors.store.reader import StoreReader
from brinell.core.events import span_in_words
from brinell.core.outcomes import Event, EventKind

_TICK_SECONDS = 1


class Availability:
    def __init__(
        self,
        live_status: LiveStatus,
        store: StoreReader,
        tell: Callable[[list[Event]], None],
        commands: CommandService,
        line_trouble: Callable[[], str],
    ) -> None:
        self._live_status, self._tell = live_status, tell
        self._commands, self._line_trouble = commands, line_trouble
        # What an earlier run announced is not announced again, and its end still is.
        self._silent = store.machines_in(EventKind.MACHINE_SILENT, EventKind.MACHINE_HEARD)
        self._failing = store.machines_in(EventKind.MODEL_FAILED, EventKind.MODEL_RESTORED)
        self._overdue_since: dict[str, float] = {}

    def run(self, stop: Flag) -> None:
        while not stop.wait(_TICK_SECONDS):
            self.look()

    def look(self) -> None:
        now, events = time.monotonic(), list[Event]()
        for name, entry in self._live_status.entries.items():
            events += filter(None, (self._silence(name, entry, now), self._failure(name, entry)))
            if entry.shelved_until:
                self._end_overdue_shelf(name, entry, now)
        if events:
            self._tell(events)

    def _silence(self, name: str, entry: Entry, now: float) -> Event | None:
        quiet = now - entry.heard
        if name in self._silent:
            if entry.has_arrived and quiet <= entry.patience:
                self._silent.remove(name)
                return Event(name, time.time_ns(), EventKind.MACHINE_HEARD, "Its data comes again")
        elif quiet > entry.patience and entry.shelved_until <= time.time_ns():
            self._silent.add(name)
            cause = self._line_trouble() or "check its device and its gateway"
            message = (
                f"Not monitored: no data has come for {span_in_words(quiet)}. {cause.capitalize()}"
            )
            details = {"seconds": round(quiet)}
            return Event(name, time.time_ns(), EventKind.MACHINE_SILENT, message, details=details)
        return None

    def _failure(self, name: str, entry: Entry) -> Event | None:
        if entry.failure and name not in self._failing:
            self._failing.add(name)
            message = (
                f"Not fully judged: its model failed with {entry.failure.rstrip('.')}. "
                "If this lasts, record maintenance so that it learns anew, and report the "
                "traceback in the log"
            )
            details = {"cause": entry.failure}
            return Event(name, time.time_ns(), EventKind.MODEL_FAILED, message, details=details)
        if name in self._failing and not entry.failure and entry.has_recovered:
            self._failing.remove(name)
            return Event(name, time.time_ns(), EventKind.MODEL_RESTORED, "Its model works again")
        return None

    def _end_overdue_shelf(self, name: str, entry: Entry, now: float) -> None:
        """The flow ends a shelf by the data's time: too late, if the sender's clock is behind."""
        state, until = entry.state, entry.shelved_until
        held_back = state and state.alarm and not state.status.incident and state.end < until
        if not (held_back and until < time.time_ns() and now - entry.heard <= entry.patience):
            self._overdue_since.pop(name, None)
        elif now - self._overdue_since.setdefault(name, now) > entry.patience:
            self._overdue_since[name] = float("inf")  # Once is enough.
            self._commands.end_shelf(name, until)
