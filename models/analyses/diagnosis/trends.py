"""Trending each fault's own lines, as multiples of their height in normal running at that speed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from brinell.core.outcomes import Assessed, Event
from brinell.core.records import Floats, Rows, Segment, Spectra, State
from brinell.models.analyses.diagnosis import fault_lines, gateway, speed
from brinell.models.analyses.diagnosis.records import Recorder, vibration_channels
from brinell.models.analyses.diagnosis.survey import LEAST_SAMPLES, LEAST_TURNS, Survey
from brinell.models.analyses.diagnosis.tones import GROWN
from brinell.models.analyses.diagnosis.verdict import SAME_SPEED
from brinell.models.analyses.protocol import Findings, Gauge, Measure, StackedAnalysis
from brinell.models.numerics.side_by_side import Each
from brinell.models.profile import Profile

LINES = {
    kind: Measure(f"line_{kind}", title=f"{words.capitalize()}, times normal", lasting=True)
    for kind, words in fault_lines.KINDS.items()
}
"""Each is the most grown of its kind, over the machine's parts and channels."""

_RECORDS_IN_WARMUP, _SECONDS_APART = 10, (10, 600)
_LEARNED = 4
"""Records that make the normal of a speed that the warm-up did not show."""
_MOST_SPEEDS = 24


@dataclass
class _Normal:
    rpm: float
    records: int
    heights: fault_lines.Heights

    def learn(self, heights: fault_lines.Heights) -> None:
        self.records += 1
        for name, now in heights.items():
            before = self.heights.get(name, now)
            self.heights[name] = np.where(
                now > 1e-25, before + (now - before) / self.records, before
            )


class LineTrends(StackedAnalysis):
    NAME = "line_trends"
    MEASURES = tuple(LINES.values())
    GAUGES = tuple(
        Gauge("fault_line_ratio", "A fault's lines, in times normal", each, labels={"kind": kind})
        for kind, each in LINES.items()
    )

    @classmethod
    def applies(cls, profile: Profile) -> bool:
        return profile.machine.rpm is not None and bool(vibration_channels(profile.machine))

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        machine, period = profile.machine, profile.machine.lead_sensor.period
        apart = np.clip(machine.warmup_windows * period / _RECORDS_IN_WARMUP, *_SECONDS_APART)
        self._apart = int(apart / period)
        self._due = int(
            profile.turn * min(self._apart, machine.warmup_windows / _RECORDS_IN_WARMUP)
        )
        self._recorder, self._train = Recorder(machine), machine.drivetrain
        self._normals: list[_Normal] = []
        self._ratios = np.full(len(LINES), np.nan)
        self._rpm, self._running, self._alarm, self._warming = np.nan, False, False, True

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        rows, stack = assessed.rows, each.stack
        facts = self.speeds(rows, each), rows.running, assessed.verdicts.alarm, assessed.warmup < 1
        ratios = np.array([part._ratios for part in each.parts]).repeat(stack.counts, axis=0)
        lasts = zip(*(column[stack.stops - 1].tolist() for column in facts), strict=True)
        counts = stack.counts.tolist()
        for at, (part, count, last) in enumerate(zip(each.parts, counts, lasts, strict=True)):
            if part._due < count and (own := stack.rows_of(rows, at)).raw:
                with stack.isolating(at):
                    span = stack.span(at)
                    part._record(own, [column[span] for column in facts], ratios[span])
            else:
                part._due = max(0, part._due - count)
            part._rpm, part._running, part._alarm, part._warming = last
        return Findings(dict(zip((line.name for line in self.MEASURES), ratios.T, strict=True)))

    def _record(self, rows: Rows, facts: list[Any], ratios: Floats) -> None:
        row = 0
        while (row := row + self._due) < len(rows):
            self._due = 0
            self._rpm, self._running, self._alarm, self._warming = (f[row].item() for f in facts)
            if record := self._recorder.add_row(rows, row, self._rpm):
                self._recorder.clear()
                self._due = self._apart
                if record.samples.shape[1] >= LEAST_SAMPLES:
                    self._take(self._recorder.survey(record, widths=(1,)))
                    ratios[row:] = self._ratios
            row += 1
        self._due = row - len(rows)

    def receive(self, item: Event | Segment | Spectra) -> list[Event]:
        if isinstance(item, Spectra) and self._running:
            taken = gateway.received(item, self.profile.machine, self._rpm)
            if taken and taken.has_widest:
                self._take(taken)
        return []

    def _take(self, taken: Survey) -> None:
        if taken.shaft >= LEAST_TURNS:
            taken = speed.refine(taken, self._train)
        heights = fault_lines.measure(taken, self._train)
        near = [each for each in self._normals if abs(taken.rpm / each.rpm - 1) < SAME_SPEED / 2]
        normal = min(near, key=lambda each: abs(taken.rpm - each.rpm), default=None)
        if not (normal or self._alarm or len(self._normals) >= _MOST_SPEEDS):
            self._normals.append(normal := _Normal(taken.rpm, 0, {}))
        if normal and not self._alarm:
            if self._warming or normal.records < _LEARNED:
                normal.learn(heights)
            normal.heights = heights | normal.heights  # For a part that was described later.
        self._ratios = np.full(len(LINES), np.nan)
        for name, grown in fault_lines.growth(heights, normal.heights if normal else {}).items():
            at = list(LINES).index(name.split()[0])
            self._ratios[at] = np.fmax.reduce([self._ratios[at], *grown])

    def remarks(self, assessed: Assessed, row: int) -> list[str]:
        grown = [(assessed.measures[each.name][row], kind) for kind, each in LINES.items()]
        return [
            f"the {fault_lines.KINDS[kind]} is {ratio:.1f} times its normal height"
            for ratio, kind in sorted((each for each in grown if each[0] >= GROWN), reverse=True)[
                :2
            ]
        ]

    def snapshot(self) -> State:
        return {
            "recorder": self._recorder.snapshot(),
            "normals": [
                [each.rpm, each.records, fault_lines.to_state(each.heights, self._train)]
                for each in self._normals
            ],
            "ratios": self._ratios.copy(),
            "last": [self._due, self._rpm, self._running, self._alarm, self._warming],
        }

    def restore(self, state: State) -> None:
        self._recorder.restore(state["recorder"])
        self._normals = [
            _Normal(rpm, records, fault_lines.from_state(heights, self._train))
            for rpm, records, heights in state["normals"]
        ]
        self._ratios = state["ratios"].copy()
        self._due, self._rpm, self._running, self._alarm, self._warming = state["last"]
