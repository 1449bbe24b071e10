"""The series of a monitor or a gateway as a whole."""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from brinell.connectors.inputs.log_reader import LogReader
from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.metrics import machines
from brinell.connectors.metrics.exposition import Page, labels
from brinell.connectors.metrics.latency import Latency
from brinell.connectors.sources.line import Counts
from brinell.connectors.sources.registry import SOURCES
from brinell.connectors.spool.queue import Spool
from brinell.connectors.spool.writer import SpoolWriter
from brinell.core.outcomes import Outcome

_MEANINGS = {
    "line_info": "Where the line's console is",
    "watching": "1 once the line's flow has resumed",
    "events_total": "Events raised",
    "messages_total": "Messages read",
    "lag_messages": "Messages not yet read",
    "expired_messages_total": "Messages that the topic's retention removed before they were read",
    "rejected_messages_total": "Messages kept aside",
    "broker_up": "1 while the broker answers",
    "spool_bytes": "The spool's size",
    "spool_limit_bytes": "The size at which the spool drops its oldest messages",
    "spool_messages": "Messages in the spool",
    "spool_dropped_messages_total": "Messages that a full spool or a full disk dropped",
    "disk_free_bytes": "Room on the state folder's disk",
}
_STUCK_SECONDS = 900
"""Longer than a flow may wait for the LSTMs of a whole line."""


def _meanings() -> dict[str, str]:
    counters = {f"{s.NAME}_{key}_total": text for s in SOURCES for key, text in s.COUNTERS.items()}
    return machines.meanings() | counters | _MEANINGS


@dataclass
class Pipeline:
    """The parts that this process has. It answers for their metrics and their health."""

    line: str
    role: str
    folder: Path
    rejects: Rejects
    spools: list[Spool] = field(default_factory=list)
    broker: Broker | None = None
    counts: Counts = field(default_factory=dict)
    writer: SpoolWriter | None = None
    live_status: LiveStatus | None = None
    reader: LogReader | None = None
    console: str = ""

    def __post_init__(self) -> None:
        self._registry, self._latency = CollectorRegistry(), Latency(self.line)
        ProcessCollector(registry=self._registry)
        if self.live_status:
            self._machines = machines.MachineSeries(self.live_status)
            self._registry.register(self._latency)

    def time_verdicts(self, outcomes: list[Outcome]) -> None:
        self._latency.observe(outcomes)

    def metrics(self) -> bytes:
        page, line = Page(_meanings()), labels(line=self.line)
        own = f'{line},role="{self.role}"'
        page.add("disk_free_bytes", own, shutil.disk_usage(self.folder).free)
        for reason, count in self.rejects.counts.items():
            page.add("rejected_messages_total", f'{own},reason="{reason}"', count)
        if self.broker:
            page.add("broker_up", own, self.broker.reached)
        for spool in self.spools:
            of = f'{own},spool="{spool.name}"'
            page.add("spool_bytes", of, spool.database.used)
            page.add("spool_limit_bytes", of, spool.limit)
            page.add("spool_messages", of, spool.count())
            page.add("spool_dropped_messages_total", of, spool.dropped)
        for (source, machine), counts in self.counts.items():
            for name, count in counts.items():
                page.add(f"{source}_{name}_total", f"{line},{labels(machine=machine)}", count)
        if self.live_status and self.reader:
            page.add("line_info", f"{line},{labels(console=self.console)}", 1)
            page.add("watching", line, self.reader.heard is not None)
            page.add("messages_total", line, self.reader.messages)
            page.add("lag_messages", line, self.reader.log.lag)
            page.add("expired_messages_total", line, self.reader.log.expired)
            for kind, count in self.live_status.events.items():
                page.add("events_total", f'{line},kind="{kind}"', count)
            self._machines.write(page)
        return page.text().encode() + generate_latest(self._registry)

    def stuck(self) -> str:
        """Why the process should be restarted, or nothing."""
        heard = self.reader and self.reader.heard
        stalled = heard and time.monotonic() - heard > _STUCK_SECONDS
        return f"the flow has read nothing for {_STUCK_SECONDS} s" if stalled else ""

    def unready(self) -> str:
        """Why it cannot do its work now, or nothing."""
        if self.reader and self.reader.heard is None:
            return "the flow has not started, or waits for the rest of its cluster"
        if self.broker and not self.broker.reached and self.reader:
            return "the broker does not answer"
        if self.writer and self.writer.failing:
            return "the spool cannot be written"
        return self.stuck()
