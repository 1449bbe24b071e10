"""When a machine is diagnosed: as an incident opens or worsens, and again until a part is named.

The end of warm-up is recorded too, to learn the machine's normal lines.
"""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from brinell.core.outcomes import Assessed, Event, EventKind, RowEvents
from brinell.core.records import Floats, Rows, Segment, Spectra, State
from brinell.models.analyses.diagnosis import fault_lines, gateway, survey, verdict
from brinell.models.analyses.diagnosis.findings import UNKNOWN
from brinell.models.analyses.diagnosis.records import Recorder, vibration_channels
from brinell.models.analyses.protocol import Findings, Gauge, StackedAnalysis
from brinell.models.features.shaft import rpm_of
from brinell.models.features.velocity import factor_of
from brinell.models.numerics.side_by_side import Each
from brinell.models.profile import Profile

DIAGNOSED = "diagnosed"

_FIRST_WAIT, _LONGEST_WAIT = 16, 4096
"""Windows between tries. It doubles."""
_SHORT_RECORDS = 3
_TRIGGERS = (
    EventKind.WARMUP_DONE,
    EventKind.INCIDENT_OPENED,
    EventKind.INCIDENT_ESCALATED,
    EventKind.INCIDENT_RESOLVED,
)


@dataclass
class Case:
    """The diagnosis of one incident. With no incident, the record that ends the warm-up."""

    incident: str
    words: str = ""
    """What was last found."""
    announced: bool = False
    short_records: int = 0
    due: int | None = 0
    """Windows until the next try, or None once there is no need for one."""
    wait: int = _FIRST_WAIT
    since: int = 0

    def restart(self, time: int) -> None:
        self.due, self.wait, self.since = 0, _FIRST_WAIT, time

    def schedule_next(self, final: bool) -> None:
        self.due, self.wait = None if final else self.wait, min(2 * self.wait, _LONGEST_WAIT)

    def is_news(self, words: str) -> bool:
        """A part that was named is not withdrawn when a later record shows nothing."""
        return not (self.announced and words in ("", self.words))


class Diagnosis(StackedAnalysis):
    NAME = "diagnosis"
    NOTES = ("diagnosis",)
    EVENTS = (DIAGNOSED,)
    GAUGES = (
        Gauge(
            "diagnosis_info",
            "What the spectrum of the open incident shows",
            note="diagnosis",
            label="finding",
        ),
    )

    @classmethod
    def applies(cls, profile: Profile) -> bool:
        return profile.machine.rpm is not None and bool(vibration_channels(profile.machine))

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._sensor, self._train = profile.machine.lead_sensor, profile.machine.drivetrain
        self._channels = vibration_channels(profile.machine)
        self._recorder = Recorder(profile.machine)
        self._case: Case | None = None
        self._normal: verdict.Normal | None = None
        self._rpm = np.nan

    def notes(self) -> dict[str, str]:
        return {"diagnosis": self._case.words if self._case else ""}

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        """It only notes the speed, for spectra that a gateway sends."""
        speeds = self.speeds(assessed.rows, each)
        for part, rpm in zip(each.parts, speeds[each.stack.stops - 1].tolist(), strict=True):
            part._rpm = rpm
        return Findings()

    @property
    def is_following(self) -> bool:
        return bool(self._case and self._case.due is not None)

    def follow(self, rows: Rows, events: RowEvents) -> RowEvents:
        out, row = RowEvents(), 0
        speeds = rpm_of(self.profile.machine, self.profile.layout, rows)
        triggers = [each for each in events if each[1].kind in _TRIGGERS]
        for stop, event in [*triggers, (len(rows), None)]:
            while row < stop and self._case and self._case.due is not None:
                if skipped := min(self._case.due, stop - row):
                    self._case.due -= skipped
                else:
                    out += [(row, each) for each in self._record(rows, row, float(speeds[row]))]
                row += skipped or 1
            row = stop
            if event:
                self._trigger(event)
        return out

    def receive(self, item: Event | Segment | Spectra) -> list[Event]:
        if isinstance(item, Event) and item.kind in _TRIGGERS:
            self._trigger(item)
        return self._take_spectra(item) if isinstance(item, Spectra) else []

    def _trigger(self, event: Event) -> None:
        incident = event.details.get("incident", "")
        if event.kind == EventKind.WARMUP_DONE and self._case:
            return
        self._recorder.clear()
        if event.kind == EventKind.INCIDENT_RESOLVED:
            self._case = None
            return
        if not self._case or self._case.incident != incident:
            self._case = Case(incident)
        self._case.restart(event.time)

    def _record(self, rows: Rows, row: int, rpm: float) -> list[Event]:
        if not (record := self._recorder.add_row(rows, row, rpm)):
            return []
        if why := self._recorder.obstacle(record):
            return self._give_up(record.time, why)
        return self._diagnose(record.time, self._recorder.survey(record))

    def _take_spectra(self, spectra: Spectra) -> list[Event]:
        """From a gateway that sends no samples."""
        case, rate = self._case, self._sensor.rate
        if not (case and case.due is not None and spectra.time >= case.since):
            return []
        if not (taken := gateway.received(spectra, self.profile.machine, self._rpm)):
            return []
        if why := survey.obstacle(round(rate / taken.resolution), rate, taken.rpm, self._train):
            return self._give_up(spectra.time, why)
        return self._diagnose(spectra.time, taken)

    def _give_up(self, time: int, why: str) -> list[Event]:
        """Only after several tries, since a gap may have cut one record short."""
        assert self._case
        self._case.short_records += 1
        if self._case.short_records < _SHORT_RECORDS:
            return []
        return self._conclude(time, "", f"Not diagnosed: {why}", {"fault": None}, None, True)

    def _diagnose(self, time: int, taken: survey.Survey) -> list[Event]:
        assert self._case
        machine, channels = self.profile.machine, self._channels
        if not self._case.incident:
            self._normal, self._case = verdict.Normal.of(taken, self._train), None
            return []
        factors = np.array([factor_of(machine.signals[name].unit) for name in channels])
        found = verdict.diagnose(taken, self._train, factors, machine.iso.bounds[1], self._normal)
        named = any(each.fault != UNKNOWN for each in found.findings)
        message, details = found.message(channels), found.describe(channels)
        return self._conclude(time, found.words, message, details, found.evidence(), named)

    def _conclude(
        self,
        time: int,
        words: str,
        message: str,
        details: State,
        evidence: dict[str, Floats] | None,
        final: bool,
    ) -> list[Event]:
        case = self._case
        assert case
        self._recorder.clear()
        case.schedule_next(final)
        if not case.incident:
            self._case = None
        if not (case.incident and case.is_news(words)):
            return []
        case.words, case.announced = words, True
        details = {"incident": case.incident} | details
        return [Event(self.profile.name, time, DIAGNOSED, message, "", details, evidence)]

    def snapshot(self) -> State:
        return {
            "recorder": self._recorder.snapshot(),
            "case": self._case and asdict(self._case),
            "normal": self._normal and self._normal.to_state(self._train),
            "rpm": self._rpm,
        }

    def restore(self, state: State) -> None:
        self._recorder.restore(state["recorder"])
        self._case = state["case"] and Case(**state["case"])
        normal, self._rpm = state["normal"], state["rpm"]
        if normal and not isinstance(normal, dict):
            normal = self._normal_of_format_1(*normal)
        self._normal = normal and verdict.Normal.from_state(normal, self._train)

    def _normal_of_format_1(self, rpm: float, orders: Floats) -> State:
        """It held only the first three orders of each channel."""
        own = orders[[self._sensor.signals.index(name) for name in self._channels]]
        heights = {
            fault_lines.key(f"{n}x", self._train.reference): [n, own[:, n - 1]] for n in (1, 2)
        }
        return {"rpm": rpm, "heights": heights, "outline": None, "knocks": []}
