"""Where live events go. At least once: after a crash some come again, with the same ids."""

import logging

from brinell.connectors.spool import Spool
from brinell.core import events
from brinell.core.records import Event, Outcome

_WORRYING = (
    "incident_opened",
    "incident_escalated",
    "sensor_fault",
    "messages_lost",
    "learning_restarted",
)

log = logging.getLogger(__name__)


def log_events(line: str, outcomes: list[Outcome]) -> None:
    for event in outcomes:
        if isinstance(event, Event):
            level = logging.WARNING if event.kind in _WORRYING else logging.INFO
            identity = events.derive_id(line, event.machine, event.kind, event.subject, event.time)
            log.log(level, "%s: %s [%s %s]", event.machine, event.message, event.kind, identity)


def spool_events(line: str, spool: Spool, outcomes: list[Outcome]) -> None:
    """On disk before the flow's next snapshot, and from there forwarded to the events topic."""
    entries = [
        (event.machine, events.to_json(event, line).encode())
        for event in outcomes
        if isinstance(event, Event)
    ]
    if entries:
        spool.append(entries)
