"""Records of a machine's vibration, and how they are gathered from the machine's messages."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.core.records import (
    BY_TIME,
    SECOND,
    Block,
    Floats,
    Message,
    Spectra,
    physical,
)
from brinell.core.settings.plant import Machine
from brinell.core.settings.sensors import Sensor
from brinell.models.analyses import vibration_views
from brinell.models.analyses.diagnosis import angle, gateway, survey
from brinell.models.analyses.diagnosis.records import MAX_SAMPLES, vibration_channels

_MOST_VALUES = 2**20
"""Of all of a machine's waveforms together."""


def recorded_channels(machine: Machine) -> dict[str, str]:
    """Each channel that has a spectrum, with its sensor. The lead sensor's come first."""
    sensors = machine.ordered_sensors
    return {channel: name for name in sensors for channel in vibration_channels(machine, name)}


@dataclass(frozen=True)
class Record:
    """Of one channel. It has its own unit and rate, so it outlives an edit of the plant file."""

    time: int
    rpm: float
    """0 where it is not known."""
    unit: str
    rate: float
    velocity_from: float
    values: Floats
    """Samples, or from a gateway [2, line]: the spectrum and the envelope's."""
    resolution: float = 0
    band: Floats | None = None

    def views(self) -> vibration_views.Views:
        facts = self.unit, self.rpm, self.velocity_from
        if self.band is None:
            return vibration_views.from_samples(self.values, self.rate, *facts)
        return vibration_views.from_spectra(self.values, self.resolution, self.band, *facts)


class Gathering:
    """Collects messages until they make one sensor's records. `add` only keeps them."""

    def __init__(self, machine: Machine, sensor_name: str) -> None:
        self._machine, self._name, self._sensor = machine, sensor_name, machine.sensors[sensor_name]
        speed = machine.tacho.channel if machine.tacho else machine.rpm
        others = {name: each for name, each in machine.sensors.items() if name != sensor_name}
        self._speed_sensor = next((name for name in others if speed in others[name].signals), None)
        self._blocks: list[Block] = []
        self._count, self._ended = 0, False
        self._spectra: Spectra | None = None
        self._speeds = deque[Block]()
        self._speed_count = 0
        self._wanted = self._samples_wanted()

    def _samples_wanted(self) -> int:
        """Twice what a diagnosis takes, for finer lines. Two seconds if the speed is not stated."""
        machine, sensor = self._machine, self._sensor
        turns = 2 * survey.turns_wanted(machine.drivetrain)
        seconds = turns * 60 / machine.rpm if isinstance(machine.rpm, float) else 2
        unbroken = sensor.capture.samples if sensor.capture else MAX_SAMPLES
        wanted = max(seconds * sensor.rate, survey.LEAST_SAMPLES)
        channels = sum(len(each.channels) for each in machine.sensors.values() if each.is_waveform)
        return int(min(wanted, unbroken, MAX_SAMPLES, _MOST_VALUES // channels))

    @property
    def patience(self) -> float:
        """Seconds after which no record is to be expected."""
        return (
            2 * gateway.SURVEY_SECONDS + self._sensor.stale_after + self._wanted / self._sensor.rate
        )

    def add(self, message: Message) -> bool:
        """Whether the records are now complete."""
        if isinstance(message, Spectra) and message.sensor == self._name:
            self._spectra = message
            return True
        if isinstance(message, Block):
            if message.sensor == self._name and not self._ended:
                self._extend(message)
            elif message.sensor == self._speed_sensor:
                self._keep_speed(message)
        # A machine with a tacho has a stated speed to fall back on.
        return self._ended and bool(self._speeds or self._machine.tacho or not self._speed_sensor)

    def _extend(self, block: Block) -> None:
        if self._blocks and not _follows(self._blocks[-1], block, self._sensor.rate):
            # Where only spaced windows are sent, one of them is all that there can be.
            if self._sensor.step > self._sensor.length <= self._count:
                self._ended = True
                return
            self._blocks, self._count = [], 0
        self._blocks.append(block)
        self._count += block.samples.shape[1]
        self._ended = self._count >= self._wanted

    def _keep_speed(self, block: Block) -> None:
        """Only the last unbroken stretch that is as long as a record."""
        speeds, rate = self._speeds, self._machine.sensors[block.sensor].rate
        if speeds and not _follows(speeds[-1], block, rate):
            speeds.clear()
            self._speed_count = 0
        speeds.append(block)
        self._speed_count += block.samples.shape[1]
        enough = self._wanted / self._sensor.rate * rate
        while self._speed_count - speeds[0].samples.shape[1] >= enough:
            self._speed_count -= speeds.popleft().samples.shape[1]

    def records(self) -> dict[str, Record]:
        """By channel, of what has come so far, if that is a window or more."""
        machine, sensor = self._machine, self._sensor
        facts = {
            channel: (sensor.channels[channel].unit, sensor.rate, sensor.velocity_from)
            for channel, name in recorded_channels(machine).items()
            if name == self._name
        }
        stated = machine.rpm if isinstance(machine.rpm, float) else 0.0
        if self._spectra:
            if not (sent := gateway.received(self._spectra, machine, stated)):
                return {}
            values = np.stack([sent.spectrum, sent.envelopes[:, 0]], axis=1).astype(np.float32)
            time, rpm = self._spectra.time, sent.rpm
            return {
                name: Record(time, rpm, *facts[name], own, sent.resolution, band)
                for name, own, band in zip(facts, values, sent.bands[:, 0], strict=True)
            }
        if self._count < min(self._wanted, sensor.length):
            return {}
        samples = _channels(self._blocks, sensor, self._wanted)
        time, rpm = self._blocks[0].time, self._speed(samples) or stated
        return {
            name: Record(time, rpm, *facts[name], samples[name].astype(np.float32))
            for name in facts
        }

    def _speed(self, samples: dict[str, Floats]) -> float:
        """As measured, or 0."""
        machine, sensor = self._machine, self._sensor
        if self._speeds:
            sensor = machine.sensors[self._speeds[0].sensor]
            samples = _channels(self._speeds, sensor)
        if machine.tacho and machine.tacho.channel in samples:
            pulses = np.nan_to_num(samples[machine.tacho.channel], posinf=0, neginf=0)
            if (turns := angle.from_pulses(pulses, machine.tacho.pulses)) is not None:
                return float((turns[-1] - turns[0]) / (len(turns) - 1) * sensor.rate * 60)
        elif isinstance(machine.rpm, str) and machine.rpm in samples:
            read = samples[machine.rpm]
            return float(np.abs(known).mean()) if len(known := read[np.isfinite(read)]) else 0
        return 0


def _follows(before: Block, block: Block, rate: float) -> bool:
    if block.after_gap or block.origin != before.origin:
        return False
    if block.origin != BY_TIME:
        return block.sequence == before.sequence + 1
    return bool(abs((block.time - before.time) / SECOND * rate - before.samples.shape[1]) < 0.5)


def _channels(
    blocks: Iterable[Block], sensor: Sensor, most: int | None = None
) -> dict[str, Floats]:
    channels = sensor.channels.values()
    scale = np.array([[[each.scale] for each in channels], [[each.offset] for each in channels]])

    def scaled(samples: NDArray[Any]) -> Floats:
        return physical(samples, None if samples.dtype.kind == "f" else scale)

    joined = np.concatenate([scaled(block.samples[:, :most]) for block in blocks], axis=1)
    return dict(zip(sensor.channels, joined[:, :most], strict=True))
