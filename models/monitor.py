"""One machine's monitor: state detection, then the analyses, then incidents and notices."""

from dataclasses import replace

from brinell.core.outcomes import Assessed, Event, LastWindow, MachineState, RowEvents, Status
from brinell.core.plain import from_plain, to_plain
from brinell.core.records import Forecast, Rows, Segment, Spectra, State
from brinell.models.advisory.incident import Incident
from brinell.models.advisory.incidents import QUIET_WINDOWS, Incidents
from brinell.models.advisory.notices import Notices, Routine
from brinell.models.analyses.protocol import Analysis, Findings
from brinell.models.analyses.registry import analyses_of
from brinell.models.detection.carry_over.monitor import Carried
from brinell.models.detection.carry_over.trouble import AlarmsAcrossEdits, Trouble
from brinell.models.detection.sources import AlarmSources
from brinell.models.profile import Pretrained, Profile


class MachineMonitor:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.last: Assessed | LastWindow | MachineState | None = None
        self.first_settings = profile.settings
        """The earliest that are known, for examples that do not say which they are of."""
        self._start(profile, profile.fingerprint)
        self.status = self._take_status()

    def _start(self, profile: Profile, baseline_id: int) -> None:
        self.baseline_id, self.detection = baseline_id, AlarmsAcrossEdits(profile)
        self.analyses = [analysis(profile) for analysis in analyses_of(profile)]
        self.incidents = Incidents(profile, self.detection, self.analyses)
        self._notices = Notices(profile, self.detection)

    def judge(self, rows: Rows, forecast: Forecast | None) -> tuple[Assessed, list[Event]]:
        assessed, sources = self.detection.assess(rows, forecast)
        found = RowEvents()
        for analysis in self.analyses:
            found += take_findings(analysis, analysis.measure(assessed), assessed, sources)
        return self.advise(assessed, sources, found)

    def advise(
        self, assessed: Assessed, sources: AlarmSources, found: RowEvents
    ) -> tuple[Assessed, list[Event]]:
        """All that follows once the windows are measured. `found` are the analyses' events."""
        rows = assessed.rows
        self.detection.note_blind_spots(assessed)
        events = self._notices.tell(assessed) + self.incidents.tell(assessed, sources) + found
        self.detection.hold_while_settling(assessed)
        for analysis in self.analyses:
            events.sort(key=_row)
            events += analysis.follow(rows, events)
        if events:
            events.sort(key=_row)
            self.status = self._take_status()
        # The samples were only for evidence, and are too large to send on through a cluster.
        assessed.rows, assessed.status, self.last = rows.bare(), self.status, assessed
        return assessed, [event for _, event in events]

    @property
    def routine(self) -> Routine:
        """The windows that need no `advise`. They are only counted, and kept as the recent ones."""
        routine, busy = self._notices.routine, any(each.is_following for each in self.analyses)
        if not routine or busy or self.incidents.open or not self.detection.is_calm(routine.off):
            return Routine(-1, -1, False)
        newest = min(routine.newest_condition, self.incidents.known_conditions - 1)
        return routine._replace(newest_condition=newest)

    def receive(self, item: Event | Segment | Spectra) -> list[Event]:
        events = [event for analysis in self.analyses for event in analysis.receive(item)]
        self.status = self._take_status()
        return events

    def close_incident(self, time: int, because: str) -> list[Event]:
        closed = self.incidents.close(time, because)
        return closed + [event for each in closed for event in self.receive(each)]

    def start_baseline(self, baseline_id: int) -> None:
        """Learn the machine anew, as after maintenance. Its named faults stay."""
        labeller = self.detection.labeller
        self._start(replace(self.profile, pretrained=Pretrained()), baseline_id)
        self.detection.labeller.keep_faults(labeller)

    def hold_incident(self, identity: str, opened: int, level: int) -> None:
        """One whose baseline is lost. Learning now would take its fault for normal."""
        self.incidents.open = Incident(identity, opened, QUIET_WINDOWS, level=level)
        self.detection.trouble = Trouble("", {}, [], None, QUIET_WINDOWS)

    @property
    def state(self) -> MachineState | None:
        """None before the first window."""
        return self.last.state() if isinstance(self.last, Assessed | LastWindow) else self.last

    def refresh(self) -> None:
        """Bring `state` up to date with a change that came between windows."""
        self.status, state = self._take_status(), self.state
        if state and state.status.baseline_id != self.baseline_id:
            # The last window was judged by a baseline that is gone.
            state = replace(state, alarm=False, judged=False, condition=0, label="", warmup=0.0)
            state = replace(state, components={}, measures={}, blind_spots={})
        self.last = state and replace(state, status=self.status)

    def _take_status(self) -> Status:
        incident, labeller = self.incidents.open, self.detection.labeller
        status = Status(
            self.baseline_id,
            shelved_until=self.incidents.shelved_until,
            labels=labeller.labels,
            faults=labeller.faults,
            notes={key: text for each in self.analyses for key, text in each.notes().items()},
        )
        if not incident:
            return status
        status = replace(status, incident=incident.id, level=incident.level, name=incident.name)
        return replace(status, acknowledged=bool(incident.acknowledged_by))

    def learned(self) -> State:
        """All that belongs to the present baseline."""
        return {
            "baseline_id": self.baseline_id,
            "detection": self.detection.snapshot(),
            "analyses": {each.NAME: each.snapshot() for each in self.analyses},
            "incidents": self.incidents.snapshot(),
            "notices": self._notices.snapshot(),
        }

    def restore_learned(self, state: State) -> None:
        """An analysis that is newer than the snapshot starts from nothing."""
        self.baseline_id = state["baseline_id"]
        self.detection.restore(state["detection"])
        for analysis in self.analyses:
            if analysis.NAME in state["analyses"]:
                analysis.restore(state["analyses"][analysis.NAME])
        self.incidents.restore(state["incidents"])
        self._notices.restore(state["notices"])
        self.status = self._take_status()

    def snapshot(self) -> State:
        last, first = to_plain(self.state), self.first_settings
        return {"learned": self.learned(), "last": last, "first_settings": first}

    def restore(self, state: State) -> None:
        self.restore_learned(state["learned"])
        self.last = from_plain(state["last"])
        self.first_settings = state.get("first_settings", self.first_settings)

    def restore_carried(self, carried: Carried) -> list[Event]:
        """In place of `restore`, after an edit of the plant file."""
        self.restore(carried.snapshot)
        closed = []
        if carried.closes_incident and (last := self.state):
            closed = self.close_incident(last.end, "the channels that showed it are not judged now")
        self.refresh()
        return carried.events + closed


def take_findings(
    analysis: Analysis, findings: Findings, assessed: Assessed, sources: AlarmSources
) -> RowEvents:
    """Adds its measures and its alarm to what is known, and gives its events."""
    assessed.measures |= findings.measures
    if findings.alarm is not None:
        sources.alarms[analysis.NAME] = findings.alarm
        assessed.verdicts.alarm[:] |= findings.alarm
    return findings.events


def _row(event: tuple[int, Event]) -> int:
    return event[0]
