"""Incidents: one for each unbroken trouble, opened, perhaps escalated, and resolved."""

import numpy as np

from brinell.core.events import derive_id
from brinell.core.records import SECOND, Assessed, Event, Rows, State
from brinell.models import reasons
from brinell.models.assessor import Assessor, Grounds
from brinell.models.profile import Profile
from brinell.models.streaks import streaks

QUIET_WINDOWS = 20
"""Normal windows in a row that resolve an incident."""
_RELAPSE_SECONDS = 3600
"""Trouble that is back this soon comes and goes, so the next incident waits out such lulls."""
_WORSE = 3.0
_WORSE_WINDOWS = 3
_RECENT = 48


class Incidents:
    """Windows that are not judged, as when the machine is off, neither break nor end a trouble."""

    def __init__(self, profile: Profile, assessor: Assessor) -> None:
        self._profile, self._assessor = profile, assessor
        self._recent: Rows | None = None
        self._open: State | None = None
        self._last_alarm: int | None = None
        self._known_conditions = 0

    @property
    def level(self) -> int:
        """0 with no incident, 1 when it opens, and one more for each escalation."""
        return self._open["level"] if self._open else 0

    def tell(self, assessed: Assessed, grounds: Grounds) -> list[tuple[int, Event]]:
        rows, verdicts, events = assessed.rows, assessed.verdicts, []
        known = np.maximum.accumulate(np.append(self._known_conditions, verdicts.condition + 1))
        row = 0
        while row < len(rows) and (self._open or verdicts.alarm[row:].any()):
            if self._open:
                row, kind = self._follow(self._open, assessed, grounds, row)
            else:
                row, kind = row + int(verdicts.alarm[row:].argmax()), "incident_opened"
            if kind:
                events.append((row, self._event(kind, assessed, grounds, row, int(known[row]))))
            row += 1
        self._known_conditions = int(known[-1])
        self._recent = self._up_to(rows, len(rows) - 1)
        return events

    def _up_to(self, rows: Rows, row: int) -> Rows:
        parts = [self._recent] if self._recent else []
        return Rows.join([*parts, rows[max(0, row + 1 - _RECENT) : row + 1]])[-_RECENT:]

    def _follow(
        self, incident: State, assessed: Assessed, grounds: Grounds, first: int
    ) -> tuple[int, str]:
        """Go on to the next window that escalates or resolves the incident, or to the last."""
        span = slice(first, first + 4096)
        alarm, score = assessed.verdicts.alarm[span], assessed.verdicts.score[span]
        rows = assessed.rows[span]
        # A return to normal has to be seen: by the channels that showed the trouble, while running.
        visible = (assessed.context[span] >= 0) & ~(score > 1)
        visible &= rows.trusted[:, incident["channels"]].all(axis=1)
        calm = np.cumsum(visible & ~alarm, dtype=np.int64)
        calm -= np.maximum.accumulate(np.where(alarm, calm, -incident["calm"]))
        worse = streaks(alarm & (score > _WORSE * incident["score"]), incident["worse"])
        # Another component, sensor or fixed limit is worse. The LSTM, the last part, only agrees.
        spread = (grounds.alarms[span] & ~incident["parts"])[:, :-1].any(axis=1)
        ends, escalates = calm >= incident["quiet"], spread | (worse >= _WORSE_WINDOWS)
        stop = int((ends | escalates).argmax()) if (ends | escalates).any() else len(alarm) - 1
        incident["calm"], incident["worse"] = int(calm[stop]), int(worse[stop])
        if alarm[: stop + 1].any():
            self._last_alarm = int(rows.time[np.flatnonzero(alarm[: stop + 1])[-1]])
        kind = (
            "incident_resolved" if ends[stop] else "incident_escalated" if escalates[stop] else ""
        )
        return first + stop, kind

    def _event(
        self, kind: str, assessed: Assessed, grounds: Grounds, row: int, known: int
    ) -> Event:
        profile, time = self._profile, int(assessed.rows.time[row])
        incident = self._open = self._open or self._begin(time, grounds)
        details = {"incident": self._identify(incident)}
        if kind == "incident_resolved":
            self._open = None
            lasted = ((self._last_alarm or 0) - incident["opened"]) / SECOND
            message = f"Back to normal. The trouble lasted {_in_words(lasted)}"
            return Event(profile.name, time, kind, message, details=details)

        why, layout = self._explain(assessed, grounds, row, known), profile.layout
        named = {reason["channel"] for reason in why["reasons"]}
        columns = [index for index in layout.levels if layout.columns[index].series in named]
        incident |= {
            "level": incident["level"] + 1,
            "score": float(np.fmax(incident["score"], assessed.verdicts.score[row])),
            "parts": incident["parts"] | grounds.alarms[row],
            "channels": sorted({*layout.channel_of[columns].tolist(), *incident["channels"]}),
            "worse": 0,
        }
        self._last_alarm = time
        lead = "Outside normal running" if kind == "incident_opened" else "Getting worse"
        if why["components"]:
            lead += f" ({', '.join(why['components'])})"
        words = [reasons.in_words(reason) for reason in why["reasons"]]
        message = f"{lead}: {'; '.join(words) or 'its spectrum no longer follows the forecast'}"
        evidence = assessed.rows.samples(row) if kind == "incident_opened" else None
        details |= {"level": incident["level"], **why}
        return Event(profile.name, time, kind, message, details=details, evidence=evidence)

    def _begin(self, time: int, grounds: Grounds) -> State:
        lull = np.inf if self._last_alarm is None else abs(time - self._last_alarm) / SECOND
        wait = 3 * lull / self._profile.machine.lead_sensor.period if lull < _RELAPSE_SECONDS else 0
        return {
            "opened": time,
            "level": 0,
            "score": 1.0,
            "parts": np.zeros(grounds.alarms.shape[1], bool),
            "channels": [],
            "quiet": max(QUIET_WINDOWS, int(wait)),
            "calm": 0,
            "worse": 0,
        }

    def _identify(self, incident: State) -> str:
        profile = self._profile
        return derive_id(profile.line, profile.name, "incident_opened", "", incident["opened"])

    def _explain(self, assessed: Assessed, grounds: Grounds, row: int, known: int) -> State:
        assessor, recent = self._assessor, self._up_to(assessed.rows, row)
        found, onset = assessor.limits.reasons(assessed.rows, row), int(recent.time[-1])
        components = []
        for at in np.argsort(-np.nan_to_num(grounds.scores[row, : len(assessor.health)])):
            watcher = assessor.health[at]
            learner = watcher.learners.get(int(assessed.context[row]))
            if grounds.alarms[row, at] and learner:
                finding = reasons.find(self._profile, watcher.watch, learner, recent)
                found, onset = found + finding.reasons, min(onset, finding.onset)
                components += [watcher.watch.component] if watcher.watch.component else []

        nearest = condition = int(assessed.verdicts.condition[row])
        operating = assessor.operating.learners.get(0)
        if condition >= known and assessed.warmup[row] == 1 and operating and operating.ready:
            nearest = operating.explain(assessor.operating.watch.view(recent[-1:])).condition
        return {
            "onset": onset,
            "components": list(dict.fromkeys(components)),
            "reasons": found[:6],
            "condition": condition,
            "nearest_condition": nearest,
        }

    def abandon(self, state: State, time: int) -> list[Event]:
        """Close what a snapshot that no longer applies left open."""
        if not state["open"]:
            return []
        details = {"incident": self._identify(state["open"])}
        message = "Closed, because learning starts again"
        return [Event(self._profile.name, time, "incident_resolved", message, details=details)]

    def snapshot(self) -> State:
        return {
            "recent": self._recent and self._recent.arrays(),
            "open": self._open and dict(self._open),
            "last_alarm": self._last_alarm,
            "known_conditions": self._known_conditions,
        }

    def restore(self, state: State) -> None:
        self._recent = state["recent"] and Rows(self._profile.name, **state["recent"])
        self._open = state["open"] and dict(state["open"])
        self._last_alarm, self._known_conditions = state["last_alarm"], state["known_conditions"]


def _in_words(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"
