"""One verdict for each window, from the detectors, drift, limits, named faults and the LSTM."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from brinell.core.outcomes import UNSURE, Assessed
from brinell.core.records import Activity, Bools, Floats, Forecast, Ints, Rows, State, Verdicts
from brinell.models.detection.blind_spots import BlindSpotFinder
from brinell.models.detection.fixed_limits import FixedLimits
from brinell.models.detection.group_detector import GroupDetector
from brinell.models.detection.sources import (
    FIXED_LIMITS,
    KNOWN_FAULT,
    RHYTHM,
    AlarmSources,
    Detected,
    detect,
    join_detected,
)
from brinell.models.expected.expected_values import ExpectedParts, ExpectedValues
from brinell.models.expected.history import ContextHistory, steady
from brinell.models.forecast.rhythm import RhythmAlarm
from brinell.models.numerics.side_by_side import Each, Stack, stack_of_one
from brinell.models.profile import Profile
from brinell.models.recognition.examples import TrainingSet
from brinell.models.recognition.labeller import Labeller


class Parts(NamedTuple):
    """Of each machine in a stack."""

    stack: Stack
    alarms: "Sequence[MachineAlarms]"
    rhythms: Each[RhythmAlarm] | None = None
    limits: Each[FixedLimits] | None = None
    histories: Each[ContextHistory] | None = None


class MachineAlarms:
    def __init__(self, profile: Profile, endless: bool = False) -> None:
        """An `endless` warm-up lasts until `finish_warmup` is called."""
        machine = profile.machine
        operating, health = profile.groups
        changes = machine.running or machine.contexts
        delay = math.ceil(machine.run_down / machine.lead_sensor.period) if changes else 0
        self.expected = ExpectedValues(profile) if machine.contexts and health else None
        self.health = [GroupDetector(profile, group, self.expected, delay) for group in health]
        shared = bool(health) and operating is health[0]
        self.operating = self.health[0] if shared else GroupDetector(profile, operating)
        self.limits = FixedLimits(machine, profile.layout)
        self.labeller = Labeller(profile)
        self.blind_spots = BlindSpotFinder(profile)
        self.detectors = self.health if shared else [*self.health, self.operating]
        # The LSTM knows nothing of contexts, so to it a new speed would look like trouble.
        self.rhythm = RhythmAlarm(machine.lstm.alarm and not machine.contexts)
        self._series, self._lead_channels = (
            len(profile.judged_series),
            len(machine.lead_sensor.signals),
        )
        self._warmup = math.inf if endless else machine.warmup_windows
        self.counted, self._warming, self.normal_conditions = 0, True, 1
        self._standing = False
        if profile.pretrained.detection:
            self.restore(profile.pretrained.detection)

    def assess(self, rows: Rows, forecast: Forecast | None) -> tuple[Assessed, AlarmSources]:
        parts = Parts(stack_of_one(len(rows)), [self])
        return self.combine(rows, forecast, *self._detect(rows), parts)

    def combine(
        self,
        rows: Rows,
        forecast: Forecast | None,
        progress: Floats,
        detected: Detected,
        parts: Parts,
    ) -> tuple[Assessed, AlarmSources]:
        """For a stack of machines, of which this is any one."""
        count, (groups, contexts, expectation) = len(rows), detected
        own = groups[self.detectors.index(self.operating)]
        operating, placed = Verdicts(own.condition.copy(), own.alarm, own.score), contexts != UNSURE
        labels, known, taught = self._name(rows, operating, placed, progress == 1, parts)
        # The LSTM learned from the warm-up alone, so a normal that was taught surprises it.
        broken = self.rhythm.alarm(forecast, count, parts.rhythms) & placed & ~taught

        alarms: dict[str, Bools] = {}
        components: dict[str, Bools] = {}
        worst, troubled = np.full(count, np.nan), np.zeros((count, self._series), bool)
        expected = expectation.bands if expectation else np.full((count, self._series, 2), np.nan)
        for detector, found in zip(self.health, groups, strict=False):
            alarm, worst = found.alarm, np.fmax(worst, found.score)
            if np.count_nonzero(alarm):
                troubled[:, detector.series] |= found.harmed & alarm[:, None]
            if expectation:
                alarm = alarm | expectation.alarms[:, detector.series].any(axis=1)
            else:
                expected[:, detector.series] = found.expected
            alarms[detector.group.name] = alarm
            if name := detector.group.component:
                components[name] = alarm | components.get(name, False)
        if expectation:
            troubled |= expectation.alarms
            worst = np.fmax(worst, np.fmax.reduce(expectation.scores, axis=1))
        alarms |= {
            FIXED_LIMITS: self.limits.alarm(rows, parts.limits),
            KNOWN_FAULT: known,
            RHYTHM: broken,
        }

        verdict = Verdicts(operating.condition, reduce(np.logical_or, alarms.values()), worst)
        compensated = (expectation.compensated if expectation else rows).features
        assessed = Assessed(
            rows, forecast, verdict, progress, contexts, components, labels, expected, compensated
        )
        assessed.unmerged = own.condition
        return assessed, AlarmSources(alarms, groups, expectation, troubled)

    def _name(
        self, rows: Rows, verdicts: Verdicts, placed: Bools, warmed: Bools, parts: Parts
    ) -> tuple[Ints, Bools, Bools]:
        """Each window's label, whether a known fault alarms, and whether it is taught as normal."""
        labels, (known, taught) = np.full(len(rows), -1, np.int32), np.zeros((2, len(rows)), bool)
        for at, each in enumerate(parts.alarms):
            if (labeller := each.labeller).knows_names:
                with parts.stack.isolating(at):
                    span = parts.stack.span(at)
                    flags = placed[span], warmed[span], each.normal_conditions
                    labels[span], known[span] = labeller.name(
                        rows[span], verdicts.take(span), *flags
                    )
                    taught[span] = labels[span] >= labeller.faults
        return labels, known, taught

    def note_blind_spots(self, assessed: Assessed) -> None:
        learning = [] if self._warming else [name for g in self.health for name in g.learning]
        learning += self.expected.uncertain if self.expected else []
        assessed.blind_spots = self.blind_spots.find(assessed.rows, assessed.context, learning)

    @property
    def is_fitted(self) -> bool:
        """Whether no later window can call for a fit."""
        fitted = all(each.detector.is_fitted for each in self.detectors)
        expects_all = not self.expected or self.expected.whole_model
        return bool(fitted and expects_all and not self._warming)

    @property
    def warmup_left(self) -> float:
        """The windows that it may yet take with no fit. 0 after the warm-up."""
        return self._warmup - self.counted if self._warming else 0

    def is_calm(self, off: bool) -> bool:
        """Whether more plain windows with no alarm would give no blind spot, and need no hold."""
        learning = not self._warming and any(each.learning for each in self.health)
        if learning or self.blind_spots.has_short_runs:
            return False
        return off or not (self._standing or self.blind_spots.is_counting)

    def hold_while_settling(self, assessed: Assessed) -> None:
        """An alarm that stood when the machine stopped stands again until it is judged."""
        alarm, judged = assessed.verdicts.alarm, assessed.context != UNSURE
        if np.count_nonzero(judged) == len(judged):
            self._standing = bool(alarm[-1])
            return
        standing = np.append(self._standing, alarm[judged])[np.cumsum(judged)]
        alarm |= standing & (assessed.rows.activity != Activity.OFF.value)
        self._standing = bool(standing[-1])

    def _detect(self, rows: Rows) -> tuple[Floats, Detected]:
        """Also each window's progress through the warm-up."""
        if not self._warming:
            return np.ones(len(rows)), self._judge(rows)
        _, counts = self._teaching(rows)
        warming = int(np.count_nonzero(self.counted + counts.cumsum() - counts < self._warmup))
        progress, parts = np.ones(len(rows)), []
        if warming:
            progress[:warming], detected = self.warm_up(
                rows[:warming], Parts(stack_of_one(warming), [self])
            )
            parts.append(detected)
        if warming < len(rows):
            self.finish_warmup()
            parts.append(self._judge(rows[warming:]))
        return progress, join_detected(*parts) if parts[1:] else parts[0]

    def warm_up(self, rows: Rows, parts: Parts) -> tuple[Floats, Detected]:
        """For a stack of machines, all of whose windows belong to the warm-up."""
        (usable, counts), stack = self._teaching(rows), parts.stack
        before = counts.cumsum() - counts
        counted = np.array([each.counted for each in parts.alarms])
        progress = ((counted - before[stack.starts]).repeat(stack.counts) + before) / self._warmup
        counted += np.add.reduceat(counts, stack.starts, dtype=np.int64)
        for each, total in zip(parts.alarms, counted.tolist(), strict=True):
            each.counted = total
        return progress, self._observe(rows, usable, parts)

    def _teaching(self, rows: Rows) -> tuple[Bools, Bools]:
        """The windows that run with every context read, and those of them with a lead channel."""
        usable = rows.running
        if self.expected:
            usable &= ~np.isnan(self.expected.history.values(rows)).any(axis=1)
        return usable, usable & rows.trusted[:, : self._lead_channels].any(axis=1)

    def _observe(self, rows: Rows, usable: Bools, parts: Parts) -> Detected:
        history = expectation = None
        if self.expected:
            history = self.expected.history.follow(rows, parts.histories)
            values = [each.expected for each in parts.alarms if each.expected]
            expectation = self.expected.observe(
                rows, history, usable, ExpectedParts(parts.stack, values)
            )
        groups = [
            detector.observe(
                rows, usable, history, [a.detectors[n] for a in parts.alarms], parts.stack
            )
            for n, detector in enumerate(self.detectors)
        ]
        return Detected(groups, np.where(usable, 0, UNSURE).astype(np.int32), expectation)

    def _judge(self, rows: Rows) -> Detected:
        found = None
        if self.expected:
            found = self.expected.follow(rows, self.expected.history.follow(rows), rows.running)
        return detect([each.judge for each in self.detectors], rows, found)

    def may_fit(self, rows: Rows) -> bool:
        """Whether assessing these windows could take as long as fitting a detector."""
        if self._warming:
            return self.counted + len(rows) > self._warmup
        late = self.expected is not None and self.expected.may_fit(len(rows))
        return late or any(detector.may_fit(rows) for detector in self.detectors)

    def calm(self) -> None:
        """Withdraw the alarm in progress. If its cause is still abnormal, it is soon back."""
        for detector in self.detectors:
            detector.calm()
        self._standing = False
        if self.expected:
            self.expected.calm()

    def teach(self, training_set: TrainingSet) -> State:
        for detector in self.detectors:
            detector.teach(training_set.normals, training_set.faults)
        self._accept_normals()
        return self.labeller.teach(training_set)

    def _accept_normals(self) -> None:
        if self.expected:
            normals = [(each.group.select, each.harm.limits.centres) for each in self.health]
            self.expected.accept(normals)

    def finish_warmup(self) -> None:
        self._warming = False
        if self.expected:
            self.expected.finish_warmup(self.counted)
        for detector in self.detectors:
            detector.finish_warmup()
        self._accept_normals()
        if self.operating.detector.ready:
            self.normal_conditions = self.operating.detector.detector.normal_conditions

    def snapshot(self) -> State:
        return {
            "groups": [detector.snapshot() for detector in self.detectors],
            "expected": self.expected and self.expected.snapshot(),
            "limits": self.limits.snapshot(),
            "labeller": self.labeller.snapshot(),
            "rhythm": self.rhythm.snapshot(),
            "blind_spots": self.blind_spots.snapshot(),
            "counted": self.counted,
            "warming": self._warming,
            "standing": self._standing,
            "normal_conditions": self.normal_conditions,
        }

    def restore(self, state: State) -> None:
        if self.expected:
            self.expected.restore(state["expected"])
        for detector, saved in zip(self.detectors, state["groups"], strict=True):
            detector.restore(saved)
        self.limits.restore(state["limits"])
        self.labeller.restore(state["labeller"])
        self.rhythm.restore(state["rhythm"])
        self.blind_spots.restore(state["blind_spots"])
        self.counted, self._warming = state["counted"], state["warming"]
        self.normal_conditions, self._standing = state["normal_conditions"], state["standing"]
        if self.expected and state.get("drawn"):
            self._learn_drawn(self.expected, state["drawn"])

    def _learn_drawn(self, expected: ExpectedValues, drawn: State) -> None:
        """Rows that a migration drew from an older kind of baseline stand in for the warm-up."""
        history = steady(drawn["contexts"])
        seen = [
            (each.group.select, rows)
            for each, rows in zip(self.health, drawn["groups"], strict=True)
        ]
        expected.observe_drawn(
            [(select, rows[~drawn["taught"]]) for select, rows in seen], history[~drawn["taught"]]
        )
        for detector, rows in zip(self.health, drawn["groups"], strict=True):
            detector.detector.sample.add(np.hstack([rows, history])[~np.isnan(rows).all(axis=1)])
        if not self._warming:
            self.finish_warmup()
