"""Events for people, by email or chat, through Apprise. At least once, from a spool."""

import json
import logging
from contextlib import suppress
from itertools import takewhile
from threading import Event as Flag
from typing import get_args
from urllib.parse import urlencode

import apprise

from brinell.connectors.database import StorageError
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.spool.queue import Spool
from brinell.core.errors import InputError
from brinell.core.events import show_time
from brinell.core.outcomes import Event, EventKind
from brinell.core.records import State
from brinell.core.settings.services import Notify, Severity
from brinell.models.analyses.diagnosis.scheduler import DIAGNOSED
from brinell.models.analyses.prognosis.time_to_limit import LIMIT_FORECAST
from brinell.models.analyses.prognosis.wear import STAGE_CHANGED

_RANKS = {severity: rank for rank, severity in enumerate(get_args(Severity))}
_SEVERITIES: dict[str, Severity] = {
    EventKind.INCIDENT_ESCALATED: "critical",
    EventKind.INCIDENT_OPENED: "warning",
    EventKind.INCIDENT_REOPENED: "warning",
    EventKind.INCIDENT_RESOLVED: "warning",
    EventKind.MACHINE_SILENT: "warning",
    EventKind.MODEL_FAILED: "warning",
    DIAGNOSED: "warning",
    LIMIT_FORECAST: "warning",
    EventKind.MACHINE_STARTED: "routine",
    EventKind.MACHINE_STOPPED: "routine",
}
_OF_WEAR: dict[str, Severity] = {"critical": "critical", "degraded": "warning"}
_TYPES = {"critical": apprise.NotifyType.FAILURE, "warning": apprise.NotifyType.WARNING}

_GATHER_SECONDS = 2
"""A gateway that dies silences all its machines at once, and that should be one message."""
_MOST_LISTED = 20
_LONGEST_PAUSE = 300

log = logging.getLogger(__name__)


def severity_of(event: Event) -> Severity:
    if event.kind == STAGE_CHANGED:
        return _OF_WEAR.get(event.details["stage"], "info")
    return _SEVERITIES.get(event.kind, "info")


class Notifier:
    """One address. Each has a spool of its own, so that one that is away delays no other."""

    def __init__(
        self,
        name: str,
        settings: Notify,
        spool: Spool,
        live_status: LiveStatus,
        console: str,
    ) -> None:
        self._name, self._least = name, _RANKS[settings.severity]
        self._spool, self._live_status, self._console = spool, live_status, console
        # Its messages may quote the address, which holds a password.
        logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
        asset = apprise.AppriseAsset(app_id="Brinell", app_desc="Brinell", async_mode=False)
        self._service = apprise.Apprise(asset=asset)
        if not self._service.add(settings.url.read()) or len(self._service) != 1:
            raise InputError(f"notify.{name}.url: expected one address that Apprise knows")

    def take(self, told: list[Event]) -> None:
        wanted = [
            (event.machine, json.dumps(self._described(event)).encode())
            for event in told
            if _RANKS[severity_of(event)] >= self._least
            and event.time >= self._live_status.entry(event.machine).shelved_until
        ]
        if wanted:
            self._spool.append(wanted)

    def _described(self, event: Event) -> State:
        incident = event.details.get("incident")
        page = f"incident?id={incident}" if incident else "machine?"
        page += "" if incident else urlencode({"name": event.machine})
        time = str(show_time(event.time, True))[:19].replace("T", " ")
        return {
            "severity": severity_of(event),
            "title": f"{event.machine}: {event.kind.replace('_', ' ')}",
            "text": f"{event.machine}, {time} UTC: {event.message}\n{self._console}/{page}",
        }

    def take_summary(self, title: str, text: str) -> None:
        summary = {"severity": "info", "title": title, "text": text, "alone": True}
        self._spool.append([("", json.dumps(summary).encode())])

    def run(self, stop: Flag) -> None:
        delivered = failures = 0
        while not stop.is_set():
            if not self._spool.read(delivered, wait=0.2) or stop.wait(_GATHER_SECONDS):
                continue
            waiting = self._spool.read(delivered)
            events = [json.loads(payload) for _, _, payload in waiting]
            events = list(takewhile(lambda each: "alone" not in each, events)) or events[:1]
            if not self._send(events):
                if not failures:
                    log.warning("notify.%s could not be sent to. Events wait for it", self._name)
                stop.wait(min(2 ** min(failures, 10) - 1, _LONGEST_PAUSE))
                failures += 1
                continue
            if failures:
                log.info("notify.%s answers again", self._name)
            delivered, failures = waiting[len(events) - 1][0], 0
            with suppress(StorageError):  # On a full disk it goes later.
                self._spool.discard_through(delivered)

    def _send(self, events: list[State]) -> bool:
        events.sort(key=lambda each: -_RANKS[each["severity"]])
        sender = "Brinell" if "alone" in events[0] else f"Brinell, line {self._live_status.line}"
        title = f"{sender}: {events[0]['title']}"
        title += f", and {len(events) - 1:,} more" if events[1:] else ""
        texts = [each["text"] for each in events[:_MOST_LISTED]]
        if unlisted := len(events) - len(texts):
            texts.append(f"{unlisted:,} more are in the console: {self._console}/")
        kind = _TYPES.get(events[0]["severity"], apprise.NotifyType.INFO)
        return bool(
            self._service.notify("\n\n".join(texts), title, kind, apprise.NotifyFormat.TEXT)
        )
