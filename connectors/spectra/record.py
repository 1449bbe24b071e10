"""One record of a machine's vibration, and how it is gathered from the machine's messages."""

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
from brinell.core.settings.sensors import Sensor
from brinell.models.analyses import vibration_views
from brinell.models.analyses.diagnosis import angle, gateway, survey
from brinell.models.analyses.diagnosis.records import MAX_SAMPLES, vibration_channels
from brinell.models.profile import Profile

_MOST_VALUES = 2**20
"""Of all channels together."""


@dataclass(frozen=True)
class Record:
    """It names its own channels and units, so it outlives an edit of the plant file."""

    time: int
    rpm: float
    """0 where it is not known."""
    channels: list[str]
    units: list[str]
    rate: float
    velocity_from: float
    values: Floats
    """[channel, sample], or from a gateway [channel, 2, line]: the spectrum and the envelope's."""
    resolution: float = 0
    bands: Floats | None = None

    def views(self, channel: str) -> vibration_views.Views:
        at = self.channels.index(channel)
        facts = self.units[at], self.rpm, self.velocity_from
        if self.bands is None:
            return vibration_views.from_samples(self.values[at], self.rate, *facts)
        return vibration_views.from_spectra(
            self.values[at], self.resolution, self.bands[at], *facts
        )


class Gathering:
    """Collects messages until they make a record. `add` only keeps them, so it is quick."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._sensor = profile, profile.machine.lead_sensor
        machine = profile.machine
        self._speed_sensor = next(
            (name for name, each in machine.sensors.items() if machine.rpm in each.signals), None
        )
        self._blocks: list[Block] = []
        self._count, self._ended = 0, False
        self._spectra: Spectra | None = None
        self._speeds: list[Block] = []
        self._wanted = self._samples_wanted()

    def _samples_wanted(self) -> int:
        """Twice what a diagnosis takes, for finer lines. Two seconds if the speed is not stated."""
        machine, sensor = self._profile.machine, self._sensor
        turns = 2 * survey.turns_wanted(machine.drivetrain)
        seconds = turns * 60 / machine.rpm if isinstance(machine.rpm, float) else 2
        unbroken = sensor.capture.samples if sensor.capture else MAX_SAMPLES
        wanted = max(seconds * sensor.rate, survey.LEAST_SAMPLES)
        return int(min(wanted, unbroken, MAX_SAMPLES, _MOST_VALUES // len(sensor.channels)))

    @property
    def patience(self) -> float:
        """Seconds after which no record is to be expected."""
        return (
            2 * gateway.SURVEY_SECONDS + self._sensor.stale_after + self._wanted / self._sensor.rate
        )

    def add(self, message: Message) -> bool:
        """Whether the record is now complete."""
        lead = self._profile.machine.lead_name
        if isinstance(message, Spectra) and message.sensor == lead:
            self._spectra = message
            return True
        if isinstance(message, Block):
            if message.sensor == lead and not self._ended:
                self._extend(message)
            if message.sensor == self._speed_sensor and not (self._ended and self._speeds):
                self._speeds = [*self._speeds, message] if self._blocks else [message]
        return self._ended and bool(self._speeds or self._speed_sensor in (None, lead))

    def _extend(self, block: Block) -> None:
        if self._blocks and not _follows(self._blocks[-1], block, self._sensor.rate):
            # Where only spaced windows are sent, one of them is all that there can be.
            if self._sensor.step > self._sensor.length <= self._count:
                self._ended = True
                return
            self._blocks, self._count, self._speeds = [], 0, self._speeds[-1:]
        self._blocks.append(block)
        self._count += block.samples.shape[1]
        self._ended = self._count >= self._wanted

    def record(self) -> Record | None:
        """Of what has come so far, if that is a window or more."""
        machine, sensor = self._profile.machine, self._sensor
        names = vibration_channels(machine)
        facts = (
            names,
            [sensor.channels[name].unit for name in names],
            sensor.rate,
            sensor.velocity_from,
        )
        stated = machine.rpm if isinstance(machine.rpm, float) else 0.0
        if self._spectra:
            if not (sent := gateway.received(self._spectra, machine, stated)):
                return None
            values = np.stack([sent.spectrum, sent.envelopes[:, 0]], axis=1).astype(np.float32)
            return Record(
                self._spectra.time, sent.rpm, *facts, values, sent.resolution, sent.bands[:, 0]
            )
        if self._count < min(self._wanted, sensor.length):
            return None
        samples = _channels(self._blocks, sensor, self._wanted)
        values = np.stack([samples[name] for name in names]).astype(np.float32)
        return Record(self._blocks[0].time, self._speed(samples) or stated, *facts, values)

    def _speed(self, samples: dict[str, Floats]) -> float:
        """As measured, or 0."""
        machine, speed = self._profile.machine, 0.0
        if machine.tacho:
            pulses = np.nan_to_num(samples[machine.tacho.channel], posinf=0, neginf=0)
            if (turns := angle.from_pulses(pulses, machine.tacho.pulses)) is not None:
                speed = (turns[-1] - turns[0]) / (len(turns) - 1) * self._sensor.rate * 60
        elif isinstance(machine.rpm, str) and self._speed_sensor:
            if self._speed_sensor != machine.lead_name and self._speeds:
                samples = _channels(self._speeds, machine.sensors[self._speed_sensor])
            read = samples.get(machine.rpm, np.empty(0))
            speed = np.abs(known).mean() if len(known := read[np.isfinite(read)]) else 0
        return float(speed)


def _follows(before: Block, block: Block, rate: float) -> bool:
    if block.after_gap or block.origin != before.origin:
        return False
    if block.origin != BY_TIME:
        return block.sequence == before.sequence + 1
    return bool(abs((block.time - before.time) / SECOND * rate - before.samples.shape[1]) < 0.5)


def _channels(blocks: list[Block], sensor: Sensor, most: int | None = None) -> dict[str, Floats]:
    channels = sensor.channels.values()
    scale = np.array([[[each.scale] for each in channels], [[each.offset] for each in channels]])

    def scaled(samples: NDArray[Any]) -> Floats:
        return physical(samples, None if samples.dtype.kind == "f" else scale)

    joined = np.concatenate([scaled(block.samples[:, :most]) for block in blocks], axis=1)
    return dict(zip(sensor.channels, joined[:, :most], strict=True))
