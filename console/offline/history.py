"""What a report shows of one machine, gathered in constant memory."""

from collections import Counter, deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.console.plots import plot_data
from brinell.console.plots.trends import NORMAL_WINDOWS, trends_of
from brinell.core.outcomes import Assessed, Event, EventKind, MachineState, Outcome
from brinell.core.records import Ints, State
from brinell.models.analyses.diagnosis.scheduler import DIAGNOSED
from brinell.models.analyses.iso_zones import ZONE
from brinell.models.analyses.prognosis.wear import STAGE
from brinell.models.numerics.thinning import worst_of_each
from brinell.models.profile import Profile, Profiles

MAX_POINTS = 1500
MAX_EVENTS, MAX_ROUTINE_EVENTS = 200, 12
"""Of each kind, so that a year of sensor faults cannot crowd out an incident."""
MAX_DIAGNOSES = 8
"""The latest are plotted. Those before them are only listed."""
_ONLY_COUNTED = EventKind.MACHINE_STOPPED, EventKind.MACHINE_STARTED
_ROUTINE = (
    EventKind.CONDITION_FOUND,
    EventKind.SENSOR_FAULT,
    EventKind.SENSOR_RESTORED,
)


class History:
    """Keeps one window of every `stride`: the worst, so that thinning never hides an alarm."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.windows = self.warmup = self.judged = self.in_alarm = self.forecast = self.flagged = 0
        self.conditions: set[int] = set()
        self.kinds: Counter[str] = Counter()
        self.events: list[Event] = []
        self.stride = 1
        self.points: dict[str, NDArray[Any]] = {}
        self.trends = trends_of(profile)
        self.levels = [each.column for each in self.trends if each.main]
        self.normal: dict[int, Ints] = {}
        """For each baseline, windows spread over its warm-up: their places, then their faults."""
        self._normal_stride = 1
        self.last: MachineState | None = None
        self.diagnoses: deque[tuple[Event, State]] = deque(maxlen=MAX_DIAGNOSES)
        self._furthest: Event | None = None
        self._announced: Event | None = None

    @property
    def stage(self) -> int:
        return int(self.last.measures.get(STAGE.name, -1)) if self.last else -1

    @property
    def zone(self) -> int:
        return int(self.last.measures.get(ZONE.name, -1)) if self.last else -1

    def note(self, event: Event) -> None:
        self.kinds[event.kind] += 1
        if event.kind == DIAGNOSED and (
            plot := plot_data.diagnosis(self.profile, event.details, event.evidence or {})
        ):
            self.diagnoses.append((replace(event, evidence=None), plot))
        if event.kind in (EventKind.INCIDENT_OPENED, EventKind.INCIDENT_ESCALATED):
            self._announced = event
            if not self._furthest or event.details["level"] > self._furthest.details["level"]:
                self._furthest = event
        most = MAX_ROUTINE_EVENTS if event.kind in _ROUTINE else MAX_EVENTS
        if event.kind not in _ONLY_COUNTED and self.kinds[event.kind] <= most:
            self.events.append(event)

    @property
    def is_open(self) -> bool:
        """Whether an incident was still open when the recording ended."""
        return bool(self.last and self.last.status.incident)

    @property
    def worst(self) -> Event | None:
        """The last word on the open incident, or else on the one that escalated most."""
        return self._announced if self.is_open else self._furthest

    @property
    def reasons(self) -> list[State]:
        """Of all its incidents, those of the worst first."""
        events = [self.worst, *self.events] if self.worst else []
        return [reason for event in events for reason in event.details.get("reasons", [])]

    def add(self, assessed: Assessed) -> None:
        rows, verdicts, forecast = assessed.rows, assessed.verdicts, assessed.forecast
        judged = assessed.warmup == 1
        rwe = rows.features[:, self.profile.layout.rwe]
        new = {
            "index": self.windows + np.arange(len(rows)),
            "time": rows.time,
            "warmup": ~judged,
            "baseline_id": np.full(len(rows), assessed.status.baseline_id),
            "condition": verdicts.condition,
            "alarm": verdicts.alarm,
            "score": verdicts.score,
            "levels": rows.features[:, self.levels],
            "expected": assessed.expected,
            "rwe": rwe,
            "predicted": forecast.rwe if forecast else np.full_like(rwe, np.nan),
            "flags": forecast.flags if forecast else np.zeros(rwe.shape, bool),
            "lstm_score": forecast.score if forecast else np.full(len(rows), np.nan),
            **assessed.measures,
        }
        if not judged.all():
            windows = np.column_stack([new["index"], rows.faults])
            self._keep_normal(assessed.status.baseline_id, windows[~judged & rows.running])
        self.last = assessed.state()
        self.windows += len(rows)
        self.warmup += int((~judged).sum())
        self.judged += int((np.isfinite(verdicts.score) | verdicts.alarm).sum())
        self.in_alarm += int(verdicts.alarm.sum())
        self.forecast += int(np.isfinite(new["lstm_score"]).sum())
        self.flagged += int((new["lstm_score"] > 1).sum())
        self.conditions.update(np.unique(verdicts.condition[judged]).tolist())

        while self.windows > self.stride * MAX_POINTS:
            self.stride *= 2
        points = {k: np.concatenate([self.points.get(k, v[:0]), v]) for k, v in new.items()}
        worst = worst_of_each(points["index"] // self.stride, points["alarm"], points["score"])
        self.points = {name: values[worst] for name, values in points.items()}

    def _keep_normal(self, baseline_id: int, windows: Ints) -> None:
        if baseline_id not in self.normal:
            self._normal_stride = 1
        kept = np.concatenate([self.normal.get(baseline_id, windows[:0]), windows])
        while len(kept := kept[kept[:, 0] % self._normal_stride == 0]) > 2 * NORMAL_WINDOWS:
            self._normal_stride *= 2
        self.normal[baseline_id] = kept


class Histories(dict[str, History]):
    def __init__(self, profiles: Profiles) -> None:
        super().__init__({name: History(profile) for name, profile in profiles.items()})

    def write(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, Assessed):
                self[outcome.machine].add(outcome)
            elif isinstance(outcome, Event):
                self[outcome.machine].note(outcome)
