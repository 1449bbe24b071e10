"""A machine's stage of wear and remaining life, window by window."""

from typing import Self

import numpy as np

from brinell.core.events import span_in_words
from brinell.core.outcomes import UNSURE, Assessed, Event
from brinell.core.records import Arrays, Bools, Floats, Ints, Segment, Spectra, State
from brinell.core.settings.plant import Machine
from brinell.models.analyses.diagnosis.records import vibration_channels
from brinell.models.analyses.prognosis import remaining_life, stages
from brinell.models.analyses.prognosis.trained import stage_model
from brinell.models.analyses.protocol import Findings, Gauge, Measure, StackedAnalysis
from brinell.models.features.layout import Layout
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Each, Listed, listed
from brinell.models.profile import Profile

STAGE = Measure("stage", ("regular", "degraded", "critical"), lasting=True)
WEAR = Measure("wear")
"""Vibration as a multiple of the machine's own early level."""
LIFE = Measure("life_least", lasting=True), Measure("life_most", lasting=True)
"""The ends of the interval of running hours left."""
STAGE_CHANGED = "stage_changed"

OWN_HISTORY = "its own history"
_STEPS_IN_WARMUP = 300
_LONGEST_STEP = 300
"""Seconds."""
_NOTABLE = 1.3
_WORSE_SEGMENTS, _BETTER_SEGMENTS = 3, 40


_STAGE, _HEALTH, _TRAINED = range(3)
"""Places in what holds between windows. A trained model's stage is -1 where there is none."""


@compiled
def _follow_each(
    machines: Listed,
    spans: Ints,
    windows: tuple[Floats, Bools, Bools, Bools, Floats, Bools],
    plan: tuple[Ints, int],
    out: tuple[Floats, Floats, Bools],
) -> None:
    """Fills what `stages.follow` does, the windows left, and where the stage changes."""
    (features, judged, trusted, alarm, warmup, approved), (columns, step) = windows, plan
    found, left, changed = out
    for place, start, stop in spans:
        history, life, last = machines[place]
        for row in range(start, stop):
            if judged[row]:
                one = slice(row, row + 1)
                flags = trusted[one], alarm[one], warmup[one], approved[one]
                stages.follow(features[one], flags, columns, step, history, found[one])
                if last[_TRAINED] >= 0:
                    found[row, stages.STAGE], found[row, stages.CHANNEL] = last[_TRAINED], np.nan
                changed[row] = found[row, stages.STAGE] != last[_STAGE]
                last[_STAGE], last[_HEALTH] = found[row, stages.STAGE], found[row, stages.HEALTH]
                left[row] = remaining_life.extrapolate(last[_STAGE], last[_HEALTH], step, life)
            found[row, stages.STAGE], found[row, stages.HEALTH] = last[_STAGE], last[_HEALTH]


class Wear(StackedAnalysis):
    """It reads the compensated features, so a known change of load is never wear."""

    NAME = "wear"
    MEASURES = (STAGE, WEAR, *LIFE)
    NOTES = ("stage_basis",)
    EVENTS = (STAGE_CHANGED,)
    GAUGES = (
        Gauge("stage", "Wear: 0 regular, 1 degraded, 2 critical", STAGE),
        Gauge("wear_ratio", "Vibration as a multiple of the machine's own early level", WEAR),
        *(
            Gauge(
                "remaining_life_seconds",
                "The ends of the interval of running time left, where it is known",
                measure,
                scale=3600,
                labels={"bound": bound},
            )
            for measure, bound in zip(LIFE, ("least", "most"), strict=True)
        ),
    )

    @classmethod
    def applies(cls, profile: Profile) -> bool:
        return profile.machine.lead_sensor.is_waveform

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        machine, layout = profile.machine, profile.layout
        self._period = machine.lead_sensor.period
        # The warm-up is the user's word on how slowly this machine changes.
        steps = machine.warmup_windows / _STEPS_IN_WARMUP, _LONGEST_STEP / self._period
        self._step = max(1, int(min(steps)))
        columns, shaken = _columns(machine, layout), vibration_channels(machine)
        # A tacho or a current beside the vibration would count as an axis that stays quiet.
        self._kept = np.array([layout.channels[at] in shaken or not shaken for at in columns[:, 0]])
        self._columns = columns[self._kept]
        self._history = stages.start(len(self._columns), self._columns.shape[1] - 4)
        self._life = remaining_life.start()
        self._last = np.array([0.0, 1.0, 0.0 if profile.stage_model else -1.0])
        history = tuple(self._history[name] for name in ("tracks", "recent", "counts", "tally"))
        self.arrays = listed((history, self._life, self._last))
        self._proposed = self._agreeing = 0
        self.basis = OWN_HISTORY

    def receive(self, item: Event | Segment | Spectra) -> list[Event]:
        """A trained model's stage stands once enough segments in a row agree on it."""
        if not (isinstance(item, Segment) and self.profile.stage_model):
            return []
        found, self.basis = stage_model.stage(self.profile.stage_model, item)
        self._agreeing, self._proposed = self._agreeing * (found == self._proposed) + 1, found
        is_worse = found > self._last[_TRAINED]
        if self._agreeing >= (_WORSE_SEGMENTS if is_worse else _BETTER_SEGMENTS):
            self._last[_TRAINED] = found
        return []

    def notes(self) -> dict[str, str]:
        return {"stage_basis": self.basis}

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        rows, alarm, stack = assessed.rows, assessed.verdicts.alarm, each.stack
        approved = (assessed.label >= 0) & ~alarm  # A named fault always alarms.
        flags = assessed.context != UNSURE, rows.trusted, alarm, assessed.warmup, approved
        found = np.full((len(rows), stages.PART_LEVEL + 1), np.nan)
        left, changed = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
        plan, out = (self._columns, self._step), (found, left, changed)
        _follow_each(each.arrays, stack.spans, (assessed.compensated, *flags), plan, out)
        hours = left[:, None] * (remaining_life.INTERVAL * (self._period / 3600))
        measures: Arrays = {STAGE.name: found[:, stages.STAGE].astype(np.int8)}
        measures |= {WEAR.name: found[:, stages.HEALTH]}
        findings = Findings(measures | {LIFE[0].name: hours[:, 0], LIFE[1].name: hours[:, 1]})
        for row in changed.nonzero()[0].tolist():
            with stack.isolating(at := stack.owner(row)):
                event = each.parts[at]._event(int(rows.time[row]), found[row], hours[row])
                findings.events.append((row, event))
        return findings

    def _event(self, time: int, found: Floats, hours: Floats) -> Event:
        stage = STAGE.choices[int(found[stages.STAGE])]
        message, grown = f"Wear is {stage}, by {self.basis}", self._what_grew(found)
        if grown:
            message += (
                f": {grown['channel']} RMS is {grown['rms']:.1f} times its lowest settled level"
            )
        if grown and grown["band_hz"] and grown["band"] > _NOTABLE * grown["rms"]:
            message += ", and {:.1f} times at {:,.0f}-{:,.0f} Hz".format(
                grown["band"], *grown["band_hz"]
            )
        if grown and grown["kurtosis"] > _NOTABLE:
            message += f". Its kurtosis is up {grown['kurtosis']:.1f} times"
        left = [float(f"{each:.2g}") for each in hours] if np.isfinite(hours[0]) else None
        details = {"stage": stage, "basis": self.basis, "life_hours": left, "grown": grown}
        if left:
            message += ". It may run for another {} to {}".format(*map(span_in_words, hours * 3600))
        return Event(self.profile.name, time, STAGE_CHANGED, message, details=details)

    def _what_grew(self, found: Floats) -> State | None:
        """On the channel that has risen most, as ratios. A trained model does not say."""
        if np.isnan(found[stages.CHANNEL]):
            return None
        own, layout = self._columns[int(found[stages.CHANNEL])], self.profile.layout
        ratios = np.nan_to_num(found[[stages.LEVEL, stages.KURTOSIS, stages.PART_LEVEL]], nan=1)
        grown: State = dict(zip(("rms", "kurtosis", "band"), ratios.round(2).tolist(), strict=True))
        grown |= {"channel": layout.columns[own[1]].series, "band_hz": None}
        if np.isfinite(part := found[stages.PART]):
            features = layout.feature_sets[self.profile.machine.lead_name]
            lines = features.edges[own[3 + int(part) : 5 + int(part)] - own[3]] - 1
            rate = self.profile.machine.lead_sensor.rate
            grown["band_hz"] = (lines * rate / features.length).round(1).tolist()
        return grown

    def snapshot(self) -> State:
        return {
            "history": _copy(self._history),
            "life": self._life.copy(),
            "last": [int(self._last[_STAGE]), float(self._last[_HEALTH]), self.basis],
            "trained": [max(0, int(self._last[_TRAINED])), self._proposed, self._agreeing],
        }

    def restore(self, state: State) -> None:
        self._life[:] = state["life"]
        history = state["history"] and _copy(state["history"])
        if history and len(history["counts"]) == len(self._kept):  # Format 1 had every channel.
            for name, axis in (("tracks", 1), ("recent", 0), ("counts", 0)):
                history[name] = history[name].compress(self._kept, axis)
        if history and len(history["counts"]) == len(self._columns):
            for name, own in self._history.items():
                own[:] = history[name]
        self._last[_STAGE], self._last[_HEALTH], basis = state["last"]
        self.basis = basis if self.profile.stage_model else OWN_HISTORY
        trained, self._proposed, self._agreeing = state["trained"]
        self._last[_TRAINED] = trained if self.profile.stage_model else -1


def _columns(machine: Machine, layout: Layout) -> Ints:
    """As `stages.follow` takes them, for the lead sensor."""
    features = layout.feature_sets[machine.lead_name]
    firsts = np.arange(0, layout.widths[machine.lead_name], len(features.names))
    bands = len(features.edges) - 1
    parts = min(stages.PARTS, bands)
    edges = features.names.index("band_1") + np.arange(parts + 1) * bands // parts if bands else [0]
    own = [features.names.index("variance"), features.names.index("kurtosis"), *edges]
    return np.column_stack([layout.channel_of[firsts], firsts[:, None] + own])


def _copy(history: Arrays) -> Arrays:
    return {name: each.copy() for name, each in history.items()}
