"""One group of features, at its sensor's pace: has it left its baseline, and does that matter?"""

from typing import Any, NamedTuple

import numpy as np

from brinell.core.errors import InputError
from brinell.core.records import Bools, Floats, Ints, Rows, State, Verdicts
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.detection import harm
from brinell.models.detection.harm import Harm, Harms
from brinell.models.detection.run_down import RunDown, hold_back
from brinell.models.detection.self_fitting import SelfFittingDetector
from brinell.models.detectors.aad_adp.clouds import MAX_TAUGHT
from brinell.models.detectors.protocol import Normal
from brinell.models.expected.expected_values import ExpectedValues
from brinell.models.expected.tolerances import tolerances_of
from brinell.models.groups import FeatureGroup
from brinell.models.numerics.side_by_side import Listed, Stack, stack_of_one
from brinell.models.profile import Profile
from brinell.models.recognition.examples import NamedExample


class GroupVerdicts(NamedTuple):
    condition: Ints
    alarm: Bools
    score: Floats
    harmed: Bools
    harm: Floats
    leading: Ints
    expected: Floats
    """These four are `Harms`, for each of the group's series."""

    @classmethod
    def join(cls, parts: list["GroupVerdicts"]) -> "GroupVerdicts":
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]

    def take(self, index: Ints | list[int] | slice) -> "GroupVerdicts":
        taken: list[Any] = [each[index] for each in self]
        return GroupVerdicts(*taken)

    def put(self, span: slice | Ints, other: "GroupVerdicts") -> None:
        for own, given in zip(self, other, strict=True):
            own[span] = given


class GroupDetector:
    """`expected` is given if its rows are compensated. `delay` is `run_down`, in windows."""

    def __init__(
        self,
        profile: Profile,
        group: FeatureGroup,
        expected: ExpectedValues | None = None,
        delay: int = 0,
    ) -> None:
        self.group, self._expected = group, expected
        self.detector = SelfFittingDetector(group.spec, group.needed)
        self.tolerances = tolerances_of(profile, group.select)
        self._judges_health = any(group is each for each in profile.groups[1])
        self.harm, self.run_down = Harm(self.tolerances, group.spec.period), RunDown(delay)
        self.series = self.harm.series
        # Where nothing says what matters, every departure from a plain baseline does.
        self._needs_harm = bool(expected) or self.tolerances.are_known
        self.last_row = self.unjudged(1, 0), -1
        """The verdicts that hold its latest, and which row of them that is."""
        self._channels = [profile.layout.columns[at].channel for at in group.select.columns]
        self.learning = list(dict.fromkeys(self._channels))
        """The channels that have no baseline yet."""

    @property
    def last(self) -> GroupVerdicts:
        verdicts, row = self.last_row
        if len(verdicts.alarm) > 1:  # A copy, which does not keep a whole batch in memory.
            self.last_row = (verdicts := verdicts.take(np.array([row]))), -1
        return verdicts

    def unjudged(self, count: int, condition: int) -> GroupVerdicts:
        conditions, harms = np.full(count, condition, np.int32), Harms.none(count, len(self.series))
        return GroupVerdicts(conditions, np.zeros(count, bool), np.full(count, np.nan), *harms)

    def observe(
        self,
        rows: Rows,
        usable: Bools,
        history: Floats | None,
        groups: "list[GroupDetector]",
        stack: Stack,
    ) -> GroupVerdicts:
        """Rows of the warm-up, of this group of each machine in a stack.

        Each row is kept with its history until it can be compensated.
        """
        seen = self.group.select(rows)
        usable = usable & rows.fresh[:, self.group.sensor] & ~np.isnan(seen).all(axis=1)
        if self._expected and history is not None:
            seen = np.hstack([seen, history])
        for group, own in zip(groups, stack.split(seen, usable), strict=True):
            group.detector.sample.add(own)
        return self.unjudged(len(rows), 0)

    def finish_warmup(self) -> None:
        if expected := self._expected:
            select, width = self.group.select, len(self.group.select.columns)
            self.detector.sample.convert(
                lambda rows: expected.compensate(select, rows[:, :width], rows[:, width:])
            )
        self._fit()

    def _fit(self) -> None:
        sample, was_ready = self.detector.sample, self.detector.ready
        learned = None if was_ready or not sample.seen else (sample.rows(), sample.run, sample.seen)
        self.detector.finish()
        self._take_normals()
        if learned and self.detector.ready and self._judges_health:
            self.harm.set_durations(*learned)

    def _take_normals(self) -> None:
        if not (self.detector.ready and self._judges_health):
            return
        select = self.group.select
        residuals = self._expected.deviations(select) if self._expected else np.zeros(1)
        self.harm.set_normals(*self.detector.normals, residuals)
        judged = {self._channels[at] for at in np.nonzero(self.harm.limits.gains)[1]}
        self.learning = [name for name in dict.fromkeys(self._channels) if name not in judged]

    def judge(self, rows: Rows, judged: Bools) -> GroupVerdicts:
        """Windows that are not `judged` have no alarm, and keep the last condition."""
        if np.count_nonzero(judged) == len(rows):
            return self._judge_running(self.group.select(rows), rows.fresh[:, self.group.sensor])
        seen, fresh, parts = self.group.select(rows), rows.fresh[:, self.group.sensor], []
        starts = np.flatnonzero(np.diff(judged, prepend=~judged[0])).tolist()
        for span in map(slice, starts, [*starts[1:], len(rows)]):
            if judged[span.start]:
                parts.append(self._judge_running(seen[span], fresh[span]))
                continue
            if self.run_down.stop():
                self.calm()
            if self._judges_health:
                self.harm.stop()
            parts.append(self.unjudged(span.stop - span.start, self.last.condition[0]))
            self.last_row = parts[-1], -1
        return GroupVerdicts.join(parts)

    def _judge_running(self, seen: Floats, fresh: Bools) -> GroupVerdicts:
        stack = stack_of_one(len(seen))
        if self.group.sensor == 0:
            verdicts = self._judge_fresh(seen)
        else:
            new = self._judge_fresh(seen[fresh]) if fresh.any() else self.unjudged(0, 0)
            verdicts = held(new, fresh, [self], stack)
        self.last_row = verdicts, -1
        return self.delayed(verdicts, self.run_down.arrays, stack.spans)

    def delayed(self, verdicts: GroupVerdicts, run_downs: Listed, spans: Ints) -> GroupVerdicts:
        if not self.run_down.delay:
            return verdicts
        hold_back(run_downs, spans, self.run_down.delay, alarm := verdicts.alarm.copy())
        return verdicts._replace(alarm=alarm)

    def _judge_fresh(self, seen: Floats) -> GroupVerdicts:
        if (count := self.detector.rows_before_fit(seen)) < len(seen):
            parts = [self._judge_fresh(seen[:count])] if count else []
            self._fit()
            return GroupVerdicts.join([*parts, self._judge_fresh(seen[count:])])
        departure = self.detector.judge(seen)
        harms = self.harm.arrays if self.detector.ready else None
        return self.weighed(departure, seen, harms, stack_of_one(len(seen)).spans)

    def weighed(
        self, departure: Verdicts, seen: Floats, harms: Listed, spans: Ints
    ) -> GroupVerdicts:
        """Whether a departure matters. With no `harms`, only its condition counts."""
        if harms is None:
            return self.unjudged(len(seen), 0)._replace(condition=departure.condition)
        alarm, score = departure.alarm, departure.score
        found = Harms.none(len(seen), len(self.series))
        harm.judge(harms, spans, seen, found)
        if self._needs_harm:
            alarm = alarm & found.harmed.any(axis=1)
            score = np.minimum(score, found.scores.max(axis=1))
        return GroupVerdicts(departure.condition, alarm, score, *found)

    def calm(self) -> None:
        self.detector.calm()
        self.harm.calm()
        self.run_down.calm()
        self.last_row = self.last._replace(alarm=np.zeros(1, bool)), -1

    def may_fit(self, rows: Rows) -> bool:
        if not self.detector.lacks_fewer_than(len(rows)):
            return False
        fresh = int(rows.fresh[:, self.group.sensor].sum())
        return bool(fresh and self.detector.lacks_fewer_than(fresh))

    def teach(self, normals: list[NamedExample], faults: list[NamedExample]) -> None:
        """Each condition of an example becomes normal. Compensated, they are all one."""
        taught: list[Normal] = []
        for example in normals:
            seen, fresh = self._select(example.rows), example.rows.fresh[:, self.group.sensor]
            conditions = example.conditions
            conditions = conditions[:1].repeat(len(seen)) if self._expected else conditions
            for condition in np.unique(conditions):
                alike = conditions == condition
                rows = seen[alike & (fresh | (np.cumsum(alike) == 1))]
                rows = rows[~np.isnan(rows).all(axis=1)]
                if alike.sum() >= MIN_WARMUP and len(rows):
                    taught.append((int(condition), rows))
        if len(taught) > MAX_TAUGHT:
            raise InputError(f"a machine can be taught {MAX_TAUGHT} normal conditions at most")
        examples = [self._select(example.rows) for example in faults]
        self.detector.teach(taught, [each for each in examples if not np.isnan(each).all()])
        self._take_normals()

    def _select(self, rows: Rows) -> Floats:
        select = self.group.select
        return self._expected.compensate_example(select, rows) if self._expected else select(rows)

    def snapshot(self) -> State:
        return {
            "detector": self.detector.snapshot(),
            "harm": self.harm.snapshot(),
            "run_down": self.run_down.snapshot(),
            "last": self.last._asdict(),
        }

    def restore(self, state: State) -> None:
        """Restore the expected values first. A part that an earlier format lacked starts anew."""
        self.detector = SelfFittingDetector(self.group.spec, self.group.needed)
        self.learning = list(dict.fromkeys(self._channels))
        if state["detector"]:
            self.detector.restore(state["detector"])
        self._take_normals()
        if state["harm"]:
            self.harm.restore(state["harm"])
        self.run_down.restore(state["run_down"])
        self.last_row = self.unjudged(1, 0)._replace(**state["last"]), -1


def held(
    new: GroupVerdicts, fresh: Bools, groups: list[GroupDetector], stack: Stack
) -> GroupVerdicts:
    """Between a slow sensor's `new` verdicts, each machine's last one stands."""
    known, readings = GroupVerdicts.join([*(group.last for group in groups), new]), fresh.cumsum()
    has_new = readings > (readings - fresh)[stack.starts].repeat(stack.counts)
    owners = np.arange(len(groups)).repeat(stack.counts)
    return known.take(np.where(has_new, len(groups) + readings - 1, owners))
