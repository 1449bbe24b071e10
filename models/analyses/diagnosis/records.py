"""Joining a machine's consecutive windows into a record that is long enough to diagnose."""

from dataclasses import dataclass

import numpy as np

from brinell.core.records import SECOND, Floats, Rows, State
from brinell.core.settings.plant import Machine
from brinell.models.analyses.diagnosis import angle, survey
from brinell.models.features.velocity import vibration_among

MAX_SAMPLES = 2**18
"""Of each channel."""


@dataclass(frozen=True)
class Record:
    time: int
    samples: Floats
    """Of every channel of the lead sensor."""
    speeds: list[float]
    """The rpm in each of its windows."""


def vibration_channels(machine: Machine, sensor_name: str | None = None) -> list[str]:
    """By default those of the lead sensor, which are diagnosed."""
    sensor = machine.sensors[sensor_name or machine.lead_name]
    tacho = machine.tacho and machine.tacho.channel
    others = (machine.rpm, tacho, *machine.contexts)
    units = {name: sensor.channels[name].unit for name in sensor.signals if name not in others}
    return vibration_among(units) if sensor.is_waveform else []


class Recorder:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._sensor = machine, machine.lead_sensor
        self._turns = survey.turns_wanted(machine.drivetrain)
        self._parts: list[Floats] = []
        self._speeds: list[float] = []
        self._began = self._last = 0

    def add_row(self, rows: Rows, row: int, rpm: float) -> Record | None:
        samples = rows.samples(row)
        if samples is None or not rows.running[row] or not rpm > 0:
            self.clear()
            return None
        # A faulty channel lies flat, and so shows no lines. A tacho looks clipped when sound.
        trusted = rows.trusted[row, : len(samples)]
        if tacho := self._machine.tacho:
            trusted[self._sensor.signals.index(tacho.channel)] = True
        return self.add(np.where(trusted[:, None], samples, 0), int(rows.time[row]), rpm)

    def add(self, samples: Floats, time: int, rpm: float) -> Record | None:
        """A record, once there are enough samples or a gap has ended them."""
        sensor, ended = self._sensor, None
        step = (time - self._last) / SECOND * sensor.rate
        if self._parts and (sensor.step > sensor.length or abs(step / sensor.step - 1) > 0.2):
            ended = self._finish()
        if not self._parts:
            self._began = time
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
        self._parts.append(samples[:, -sensor.step :] if self._parts else samples)
        self._speeds.append(rpm)
        self._last = time
        unbroken = sensor.capture.samples - sensor.step + 1 if sensor.capture else MAX_SAMPLES
        wanted = min(self._turns * 60 / rpm * sensor.rate, unbroken, MAX_SAMPLES)
        enough = sum(part.shape[1] for part in self._parts) >= wanted
        return ended or (self._finish() if enough else None)

    def _finish(self) -> Record:
        record = Record(self._began, np.concatenate(self._parts, axis=1), self._speeds)
        self.clear()
        return record

    def clear(self) -> None:
        self._parts, self._speeds = [], []

    def obstacle(self, record: Record) -> str:
        count, rpm = record.samples.shape[1], float(np.mean(record.speeds))
        return survey.obstacle(count, self._sensor.rate, rpm, self._machine.drivetrain)

    def survey(self, record: Record, widths: tuple[int, ...] = survey.WIDTHS) -> survey.Survey:
        """Of the `vibration_channels`."""
        machine, rate, count = self._machine, self._sensor.rate, record.samples.shape[1]
        channels = dict(zip(self._sensor.signals, record.samples, strict=True))
        samples = np.stack([channels[name] for name in vibration_channels(machine)])
        tacho, speed = machine.tacho, record.speeds[0]
        turns = angle.from_pulses(channels[tacho.channel], tacho.pulses) if tacho else None
        exact = turns is not None
        if isinstance(machine.rpm, str):
            places = np.arange(count) * len(record.speeds) / count - 0.5
            speeds = np.interp(places, np.arange(len(record.speeds)), record.speeds)
            turns = angle.from_speeds(speeds, rate)
        given = speed if turns is None else turns
        return survey.take(samples, rate, given, machine.drivetrain, exact, widths)

    def snapshot(self) -> State:
        times = {"began": self._began, "last": self._last}
        return {"parts": list(self._parts), "speeds": list(self._speeds), **times}

    def restore(self, state: State) -> None:
        """A record with no speeds is of format 1, and is begun again."""
        self._speeds, self._began, self._last = (
            state.get("speeds", []),
            state["began"],
            state["last"],
        )
        self._parts, self._speeds = state["parts"][: len(self._speeds)], list(self._speeds)
