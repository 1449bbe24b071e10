"""What every analysis is. tests/test_analyses.py holds each one in the registry to it.

An analysis declares what it gives, and windows.parquet, the store, the export, the metrics, the API
and the console follow from that.
"""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from brinell.core.outcomes import Assessed, Event, MachineState, RowEvents
from brinell.core.records import Arrays, Bools, Floats, Rows, Segment, Spectra, State
from brinell.models.features.shaft import rpm_of
from brinell.models.numerics.side_by_side import Each, Listed, alone
from brinell.models.profile import Profile


@dataclass(frozen=True)
class Measure:
    """A column with a value for each window: a number, or an index into `choices`.

    NaN, or an index of -1, is unknown. The name is stored, so changing it takes a migration.
    """

    name: str
    choices: tuple[str, ...] = ()
    title: str = ""
    """With one, a machine's page lists it."""
    lasting: bool = False
    """Whether the last value still holds while no data comes."""

    @property
    def dtype(self) -> str:
        return "i1" if self.choices else "<f4"

    @property
    def unknown(self) -> float:
        return -1 if self.choices else np.nan

    def last(self, state: MachineState, silent: bool) -> float | None:
        """The machine's present value, if it is known."""
        value = state.measures.get(self.name, self.unknown)
        known = value >= 0 if self.choices else math.isfinite(value)
        return value if known and (self.lasting or not silent) else None

    def readable(self, values: NDArray[Any]) -> NDArray[Any]:
        """With choices by name, and None for an unknown one."""
        return np.array([*self.choices, None])[values] if self.choices else values


@dataclass(frozen=True)
class Gauge:
    """A Prometheus series: a measure's last value, or 1 with a note's text as the label `label`."""

    name: str
    meaning: str
    measure: Measure | None = None
    scale: float = 1
    labels: dict[str, str] = field(default_factory=dict)
    note: str = ""
    label: str = ""


@dataclass(slots=True)
class Findings:
    measures: Arrays = field(default_factory=dict)
    events: RowEvents = field(default_factory=list)
    alarm: Bools | None = None
    """Where it is true, the machine is in alarm, and `reasons` says why."""


class Analysis:
    """One machine's. No result may depend on how its windows are split into batches."""

    NAME: ClassVar[str]
    """Stored: its key in a snapshot, and its name as a source of alarms."""
    MEASURES: ClassVar[tuple[Measure, ...]] = ()
    NOTES: ClassVar[tuple[str, ...]] = ()
    GAUGES: ClassVar[tuple[Gauge, ...]] = ()
    EVENTS: ClassVar[tuple[str, ...]] = ()
    arrays: Listed = None
    """Its state, if `measure_each` hands that to a kernel."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    @classmethod
    def applies(cls, profile: Profile) -> bool:
        """It may raise `InputError` for settings that ask for it and cannot give it."""
        return True

    def measure(self, assessed: Assessed) -> Findings:
        """Called before incidents are decided. The alarm includes that of earlier analyses."""
        return Findings()

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        """`measure` for a stack of machines, of which this is any one. Override it for speed."""
        count, stack = len(assessed.rows), each.stack
        found = Findings({m.name: np.full(count, m.unknown) for m in self.MEASURES})
        for at, part in enumerate(each.parts):
            with stack.isolating(at):
                own, span = part.measure(stack.assessed_of(assessed, at)), stack.span(at)
                for name, values in own.measures.items():
                    found.measures[name][span] = values
                found.events += [(span.start + row, event) for row, event in own.events]
                if own.alarm is not None:
                    found.alarm = np.zeros(count, bool) if found.alarm is None else found.alarm
                    found.alarm[span] = own.alarm
        return found

    def reasons(self, rows: Rows, row: int) -> list[State]:
        """Why its alarm is on in this window, as an incident's `reasons` give it."""
        return []

    def remarks(self, assessed: Assessed, row: int) -> list[str]:
        """What it adds to an incident that opens or worsens in this window, whatever the cause."""
        return []

    def follow(self, rows: Rows, events: RowEvents) -> RowEvents:
        """Called last, with all the other events of these windows in order."""
        return []

    @property
    def is_following(self) -> bool:
        """Whether `follow` must be called for windows that brought no event."""
        return type(self).follow is not Analysis.follow

    def receive(self, item: Event | Segment | Spectra) -> list[Event]:
        """What comes between windows, such as an incident that a command has closed."""
        return []

    def notes(self) -> dict[str, str]:
        """Its `NOTES`: short texts that change only with an event or with `receive`."""
        return {}

    def snapshot(self) -> State:
        """Plain data of a bounded size, which later calls will not change."""
        return {}

    def restore(self, state: State) -> None:
        pass


class StackedAnalysis(Analysis):
    """One that is written for a stack of machines, and takes a machine alone as a stack of one."""

    def measure(self, assessed: Assessed) -> Findings:
        return self.measure_each(assessed, alone(self, len(assessed.rows)))

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        raise NotImplementedError

    def speeds(self, rows: Rows, each: Each[Self]) -> Floats:
        """The rpm in each window. Machines of one cohort may differ in a speed that is fixed."""
        machine = self.profile.machine
        if isinstance(machine.rpm, float):
            return np.repeat(
                [part.profile.machine.rpm or 0 for part in each.parts], each.stack.counts
            )
        return rpm_of(machine, self.profile.layout, rows)
