"""The records that leave the flow."""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

import numpy as np

from brinell.core.records import (
    Activity,
    Arrays,
    Bools,
    Floats,
    Forecast,
    Ints,
    Receipt,
    Rows,
    State,
    Verdicts,
)

UNSURE = -1
"""In place of a recipe's number, for a window that is off or settling."""


class Blindness(StrEnum):
    """Why a machine, or some of its channels, are not judged though its data comes."""

    SHORT_RUNS = auto()
    NO_CONTEXT = auto()
    SENSOR_FAULT = auto()
    LEARNING = auto()


BlindSpots = dict[str, list[str]]
"""The channels that each `Blindness` concerns."""

_IN_WORDS: dict[str, str] = {
    Blindness.SHORT_RUNS: "its runs or recipes end before it has settled, so shorten settle",
    Blindness.NO_CONTEXT: "no usable reading of the context {}",
    Blindness.SENSOR_FAULT: "no usable reading of {}",
    Blindness.LEARNING: "still learning {}",
}


def blind_spots_in_words(spots: BlindSpots) -> str:
    return "; ".join(
        _IN_WORDS[why].format(", ".join(channels[:4]) + "…" * (len(channels) > 4))
        for why, channels in spots.items()
    )


@dataclass(frozen=True, slots=True)
class Status:
    """What changes only with an event."""

    baseline_id: int = 0
    """Tells one baseline from the next. Each numbers its conditions from 0."""
    incident: str = ""
    level: int = 0
    """0 with no incident, 1 when it opens, and one more for each escalation."""
    acknowledged: bool = False
    name: str = ""
    """The known fault that the incident shows."""
    shelved_until: int = 0
    labels: tuple[str, ...] = ()
    faults: int = 0
    """The labels begin with this many faults."""
    notes: dict[str, str] = field(default_factory=dict)
    """From the analyses."""


@dataclass(slots=True)
class Assessed:
    """Windows with all that is known of them."""

    rows: Rows
    forecast: Forecast | None
    verdicts: Verdicts
    warmup: Floats
    """The share of the warm-up done before each window: 1 from the first that is judged."""
    context: Ints
    """The recipe's number, 0 if there are none, or `UNSURE`."""
    components: dict[str, Bools]
    """Each named component's alarm."""
    label: Ints
    """A place in `status.labels`, or -1 where the window is of no named condition."""
    expected: Floats
    """[window, series, 2]: the expected level or RMS of each of the profile's `judged_series`, and
    how far from that it may be. NaN where it is not judged."""
    compensated: Floats
    """The features as they would be in the warm-up's usual load and weather. With contexts, the
    watched ones are NaN in windows that are not judged."""
    measures: Arrays = field(default_factory=dict)
    """From the analyses, by name."""
    status: Status = field(default_factory=Status)
    """As of the last window."""
    unmerged: Ints | None = None
    """Each window's condition before merges. The store keeps this, so a merge can be undone."""
    blind_spots: BlindSpots = field(default_factory=dict)
    """As of the last window."""

    @property
    def machine(self) -> str:
        return self.rows.machine

    def take(self, index: Ints, rows: Rows) -> "Assessed":
        """A copy of what is known of these windows, whose own rows are given."""
        return Assessed(
            rows,
            self.forecast and self.forecast.take(index),
            self.verdicts.take(index),
            self.warmup[index],
            self.context[index],
            {name: alarm[index] for name, alarm in self.components.items()},
            self.label[index],
            self.expected[index],
            self.compensated[index],
            {name: values[index] for name, values in self.measures.items()},
            self.status,
            None if self.unmerged is None else self.unmerged[index],
        )

    def state(self) -> "MachineState":
        label = int(self.label[-1])
        return MachineState(
            self.machine,
            int(self.rows.end[-1]),
            bool(self.verdicts.alarm[-1]),
            int(self.verdicts.condition[-1]),
            self.status.labels[label] if label >= 0 else "",
            float(self.warmup[-1]),
            bool(self.rows.activity[-1] != Activity.OFF.value),
            bool(np.isfinite(self.verdicts.score[-1])),
            self.rows.faults[-1].tolist(),
            {name: bool(alarm[-1]) for name, alarm in self.components.items()},
            {name: values[-1].item() for name, values in self.measures.items()},
            self.status,
            self.blind_spots,
        )


@dataclass(slots=True)
class AssessedTogether:
    """Windows of several machines, one machine's after another's, that brought no event."""

    machines: list[str]
    counts: Ints
    assessed: Assessed
    statuses: list[Status]
    uncertain: dict[str, list[str]]
    """By machine, the channels whose band was too wide to judge its last window by."""

    def part(self, at: int, index: Ints) -> Assessed:
        rows = replace(self.assessed.rows[index], machine=self.machines[at])
        part = self.assessed.take(index, rows)
        part.status = self.statuses[at]
        if channels := self.uncertain.get(self.machines[at]):
            part.blind_spots = {Blindness.LEARNING.value: channels}
        return part

    def split(self) -> list[Assessed]:
        spans = np.split(np.arange(len(self.assessed.rows)), self.counts.cumsum()[:-1])
        return [self.part(at, index) for at, index in enumerate(spans)]

    def last_windows(self) -> list["LastWindow"]:
        rows = enumerate((self.counts.cumsum() - 1).tolist())
        return [LastWindow(self, at, row) for at, row in rows]


class LastWindow:
    """A machine's latest, in a batch of many machines. Most are replaced before anyone asks."""

    __slots__ = ("_found", "status")

    def __init__(self, batch: AssessedTogether, at: int, row: int) -> None:
        self._found: Assessed | tuple[AssessedTogether, int, int] = batch, at, row
        self.status = batch.statuses[at]

    def assessed(self) -> Assessed:
        """From now on it no longer keeps the batch in memory."""
        if isinstance(found := self._found, tuple):
            batch, at, row = found
            found = self._found = batch.part(at, np.array([row]))
        return found

    def state(self) -> "MachineState":
        return self.assessed().state()


def expected_columns(series: list[str], expected: Floats) -> Arrays:
    """`Assessed.expected` as tables show it."""
    centres, margins = expected.transpose(2, 1, 0)
    columns = {}
    for name, centre, margin in zip(series, centres, margins, strict=True):
        columns[f"{name}_expected"] = np.ascontiguousarray(centre)
        columns[f"{name}_expected_low"] = centre - margin
        columns[f"{name}_expected_high"] = centre + margin
    return columns


def expected_names(series: list[str]) -> list[str]:
    return list(expected_columns(series, np.empty((0, len(series), 2))))


class EventKind(StrEnum):
    """An analysis declares its own kinds besides these."""

    WARMUP_DONE = auto()
    CONDITION_FOUND = auto()
    CONTEXT_FOUND = auto()
    MACHINE_STOPPED = auto()
    MACHINE_STARTED = auto()
    INCIDENT_OPENED = auto()
    INCIDENT_ESCALATED = auto()
    INCIDENT_NAMED = auto()
    INCIDENT_RESOLVED = auto()
    INCIDENT_REOPENED = auto()
    SENSOR_FAULT = auto()
    SENSOR_RESTORED = auto()
    MESSAGES_LOST = auto()
    LEARNING_RESTARTED = auto()
    COMMAND_APPLIED = auto()
    COMMAND_FAILED = auto()
    MACHINE_SILENT = auto()
    MACHINE_HEARD = auto()
    MODEL_FAILED = auto()
    MODEL_RESTORED = auto()


@dataclass(frozen=True, slots=True)
class Event:
    """Something a person may want to be told."""

    machine: str
    time: int
    kind: str
    """An `EventKind`, or one of an analysis's own."""
    message: str
    subject: str = ""
    """Tells apart events of one kind at one time: a channel, a sensor or a command."""
    details: State = field(default_factory=dict)
    evidence: dict[str, Floats] | None = field(default=None, compare=False)
    """The columns of a file to keep with it."""


@dataclass(frozen=True, slots=True)
class MachineState:
    """Where a machine stands. Given on resuming, so that a restart never reads as healthy."""

    machine: str
    end: int
    alarm: bool
    condition: int
    label: str
    warmup: float
    running: bool
    judged: bool
    faults: list[int]
    components: dict[str, bool]
    measures: dict[str, float]
    status: Status
    blind_spots: BlindSpots = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ModelFailure:
    """Takes the place of windows on which a machine's model raised an exception."""

    machine: str
    cause: str


RowEvents = list[tuple[int, Event]]
"""Each with the row of its batch at which it arose."""
Outcome = Assessed | AssessedTogether | Event | MachineState | ModelFailure | Receipt


def by_machine(outcomes: list[Outcome]) -> list[Outcome]:
    """With each `AssessedTogether` split, for a reader that need not be quick."""
    parts = (each.split() if isinstance(each, AssessedTogether) else [each] for each in outcomes)
    return [outcome for part in parts for outcome in part]
