"""The chain for many machines at once, which is how a line at a steady rate spends its time."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from brinell.core.outcomes import ModelFailure, Outcome
from brinell.core.records import Block, Features, Floats, Forecast, Raw, Rows, physical
from brinell.models.acquisition.running import RunDetector
from brinell.models.acquisition.sensor_faults import SensorFaultFinder
from brinell.models.cohort.monitors import MonitorsTogether
from brinell.models.forecast.lstm import forecast_each
from brinell.models.numerics.side_by_side import SideBySide, Stack
from brinell.models.profile import Profile
from brinell.operators.lstm import Forecasting
from brinell.operators.steps import Steps

_CHUNK_SAMPLES = 2**17
"""Joined at a time, so that they stay in the cache until their features are worked out."""
_STACK_VALUES = 2**17
"""Of the features in one stack, for the same reason."""

Arrival = tuple[int, list[Any]]
"""A machine's place in its cohort, and its blocks or features."""

log = logging.getLogger(__name__)


class Cohort:
    """Machines of one `kind`, all `warming` up or all past that. Each gets the results
    that it would alone.

    A machine with one sensor, whose messages are whole windows, is stacked from the start. Any
    other is stacked once it has its rows.
    """

    def __init__(self, profile: Profile, warming: bool) -> None:
        self._layout, self._forecasts, self._warming = profile.layout, profile.forecasts, warming
        self._most_messages = _STACK_VALUES // len(profile.layout.columns)
        self._lead = profile.machine.lead_name
        self._is_simple = len(profile.machine.sensors) == 1 and not profile.stage_model
        self._members: list[Steps] = []
        self._places: dict[str, int] = {}
        self._running, self._faults = SideBySide[RunDetector](), SideBySide[SensorFaultFinder]()
        self._forecasters, self._monitors = SideBySide[Forecasting](), MonitorsTogether(warming)
        self._barred: set[int] = set()
        """The places of machines that have made a shared call raise."""
        self._outdated: set[int] = set()
        """Of those that must take a step alone first, since one may have begun a training."""

    def put(self, steps: Steps) -> int:
        """Gives its place. Call it again after the machine has taken a step alone."""
        place = self._places.setdefault(steps.profile.name, len(self._members))
        self._members[place : place + 1] = [steps]
        self._running.put(place, steps.join.step.running)
        self._faults.put(place, steps.join.step.faults)
        self._forecasters.put(place, steps.lstm.step)
        self._monitors.put(place, steps.verdicts.step.monitor)
        self._outdated.discard(place)
        return place

    def admits(self, place: int) -> bool:
        return place not in self._barred and place not in self._outdated

    def run(self, arrivals: list[Arrival]) -> list[Outcome]:
        out, whole, described = list[Outcome](), defaultdict[Any, list[Arrival]](list), []
        for place, messages in arrivals:
            steps = self._members[place]
            if self._is_simple and (kind := self._kind_of_whole(steps, messages)) is not None:
                if fresh := steps.windows.step.admit_whole(messages, out):
                    whole[kind].append((place, fresh))
            elif len(items := steps.describe(messages)) == 1 and type(items[0]) is Rows:
                described.append((place, items))
            elif items:
                out += steps.judge(items)
                self.put(steps)
        for kind, alike in whole.items():
            stacked = self._stack_features if kind is Features else self._stack_blocks
            step = max(1, self._most_messages * len(alike) // sum(len(own) for _, own in alike))
            for first in range(0, len(alike), step):
                out += self._judge(alike[first : first + step], stacked)
        return out + self._judge(described, self._stack_rows) if described else out

    def _kind_of_whole(self, steps: Steps, messages: list[Any]) -> Any:
        """`Features`, or the type of the samples, if that is one for all and none needs cutting."""
        kinds = {each.samples.dtype if type(each) is Block else Features for each in messages}
        kind, cutter = kinds.pop(), steps.windows.step.cutters[self._lead]
        return None if kinds or not (kind is Features or cutter.takes_whole(messages)) else kind

    def _stack_blocks(self, arrivals: list[Arrival]) -> tuple[Rows, Stack]:
        places, parts = zip(*arrivals, strict=True)
        cutter, blocks = self._members[places[0]].windows.step.cutters[self._lead], [*chain(*parts)]
        wanted = self._layout.feature_sets[self._lead]
        counts, time, end = cutter.cut_whole(blocks)

        def raw_of(blocks: list[Block]) -> Raw:
            samples, scale = cutter.joined(blocks)
            return samples, *cutter.tiled(samples), scale

        def own_rows(at: int) -> tuple[str, Raw | None]:
            return parts[at][0].machine, raw_of(parts[at]) if wanted.length > 1 else None

        values = [
            wanted.extract(physical(samples, scale), starts, stops)
            for samples, starts, stops, scale in map(raw_of, _in_chunks(blocks))
        ]
        firsts = np.cumsum([0, *map(len, parts[:-1])])
        stack = Stack(places, np.add.reduceat(counts, firsts).tolist(), own_rows)
        return self._marked(time, end, values, stack), stack

    def _stack_features(self, arrivals: list[Arrival]) -> tuple[Rows, Stack]:
        places, parts = zip(*arrivals, strict=True)
        counts, rows = [sum(len(each.time) for each in own) for own in parts], [*chain(*parts)]
        stack = Stack(places, counts, lambda at: (parts[at][0].machine, None))
        time, end = np.concatenate([r.time for r in rows]), np.concatenate([r.end for r in rows])
        return self._marked(time, end, [each.values for each in rows], stack), stack

    def _marked(self, time: Any, end: Any, values: list[Floats], stack: Stack) -> Rows:
        features, fresh = np.concatenate(values, dtype=np.float64), np.ones((len(time), 1), bool)
        join, each = (
            self._members[stack.places[0]].join.step,
            (self._running.each(stack), self._faults.each(stack)),
        )
        faults, activity = join.mark(features, time, fresh, ~fresh, *each)
        return Rows("", time, end, features, faults, fresh, activity)

    def _stack_rows(self, arrivals: list[Arrival]) -> tuple[Rows, Stack]:
        places, parts = [place for place, _ in arrivals], [rows for _, (rows,) in arrivals]
        stack = Stack(places, [*map(len, parts)], lambda at: (parts[at].machine, parts[at].raw))
        return Rows.join(parts), stack

    def _judge(
        self, arrivals: list[Arrival], stacked: Callable[[list[Arrival]], tuple[Rows, Stack]]
    ) -> list[Outcome]:
        steps = [self._members[place].verdicts.step for place, _ in arrivals]
        try:
            rows, stack = stacked(arrivals)
            together, told = self._monitors.judge(rows, self._forecast(rows, stack), stack)
        except Exception:
            log.exception("Machines that were judged together are judged again, one by one")
            return self._judge_alone(arrivals)
        out: list[Outcome] = [steps[at].failed(error) for at, error in stack.failures.items()]
        for at, (assessed, events) in told.items():
            steps[at].handler.hear(events)
            out += [assessed, *events]
        return [*out, together] if together else out

    def _judge_alone(self, arrivals: list[Arrival]) -> list[Outcome]:
        """Shows whose the exception was. The steps before it see these windows a second time."""
        out, failing = list[Outcome](), set()
        for place, items in arrivals:
            steps = self._members[place]
            if type(items[0]) is not Rows:  # With no origin, none is taken for a duplicate.
                items = steps.describe([replace(each, origin=0) for each in items])
            out += (own := steps.judge(items))
            self._outdated.add(place)
            if ModelFailure in map(type, own):
                failing.add(place)
        self._barred |= failing or {place for place, _ in arrivals}
        return out

    def _forecast(self, rows: Rows, stack: Stack) -> Forecast | None:
        if not self._forecasts:
            return None
        rwe = self._layout.usable_rwe(rows)
        if not self._warming:
            return forecast_each(self._forecasters.arrays, stack.spans, rwe)
        for at, step in enumerate(self._forecasters.each(stack).parts):
            step.unforecast(rwe[stack.span(at)])
        return None


def _in_chunks(blocks: list[Block]) -> Iterator[list[Block]]:
    step = max(1, _CHUNK_SAMPLES * len(blocks) // sum(each.samples.size for each in blocks))
    return (blocks[at : at + step] for at in range(0, len(blocks), step))
