"""What each simulated sensor measures, whichever protocol it speaks."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from brinell.connectors.simulator.model import ModelledSignal
from brinell.core.records import SECOND, Floats
from brinell.core.settings.plant import Plant
from brinell.core.settings.sensors import Sensor


class Signal(Protocol):
    def read(self, start: int, count: int) -> Floats: ...


class RecordedSignal:
    def __init__(self, paths: list[Path], sensor: Sensor) -> None:
        from brinell.connectors.recordings.folders import open_sensor
        from brinell.connectors.recordings.hints import Hints

        hints = Hints(tuple(sensor.channels), sensor.rate)
        recordings = [open_sensor(path, hints) for path in paths]
        parts = [samples for each in recordings for samples, _ in each.batches()]
        self._samples = np.concatenate(parts, axis=1)

    def read(self, start: int, count: int) -> Floats:
        return self._samples[:, np.arange(start, start + count) % self._samples.shape[1]]


@dataclass
class Clock:
    """Counts seconds from when it is first asked. A machine's sensors share one."""

    ahead: float = 0
    started: float | None = None

    def __call__(self) -> float:
        now = time.monotonic()
        self.started = self.started or now
        return self.ahead + now - self.started


@dataclass
class Played[S: Sensor]:
    sensor: S
    signal: Signal
    clock: Clock
    _reported: int = -1

    def report(self) -> tuple[int, list[Any]] | None:
        """For a sensor that sends by itself: the time and each channel's value, if one is due."""
        sensor = self.sensor
        count = sensor.capture.samples if sensor.capture else sensor.length
        count = count if sensor.capture or sensor.is_waveform else 1
        every = sensor.capture.every if sensor.capture else count / sensor.rate
        if (number := int(self.clock() / every)) == self._reported:
            return None
        self._reported = number
        physical = self.signal.read(round(number * every * sensor.rate), count).astype(float)
        rows = [
            ((row - channel.offset) / channel.scale).tolist()
            for row, channel in zip(physical, sensor.channels.values(), strict=True)
        ]
        taken = time.time_ns() - round((count - 1) * SECOND / sensor.rate)
        return taken, rows if count > 1 else [row[0] for row in rows]


def played_by_bus(plant: Plant, ahead: dict[str, float]) -> dict[str, list[Played[Any]]]:
    """`ahead` has the seconds for which some lines' simulations have already run."""
    by_bus = defaultdict[str, list[Played[Any]]](list)
    for line_name, line in plant.lines.items():
        for name, machine in line.machines.items():
            clock = Clock(ahead.get(line_name, 0))
            for key, sensor in machine.sensors.items():
                if sensor.bus is None:
                    continue
                files = machine.simulate.recordings.get(key)
                signal = (
                    RecordedSignal(files, sensor)
                    if files
                    else ModelledSignal(name, sensor, machine.simulate)
                )
                by_bus[sensor.bus].append(Played(sensor, signal, clock))
    return by_bus
