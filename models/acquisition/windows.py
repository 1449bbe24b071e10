"""Cutting one sensor's samples into windows, by count or by machine cycle. A gap ends a window."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.core.records import (
    Block,
    Floats,
    Ints,
    Scale,
    State,
    Windows,
    nanoseconds_for,
    physical,
)
from brinell.core.settings.sensors import Sensor

LONGEST_CYCLE = 16
"""Times the usual length. A longer one is a stop, and is dropped."""


class Cutter:
    """Holds the samples of the window in progress, so any split of the input cuts alike."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        channels = sensor.channels.values()
        self._scale = np.array(
            [[[each.scale] for each in channels], [[each.offset] for each in channels]]
        )
        self._marker = list(sensor.channels).index(m) if (m := sensor.window.marker) else None
        self._held: NDArray[Any] = np.empty((len(channels), 0), np.float32)
        self._marks: Ints = np.empty((2, 0), np.int64)
        """Places in the held samples, and their times. The samples after a mark follow the rate."""
        self._skip, self._tiles = 0, self._marker is None and sensor.step == sensor.length

    def cut(self, blocks: Sequence[Block], arrivals: Sequence[int]) -> Windows | None:
        (samples, scale), names = self.joined(blocks), (blocks[0].machine, blocks[0].sensor)
        if self.takes_whole(blocks):
            counts, time, end = self.cut_whole(blocks)
            spans = *self.tiled(samples), time, end
            return Windows(*names, samples, *spans, np.repeat(arrivals, counts), scale)
        bounds = list(accumulate((b.samples.shape[1] for b in blocks), initial=self._held.shape[1]))
        marks = np.concatenate([self._marks, _marks(blocks, bounds)], axis=1)
        runs = [0, *(at for at, b in zip(bounds, blocks, strict=False) if b.after_gap), bounds[-1]]

        if self._marker is None:
            starts, stops, keep = self._by_count(runs)
        else:
            starts, stops, keep = self._by_cycle(samples[self._marker], runs)
        self._held = samples[:, keep:].copy()
        first = np.searchsorted(marks[0], keep, side="right") - 1
        self._marks = marks[:, first if self._held.size else marks.shape[1] :] - [[keep], [0]]
        if not len(starts):
            return None

        ends = np.array([starts, stops - 1])
        place, marked = marks[:, np.searchsorted(marks[0], ends, side="right") - 1]
        time, end = marked + nanoseconds_for(ends - place, self._sensor.rate)
        # A cycle is complete only once the first sample of the next has come.
        completing = ends[1] if self._marker is None else stops
        arrival = np.asarray(arrivals)[np.searchsorted(bounds[1:], completing, side="right")]
        if self._marker is not None:
            samples = np.delete(samples, self._marker, axis=0)
        return Windows(*names, samples, starts, stops, time, end, arrival, scale)

    def joined(self, blocks: Sequence[Block]) -> tuple[NDArray[Any], Scale]:
        """The held samples and the new: still counts, if all of them are."""
        parts = [self._held] * bool(self._held.size) + [block.samples for block in blocks]
        counts = [part.dtype.kind != "f" for part in parts]
        scale = self._scale if all(counts) and self._marker is None else None
        if scale is None and any(counts):
            parts = [
                physical(p, self._scale if c else None) for p, c in zip(parts, counts, strict=True)
            ]
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0], scale

    def most(self, block: Block) -> int:
        """The most windows that it can complete. A cycle may be as short as one sample."""
        count: int = block.samples.shape[1]
        return -(-count // self._sensor.step) if self._marker is None else count

    def takes_whole(self, blocks: Sequence[Block]) -> bool:
        """Whether each is a whole number of windows, so that nothing is held before or after."""
        length = self._sensor.length
        if self._held.size or self._skip or not self._tiles:
            return False
        return not any(each.samples.shape[1] % length or each.stamps is not None for each in blocks)

    def cut_whole(self, blocks: Sequence[Block]) -> tuple[Ints, Ints, Ints]:
        """For blocks that it `takes_whole`: each one's count of windows, and times and ends."""
        length, rate = self._sensor.length, self._sensor.rate
        counts = np.array([each.samples.shape[1] for each in blocks]) // length
        time = np.array([each.time for each in blocks]).repeat(counts)
        starts = (np.arange(len(time)) - (counts.cumsum() - counts).repeat(counts)) * length
        first, last = (time + nanoseconds_for(at, rate) for at in (starts, starts + length - 1))
        return counts, first, last

    def tiled(self, samples: NDArray[Any]) -> tuple[Ints, Ints]:
        """The starts and stops of the windows in such blocks, once they are joined."""
        starts = np.arange(0, samples.shape[1], self._sensor.length)
        return starts, starts + self._sensor.length

    def _by_count(self, runs: list[int]) -> tuple[Ints, Ints, int]:
        length, step = self._sensor.length, self._sensor.step
        runs[0] = self._skip
        parts = []
        for first, stop in pairwise(runs):
            parts.append(np.arange(first, stop - length + 1, step))
            following = first + len(parts[-1]) * step
        self._skip = max(0, following - runs[-1])
        starts = np.concatenate(parts)
        return starts, starts + length, following

    def _by_cycle(self, marker: Floats, runs: list[int]) -> tuple[Ints, Ints, int]:
        """A cycle starts where the counter changes or the trigger leaves zero."""
        before, after = marker[:-1], marker[1:]
        changes = before != after if self._sensor.window.counter else (before == 0) & (after != 0)
        edges = np.flatnonzero(changes & ~np.isnan(before) & ~np.isnan(after)) + 1
        edges = edges[~np.isin(edges, runs)]
        # A marker that could not be read may hide an edge, so it ends the cycle as a gap does.
        breaks = np.union1d(runs[:-1], np.flatnonzero(np.isnan(marker)))
        run = np.searchsorted(breaks, edges, side="right")
        starts, stops = edges[:-1], edges[1:]
        longest = LONGEST_CYCLE * self._sensor.length
        whole = (run[:-1] == run[1:]) & (stops - starts <= longest)
        whole &= stops - starts >= self._sensor.window.segments
        in_cycle = len(edges) and edges[-1] > breaks[-1] and len(marker) - edges[-1] <= longest
        # Keep one sample more, for the edge to be seen again.
        return starts[whole], stops[whole], int(edges[-1] if in_cycle else len(marker)) - 1

    def snapshot(self) -> State:
        return {"samples": self._held, "marks": self._marks, "skip": self._skip}

    def restore(self, state: State) -> None:
        self._held, self._marks, self._skip = state["samples"], state["marks"], state["skip"]


def _marks(blocks: Sequence[Block], bounds: list[int]) -> Ints:
    if all(block.stamps is None for block in blocks):
        return np.array([bounds[:-1], [block.time for block in blocks]])
    stamps = [block.stamps for block in blocks if block.stamps is not None]
    return np.array([np.arange(bounds[0], bounds[-1]), np.concatenate(stamps)])


class Thinner:
    """Drops the samples between windows. A `Cutter` finds the same windows in what is left."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._phase = 0

    def thin(self, block: Block) -> list[Block]:
        length, step, count = self._sensor.length, self._sensor.step, block.samples.shape[1]
        phase = 0 if block.after_gap else self._phase
        self._phase = (phase + count) % step
        times = block.times(self._sensor.rate)
        return [
            replace(
                block,
                time=int(times[max(start, 0)]),
                samples=block.samples[:, max(start, 0) : start + length],
                after_gap=start >= 0,
            )
            for start in range(-phase, count, step)
            if start + length > 0
        ]
