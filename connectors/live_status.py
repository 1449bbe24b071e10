"""Each machine's latest state. The flow only notes its last batch."""

import time
from collections import Counter
from dataclasses import dataclass, field

from brinell.core.errors import NotFoundError
from brinell.core.outcomes import (
    Assessed,
    AssessedTogether,
    Event,
    EventKind,
    LastWindow,
    MachineState,
    ModelFailure,
    Outcome,
)
from brinell.core.records import SECOND
from brinell.models.analyses.registry import event_kinds
from brinell.models.profile import Profile, Profiles

_LET_GO_SECONDS = 10


@dataclass(slots=True)
class Entry:
    profile: Profile
    heard: float = field(default_factory=lambda: time.monotonic())
    """When its last window arrived, or else when the monitor started. By the monotonic clock."""
    has_arrived: bool = False
    failure: str = ""
    """What its model last raised, until it has worked for a while."""
    failed: float = field(default_factory=lambda: time.monotonic())
    """When, or else when the monitor started."""
    windows: int = 0
    incidents: int = 0
    lost: int = 0
    last: Assessed | LastWindow | MachineState | None = None
    latest: Assessed | LastWindow | None = None
    """Its last windows in this run."""
    patience: float = field(init=False)
    """Seconds for which a change must last before an event tells of it."""

    def __post_init__(self) -> None:
        stale_after = self.profile.machine.lead_sensor.stale_after
        self.patience = max(stale_after, min(6 * stale_after, 60))

    def hear(self, windows: Assessed | LastWindow, count: int, now: float) -> None:
        self.windows += count
        self.last = self.latest = windows
        self.heard, self.has_arrived = now, True
        if self.failure and self.has_recovered:
            self.failure = ""

    @property
    def readings(self) -> Assessed | None:
        latest = self.latest
        return latest.assessed() if isinstance(latest, LastWindow) else latest

    @property
    def state(self) -> MachineState | None:
        last = self.last
        return last.state() if isinstance(last, Assessed | LastWindow) else last

    @property
    def shelved_until(self) -> int:
        return self.last.status.shelved_until if self.last else 0

    def age(self, state: MachineState | None) -> tuple[float, bool]:
        """Seconds since the last window or since start-up, and whether that is too long.

        By its stamp, which shows a backlog, or by its arrival, which no wrong clock can hide.
        """
        age = max(
            time.monotonic() - self.heard, (time.time_ns() - state.end) / SECOND if state else 0
        )
        return age, age > self.profile.machine.lead_sensor.stale_after

    @property
    def has_recovered(self) -> bool:
        """Whether windows have been judged for a while with no failure."""
        return self.heard - self.failed > self.patience


class LiveStatus:
    def __init__(self, line: str, profiles: Profiles) -> None:
        self.line = line
        self.entries = {name: Entry(profile) for name, profile in profiles.items()}
        self.events = Counter(dict.fromkeys(event_kinds(), 0))
        self._let_go_at = time.monotonic()

    def write(self, outcomes: list[Outcome]) -> None:
        now = time.monotonic()
        if now - self._let_go_at > _LET_GO_SECONDS:
            self._let_go_of_batches(now)
        for outcome in outcomes:
            if isinstance(outcome, AssessedTogether):
                heard = outcome.machines, outcome.last_windows(), outcome.counts.tolist()
                for name, last, count in zip(*heard, strict=True):
                    self.entries[name].hear(last, count, now)
                continue
            entry = self.entries[outcome.machine]
            if isinstance(outcome, Assessed):
                entry.hear(outcome, len(outcome.rows), now)
            elif isinstance(outcome, ModelFailure):
                entry.failure, entry.failed = outcome.cause, now
                entry.heard, entry.has_arrived = now, True
            elif isinstance(outcome, MachineState):
                entry.last = outcome
            elif isinstance(outcome, Event):
                self.events[outcome.kind] += 1
                entry.incidents += outcome.kind == EventKind.INCIDENT_OPENED
                entry.lost += (
                    outcome.details["count"] if outcome.kind == EventKind.MESSAGES_LOST else 0
                )

    def _let_go_of_batches(self, now: float) -> None:
        """A machine that has gone silent must not keep a whole cohort's batch in memory."""
        for entry in self.entries.values():
            if entry.heard < self._let_go_at and isinstance(entry.latest, LastWindow):
                entry.latest.assessed()
        self._let_go_at = now

    def entry(self, machine: str) -> Entry:
        if machine not in self.entries:
            raise NotFoundError(f"line {self.line} has no machine {machine!r}")
        return self.entries[machine]

    def profile(self, machine: str) -> Profile:
        return self.entry(machine).profile

    def baseline_id(self, machine: str) -> int:
        entry = self.entry(machine)
        return entry.last.status.baseline_id if entry.last else entry.profile.fingerprint

    def state(self, machine: str) -> MachineState | None:
        return self.entry(machine).state
