"""Incidents: one for each unbroken trouble, opened, perhaps escalated, and resolved."""

from dataclasses import asdict
from itertools import compress

import numpy as np

from brinell.core.events import derive_id, span_in_words
from brinell.core.outcomes import Assessed, Event, EventKind, RowEvents
from brinell.core.records import SECOND, Rows, State
from brinell.models.advisory import reasons
from brinell.models.advisory.incident import Incident
from brinell.models.advisory.recent_rows import KEPT, RecentRows
from brinell.models.analyses.protocol import Analysis
from brinell.models.detection.alarms import MachineAlarms
from brinell.models.detection.sources import CORROBORATING, RHYTHM, AlarmSources
from brinell.models.numerics.compact import regrow, shrink
from brinell.models.numerics.streaks import streaks
from brinell.models.profile import Profile

QUIET_WINDOWS = 20
"""Normal windows in a row that resolve an incident."""
_RELAPSE_SECONDS = 3600
"""Trouble that is back this soon comes and goes, so the next incident waits out such lulls."""
_WORSE, _WORSE_WINDOWS = 3.0, 3
"""It has got worse when its score has tripled for this many windows in a row."""
_MOST_REASONS = 6
_LONGEST_MOMENT = 1800
"""Seconds after an announcement in which nothing is announced again."""


class Incidents:
    """Windows that are not judged, as when the machine is off, neither break nor end a trouble."""

    def __init__(
        self, profile: Profile, detection: MachineAlarms, analyses: list[Analysis]
    ) -> None:
        self._profile, self._detection, self._analyses = profile, detection, analyses
        layout = profile.layout
        of_series = {
            layout.columns[index].series: layout.channel_of[index] for index in layout.levels
        }
        owners = np.array([of_series[name] for name in profile.judged_series], int)
        self._channel_of = owners[:, None] == np.arange(len(layout.channels))
        """[judged series, channel]"""
        self._groups = [each.group.name for each in detection.health]
        period = profile.machine.lead_sensor.period
        self._moments = min(QUIET_WINDOWS * period, _LONGEST_MOMENT) * SECOND
        self.recent = RecentRows(profile)
        self.open: Incident | None = None
        self.shelved_until = 0
        self._last_alarm: int | None = None
        self.known_conditions = 0

    def tell(self, assessed: Assessed, sources: AlarmSources) -> RowEvents:
        rows, verdicts, events = assessed.rows, assessed.verdicts, []
        known = np.maximum(np.maximum.accumulate(verdicts.condition) + 1, self.known_conditions)
        row, opening = 0, verdicts.alarm
        if self.shelved_until:
            opening = opening & (rows.time >= self.shelved_until)
        while row < len(rows) and (self.open or opening[row:].any()):
            if self.open:
                row, kind = self._follow(self.open, assessed, sources, row)
            else:
                row, kind = row + int(opening[row:].argmax()), EventKind.INCIDENT_OPENED
            if kind:
                before = int(known[row - 1]) if row else self.known_conditions
                events.append((row, self._event(kind, assessed, sources, row, before)))
            row += 1
        self.known_conditions = int(known[-1])
        self.recent.add(sources.as_judged(rows))
        return events

    def _up_to(self, rows: Rows, row: int) -> Rows:
        return Rows.join([self.recent.rows(), rows[max(0, row + 1 - KEPT) : row + 1]])[-KEPT:]

    def _follow(
        self, incident: Incident, assessed: Assessed, sources: AlarmSources, first: int
    ) -> tuple[int, str]:
        """Go on to the next window that escalates or resolves the incident, or to the last."""
        span = slice(first, first + 4096)
        alarm, score = assessed.verdicts.alarm[span], assessed.verdicts.score[span]
        rows = assessed.rows[span]
        # What follows within moments belongs to the trouble that was announced.
        soon = np.abs(rows.time - incident.announced) <= self._moments
        soon &= not incident.acknowledged_by
        # A fixed limit is passed before the detector's score has had time to rise.
        rising = soon & alarm & (not incident.scored)
        peak = np.fmax.accumulate(np.fmax(np.where(rising, score, 0), incident.score))
        worse = streaks(alarm & (score > _WORSE * peak), incident.worse_windows)
        groups = [name for name in self._groups if name not in incident.sources]
        channels = sources.troubled[span] @ self._channel_of
        channels[:, incident.channels] = False
        joining = np.column_stack([*(sources.alarms[name][span] for name in groups), channels])
        joined = np.logical_or.accumulate(joining & soon[:, None])
        spread = (joining & ~joined).any(axis=1)
        # A return to normal has to be seen: by the channels that showed the trouble, while running.
        visible = (assessed.context[span] >= 0) & ~(score > 1) & ~sources.lingers(span)
        visible &= rows.trusted[:, incident.channels].all(axis=1)
        visible &= ~(joined[:, len(groups) :] & ~rows.trusted).any(axis=1)
        calm = np.cumsum(visible & ~alarm, dtype=np.int64)
        calm -= np.maximum.accumulate(np.where(alarm, calm, -incident.quiet_windows))
        # A limit that an engineer set is always announced.
        for name in sources.alarms.keys() - {*incident.sources, *self._groups, *CORROBORATING}:
            spread |= sources.alarms[name][span]
        labels = assessed.label[span]
        named = alarm & (labels >= 0) & (labels < self._detection.labeller.faults)
        named &= not incident.name
        ends, escalates = calm >= incident.quiet_needed, spread | (worse >= _WORSE_WINDOWS)
        news = ends | escalates | named
        stop = int(news.argmax()) if news.any() else len(alarm) - 1
        incident.quiet_windows, incident.worse_windows = int(calm[stop]), int(worse[stop])
        with_it = np.flatnonzero(joined[stop, len(groups) :]).tolist()
        incident.include(float(peak[stop]), list(compress(groups, joined[stop])), with_it)
        if alarm[: stop + 1].any():
            self._last_alarm = int(rows.time[np.flatnonzero(alarm[: stop + 1])[-1]])
        kinds = {
            EventKind.INCIDENT_RESOLVED: ends,
            EventKind.INCIDENT_ESCALATED: escalates,
            EventKind.INCIDENT_NAMED: named,
        }
        return first + stop, next((kind for kind, due in kinds.items() if due[stop]), "")

    def _event(
        self, kind: str, assessed: Assessed, sources: AlarmSources, row: int, known: int
    ) -> Event:
        profile, time = self._profile, int(assessed.rows.time[row])
        incident = self.open = self.open or self._begin(time)
        details: State = {"incident": incident.id}
        if kind == EventKind.INCIDENT_RESOLVED:
            self.open = None
            lasted = ((self._last_alarm or 0) - incident.opened) / SECOND
            # A clock that was set back meanwhile leaves the length unknown.
            length = f". The trouble lasted {span_in_words(lasted)}" if lasted >= 0 else ""
            message = f"Back to normal{length}"
            return Event(profile.name, time, kind, message, details=details)

        labeller, label = self._detection.labeller, assessed.label[row]
        if 0 <= label < labeller.faults:
            incident.rename(labeller.labels[label])
        details |= {"name": incident.name} if incident.name else {}
        if kind == EventKind.INCIDENT_NAMED:
            message = f"This is a known fault: {incident.name}"
            return Event(profile.name, time, kind, message, details=details)

        why, layout = self._explain(assessed, sources, row, known), profile.layout
        named = {reason["channel"] for reason in why["reasons"]}
        columns = [index for index in layout.levels if layout.columns[index].series in named]
        troubled = np.flatnonzero(sources.troubled[row] @ self._channel_of).tolist()
        new = [layout.channels[at] for at in sorted({*troubled} - {*incident.channels})]
        channels = [*layout.channel_of[columns].tolist(), *troubled]
        incident.escalate(
            time, float(assessed.verdicts.score[row]), sources.in_alarm(row), channels
        )
        self._last_alarm = time
        lead = incident.name or "Outside normal running"
        incident.scored = any(sources.alarms[name][row] for name in self._groups)
        if kind == EventKind.INCIDENT_ESCALATED and new:
            lead, details["new_channels"] = f"New trouble on {', '.join(new)}", new
            why["reasons"].sort(key=lambda reason: reason["channel"] not in new)
        elif kind == EventKind.INCIDENT_ESCALATED:
            lead = f"{lead}, getting worse" if incident.name else "Getting worse"
        del why["reasons"][_MOST_REASONS:]
        if why["components"]:
            lead += f" ({', '.join(why['components'])})"
        words = [reasons.in_words(reason) for reason in why["reasons"]]
        words += [each for analysis in self._analyses for each in analysis.remarks(assessed, row)]
        message = ": ".join(filter(None, [lead, "; ".join(words)]))
        evidence = (
            profile.evidence(assessed.rows, row) if kind == EventKind.INCIDENT_OPENED else None
        )
        details |= {"level": incident.level, **why}
        return Event(profile.name, time, kind, message, details=details, evidence=evidence)

    def _begin(self, time: int) -> Incident:
        lull = np.inf if self._last_alarm is None else abs(time - self._last_alarm) / SECOND
        wait = 3 * lull / self._profile.machine.lead_sensor.period if lull < _RELAPSE_SECONDS else 0
        profile = self._profile
        identity = derive_id(profile.line, profile.name, EventKind.INCIDENT_OPENED, "", time)
        return Incident(identity, time, max(QUIET_WINDOWS, int(wait)))

    def _explain(self, assessed: Assessed, sources: AlarmSources, row: int, known: int) -> State:
        profile, detection, rows = self._profile, self._detection, assessed.rows
        found, onset = detection.limits.reasons(rows, row), int(rows.time[row])
        alarming = sources.in_alarm(row)
        for analysis in self._analyses:
            found += analysis.reasons(rows, row) if analysis.NAME in alarming else []
        recent = self._up_to(sources.as_judged(rows), row)
        groups = list(zip(detection.health, sources.groups, strict=False))
        groups.sort(key=lambda each: -np.nan_to_num(each[1].score[row]))
        causes = [each for each in groups if each[0].group.name in alarming]
        if not (found or causes) and RHYTHM in alarming and assessed.forecast:
            found = reasons.broken_rhythm(profile, rows, assessed.forecast, row)
        components = [
            detector.group.component for detector, _ in causes if detector.group.component
        ]
        # A known fault may show before any limit is passed. What has moved most is its reason.
        for detector, verdicts in causes or groups[: not found]:
            window = reasons.Window(rows, row, verdicts, sources.expectation)
            finding = reasons.find(profile, detector, recent, window)
            found, onset = found + finding.reasons, min(onset, finding.onset)

        nearest = condition = int(assessed.verdicts.condition[row])
        operating = detection.operating
        if condition >= known and assessed.warmup[row] == 1 and operating.detector.ready:
            nearest = operating.detector.explain(
                operating.group.select(rows[row : row + 1])
            ).condition
        return {
            "onset": onset,
            "components": list(dict.fromkeys(components)),
            "reasons": found,
            "condition": condition,
            "nearest_condition": nearest,
        }

    def shelve(self, until: int) -> None:
        self.shelved_until = until

    def end_shelf(self, until: int) -> None:
        """Only if it is still the shelf that was set to end then."""
        if self.shelved_until == until:
            self.shelved_until = 0

    def close(self, time: int, because: str) -> list[Event]:
        """End the open incident for a reason other than a return to normal."""
        incident, self.open, self._last_alarm = self.open, None, None
        if not incident:
            return []
        message, details = f"Closed, because {because}", {"incident": incident.id}
        return [
            Event(
                self._profile.name,
                time,
                EventKind.INCIDENT_RESOLVED,
                message,
                incident.id,
                details,
            )
        ]

    def snapshot(self) -> State:
        recent = self.recent.rows()
        return {
            "recent": shrink(recent.arrays()) if recent else None,
            "open": self.open and asdict(self.open),
            "last_alarm": self._last_alarm,
            "known_conditions": self.known_conditions,
            "shelved_until": self.shelved_until,
        }

    def restore(self, state: State) -> None:
        self.open = state["open"] and Incident(**state["open"])
        self.shelved_until = state["shelved_until"]
        recent: State = regrow(state["recent"] or {})
        widen = self._profile.layout.widen
        self.recent.restore(widen(Rows(self._profile.name, **recent)) if recent else None)
        self._last_alarm, self.known_conditions = state["last_alarm"], state["known_conditions"]
