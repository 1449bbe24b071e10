"""A modelled rotating machine. Every sample is a function of its time and the seed alone."""

import zlib

import numpy as np

from brinell.core.records import Floats, Ints
from brinell.core.settings.sensors import Sensor
from brinell.core.settings.simulation import Quantity, Simulation

_QUANTITY_OF_UNIT: dict[str, Quantity] = {
    "degC": "temperature",
    "°C": "temperature",
    "rpm": "speed",
    "%": "load",
}
_DEFECT_ORDERS = {"outer": 3.585, "inner": 5.415}
"""Impacts per shaft turn in a nine-ball bearing."""
_NOISE = 0.04
_CHUNK = 4096


class ModelledSignal:
    def __init__(self, machine: str, sensor: Sensor, settings: Simulation) -> None:
        self._sensor, self._settings = sensor, settings
        self._seeds = [
            [settings.seed, zlib.crc32(f"{machine}/{c}".encode())] for c in sensor.channels
        ]
        self._recent: dict[int, Floats] = {}

    def read(self, start: int, count: int) -> Floats:
        """[channel, sample] in physical units."""
        numbers = range(start // _CHUNK, (start + count - 1) // _CHUNK + 1)
        joined = np.concatenate([self._chunk(number) for number in numbers], axis=1)
        return joined[:, start % _CHUNK :][:, :count]

    def _chunk(self, number: int) -> Floats:
        if number not in self._recent:
            if len(self._recent) > 16:
                del self._recent[next(iter(self._recent))]
            index = number * _CHUNK + np.arange(_CHUNK)
            self._recent[number] = np.stack(
                [
                    self._channel(name, index, np.random.default_rng([*seed, number]), seed[1])
                    for name, seed in zip(self._sensor.channels, self._seeds, strict=True)
                ]
            )
        return self._recent[number]

    def _channel(self, name: str, index: Ints, rng: np.random.Generator, phase: int) -> Floats:
        sensor, settings = self._sensor, self._settings
        if name == sensor.window.marker:
            pulse = index % sensor.length == 0
            return np.asarray(
                index // sensor.length % 2**15 if sensor.window.counter else pulse, float
            )
        time, noise = index / sensor.rate, rng.standard_normal(len(index))
        load = np.take(
            settings.loads, (time // settings.load_every % len(settings.loads)).astype(int)
        )
        since = (time - settings.fault_at) % settings.fault_every
        faulty = bool(settings.fault) & (time >= settings.fault_at) & (since < settings.fault_lasts)
        wear = np.minimum(since / settings.fault_growth, 1) * faulty
        unit = sensor.channels[name].unit
        signal: Floats
        match settings.quantities.get(name) or _QUANTITY_OF_UNIT.get(unit, "vibration"):
            case "temperature":
                signal = 35 + 20 * load + 12 * wear**2 + 0.15 * noise
            case "speed":
                signal = settings.rpm + 1.5 * noise
            case "load":
                signal = 100 * load + 0.4 * noise
            case _ if sensor.is_waveform:
                signal = (
                    self._vibration(time, load, wear, phase) + _NOISE * (0.5 + load / 2) * noise
                )
            case _:  # A sensor that reports its own overall level.
                signal = (0.8 + load) * (1 + 2 * wear) * (1 + 0.02 * noise)
        return signal

    def _vibration(self, time: Floats, load: Floats, wear: Floats, phase: int) -> Floats:
        settings, rate = self._settings, self._sensor.rate
        shaft = settings.rpm / 60
        turn = 2 * np.pi * shaft * time + phase
        unbalance = 0.03 + 0.2 * wear * (settings.fault == "unbalance")
        signal: Floats = unbalance * np.sin(turn) + load * (
            0.02 * np.sin(2 * turn) + 0.02 * np.sin(3 * turn) + 0.06 * np.sin(17 * turn)
        )
        if order := _DEFECT_ORDERS.get(settings.fault or ""):
            # Each impact rings the housing. An inner-race defect passes through the load zone.
            since = time % (1 / (order * shaft))
            ringing = np.exp(-since * 6 * order * shaft) * np.sin(2 * np.pi * 0.3 * rate * since)
            strength = 1 + 0.6 * np.sin(turn) * (settings.fault == "inner")
            signal = signal + 1.2 * wear * strength * ringing
        return signal
