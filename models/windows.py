"""Cutting one sensor's samples into windows, by count or by machine cycle. A gap ends a window."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from brinell.core.records import Block, Floats, Ints, State, Windows
from brinell.core.sensors import Sensor

LONGEST_CYCLE = 16
"""Times the usual length. A longer one is a stop, and is dropped."""


class Cutter:
    """Holds the samples of the window in progress, so any split of the input cuts alike."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        channels = sensor.channels.values()
        self._scale = np.array([[channel.scale] for channel in channels])
        self._offset = np.array([[channel.offset] for channel in channels])
        self._marker = list(sensor.channels).index(m) if (m := sensor.window.marker) else None
        self._held: Floats = np.empty((len(channels), 0), np.float32)
        self._held_times: Ints = np.empty(0, np.int64)
        self._skip = 0

    def cut(self, blocks: Sequence[Block], arrivals: Sequence[int]) -> Windows | None:
        held = [self._held] if self._held.size else []
        samples = np.concatenate([*held, *map(self._physical, blocks)], axis=1)
        times = np.concatenate([self._held_times, *(b.times(self._sensor.rate) for b in blocks)])
        bounds = np.cumsum([len(self._held_times), *(b.samples.shape[1] for b in blocks)])
        gaps = [int(at) for at, block in zip(bounds, blocks, strict=False) if block.after_gap]

        if self._marker is None:
            starts, stops, keep = self._by_count([0, *gaps, len(times)])
        else:
            starts, stops, keep = self._by_cycle(samples[self._marker], [0, *gaps, len(times)])
        self._held, self._held_times = samples[:, keep:].copy(), times[keep:].copy()
        if not len(starts):
            return None

        # A cycle is complete only once the first sample of the next has come.
        completing = stops - 1 if self._marker is None else stops
        arrival = np.asarray(arrivals)[np.searchsorted(bounds[1:], completing, side="right")]
        if self._marker is not None:
            samples = np.delete(samples, self._marker, axis=0)
        machine, sensor = blocks[0].machine, blocks[0].sensor
        return Windows(
            machine, sensor, samples, starts, stops, times[starts], times[stops - 1], arrival
        )

    def _physical(self, block: Block) -> Floats:
        if block.samples.dtype.kind == "f":
            return block.samples
        physical: Floats = block.samples * self._scale + self._offset
        return physical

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
        return {"samples": self._held, "times": self._held_times, "skip": self._skip}

    def restore(self, state: State) -> None:
        self._held, self._held_times, self._skip = state["samples"], state["times"], state["skip"]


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
