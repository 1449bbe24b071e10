"""One group of features, of every machine in a cohort."""

from itertools import compress

import numpy as np

from brinell.core.records import Bools, Floats, Ints, Rows, Verdicts
from brinell.models.detection.group_detector import GroupDetector, GroupVerdicts, held
from brinell.models.detection.harm import Harm
from brinell.models.detection.run_down import RunDown
from brinell.models.detection.self_fitting import SelfFittingDetector
from brinell.models.detectors.aad_adp.detector import judge_each
from brinell.models.numerics.side_by_side import SideBySide, Stack


class GroupsTogether:
    """A machine with another detector, or an unjudged or incomplete window, goes alone."""

    def __init__(self) -> None:
        self._groups: dict[int, GroupDetector] = {}
        self._stopped: set[int] = set()
        """Those whose last window was not judged, so that more such windows change nothing."""
        self._detectors = SideBySide[SelfFittingDetector]()
        self._harms, self._run_downs = SideBySide[Harm](), SideBySide[RunDown]()

    def put(self, place: int, group: GroupDetector) -> None:
        self._groups[place] = group
        self._stopped.discard(place)
        self._detectors.put(place, group.detector)
        self._harms.put(place, group.harm)
        self._run_downs.put(place, group.run_down)

    def judge(self, rows: Rows, judged: Bools, stack: Stack) -> GroupVerdicts:
        groups = [self._groups[place] for place in stack.places]
        first = groups[0]
        seen = first.group.select(rows)
        alone = stack.any(~judged | np.isnan(seen).any(axis=1))
        if unlisted := self._detectors.unlisted:
            alone |= [place in unlisted for place in stack.places]
        spans = stack.spans[~alone]
        if not len(spans):
            found = first.unjudged(len(rows), 0)
        elif first.group.sensor == 0:
            found = self._judge(first, seen, spans)
        else:
            fresh = rows.fresh[:, first.group.sensor]
            among_fresh = np.column_stack([spans[:, 0], np.append(0, fresh.cumsum())[spans[:, 1:]]])
            found = held(self._judge(first, seen[fresh], among_fresh), fresh, groups, stack)
        for group, stop, apart in zip(groups, stack.stops.tolist(), alone.tolist(), strict=True):
            if not apart:
                group.last_row = found, stop - 1
        found = first.delayed(found, self._run_downs.arrays, spans)
        if not alone.any() and not self._stopped:
            return found
        resting = ~stack.any(judged) & [place in self._stopped for place in stack.places]
        if resting.any():
            _put_resting(found, groups, resting, stack)
        for at in (alone & ~resting).nonzero()[0].tolist():
            with stack.isolating(at):
                span = stack.span(at)
                found.put(span, groups[at].judge(rows[span], judged[span]))
        self._stopped.difference_update(stack.places)
        self._stopped.update(stack.spans[~judged[stack.stops - 1], 0].tolist())
        return found

    def _judge(self, first: GroupDetector, seen: Floats, spans: Ints) -> GroupVerdicts:
        found = Verdicts.none(len(seen))
        judge_each(self._detectors.arrays, spans, seen, (found.condition, found.alarm, found.score))
        return first.weighed(found, seen, self._harms.arrays, spans)


def _put_resting(
    found: GroupVerdicts, groups: list[GroupDetector], resting: Bools, stack: Stack
) -> None:
    """They keep their last condition."""
    index = resting.repeat(stack.counts).nonzero()[0]
    conditions = [group.last.condition.item() for group in compress(groups, resting.tolist())]
    kept = np.repeat(conditions, stack.counts[resting])
    found.put(index, groups[0].unjudged(len(index), 0)._replace(condition=kept))
