"""The monitors of a cohort. Only a machine that has something to tell is looked at on its own."""

from collections import defaultdict
from functools import partial
from itertools import chain

import numpy as np

from brinell.core.outcomes import UNSURE, Assessed, AssessedTogether, Event, RowEvents
from brinell.core.records import Activity, Bools, Forecast, Ints, Rows
from brinell.models.advisory.notices import Routine
from brinell.models.advisory.recent_rows import RecentRows, remember
from brinell.models.analyses.protocol import Analysis
from brinell.models.cohort.expected import ExpectedTogether
from brinell.models.cohort.groups import GroupsTogether
from brinell.models.detection.alarms import Parts
from brinell.models.detection.fixed_limits import FixedLimits
from brinell.models.detection.sources import AlarmSources, detect
from brinell.models.forecast.rhythm import RhythmAlarm
from brinell.models.monitor import MachineMonitor, take_findings
from brinell.models.numerics.side_by_side import SideBySide, Stack

Told = dict[int, tuple[Assessed, list[Event]]]
"""By position in the stack: what `MachineMonitor.judge` would have given."""


class MonitorsTogether:
    """For machines that are all `warming` up, or all fitted. No window may call for a fit.

    The results are exactly those of each alone.
    """

    def __init__(self, warming: bool) -> None:
        self._warming = warming
        self._monitors: dict[int, MachineMonitor] = {}
        self._routines: dict[int, Routine] = {}
        self._groups = defaultdict[int, GroupsTogether](GroupsTogether)
        self._analyses = defaultdict[str, SideBySide[Analysis]](SideBySide)
        self._rhythms, self._limits = SideBySide[RhythmAlarm](), SideBySide[FixedLimits]()
        self._recent, self._expected = SideBySide[RecentRows](), ExpectedTogether()

    def put(self, place: int, monitor: MachineMonitor) -> None:
        """Again after anything else has been done to the monitor."""
        self._monitors[place], self._routines[place] = monitor, monitor.routine
        for number, detector in enumerate(monitor.detection.detectors):
            self._groups[number].put(place, detector)
        for analysis in monitor.analyses:
            self._analyses[analysis.NAME].put(place, analysis)
        if monitor.detection.expected:
            self._expected.put(place, monitor.detection.expected)
        self._rhythms.put(place, monitor.detection.rhythm)
        self._limits.put(place, monitor.detection.limits)
        self._recent.put(place, monitor.incidents.recent)

    def judge(
        self, rows: Rows, forecast: Forecast | None, stack: Stack
    ) -> tuple[AssessedTogether | None, Told]:
        """A machine in `stack.failures` is in neither result."""
        monitors = [self._monitors[place] for place in stack.places]
        assessed, sources = self._assess(monitors, rows, forecast, stack)
        found = defaultdict[int, RowEvents](list)
        for analysis in monitors[0].analyses:
            findings = analysis.measure_each(assessed, self._analyses[analysis.NAME].each(stack))
            for row, event in take_findings(analysis, findings, assessed, sources):
                at = stack.owner(row)
                found[at].append((row - stack.span(at).start, event))

        routines = np.array([*chain(*map(self._routines.__getitem__, stack.places))]).reshape(-1, 3)
        apart, told = _may_have_news(assessed, stack, routines), Told()
        apart[[*found, *stack.failures]] = True
        together = None
        if not apart.all():
            for at in np.flatnonzero(routines[:, -1] & ~apart).tolist():
                monitors[at].detection.blind_spots.rest(stack.counts.item(at))
            remember(self._recent.arrays, stack.spans[~apart], sources.as_judged(rows))
            together = _without_news(monitors, assessed, stack, ~apart)
        # Last, so that no shared call can raise once an event has been made.
        for at in apart.nonzero()[0].tolist():
            if at not in stack.failures:
                with stack.isolating(at):
                    own = stack.assessed_of(assessed, at), sources.take(stack.span(at))
                    told[at] = monitors[at].advise(*own, found[at])
                    self._routines[stack.places[at]] = monitors[at].routine
        return together, told

    def _assess(
        self, monitors: list[MachineMonitor], rows: Rows, forecast: Forecast | None, stack: Stack
    ) -> tuple[Assessed, AlarmSources]:
        alarms = [monitor.detection for monitor in monitors]
        histories = self._expected.histories.each(stack)
        parts = Parts(stack, alarms, self._rhythms.each(stack), self._limits.each(stack), histories)
        if self._warming:
            return alarms[0].combine(rows, None, *alarms[0].warm_up(rows, parts), parts)
        judges = [partial(each.judge, stack=stack) for each in self._groups.values()]
        detected = detect(judges, rows, self._expected.follow(rows, stack))
        return alarms[0].combine(rows, forecast, np.ones(len(rows)), detected, parts)


def _may_have_news(assessed: Assessed, stack: Stack, routines: Ints) -> Bools:
    (condition, recipe, off), rows = routines.repeat(stack.counts, axis=0).T, assessed.rows
    news = (assessed.verdicts.condition > condition) | (assessed.context > recipe)
    news |= np.where(off, rows.activity != Activity.OFF.value, assessed.context == UNSURE)
    return stack.any(news | assessed.verdicts.alarm | rows.faults.any(axis=1))


def _without_news(
    monitors: list[MachineMonitor], assessed: Assessed, stack: Stack, quiet: Bools
) -> AssessedTogether:
    if not quiet.all():
        monitors = [monitors[at] for at in quiet.nonzero()[0].tolist()]
        index = quiet.repeat(stack.counts).nonzero()[0]
        assessed = assessed.take(index, assessed.rows[index])
    names, statuses = [m.profile.name for m in monitors], [m.status for m in monitors]
    expected = zip(names, (monitor.detection.expected for monitor in monitors), strict=True)
    uncertain = {name: each.uncertain for name, each in expected if each and each.uncertain}
    together = AssessedTogether(names, stack.counts[quiet], assessed, statuses, uncertain)
    for monitor, last in zip(monitors, together.last_windows(), strict=True):
        monitor.last = last
    return together
