"""Vibration velocity as ISO 20816-3 measures it: the RMS in mm/s up to 1,000 Hz.

An acceleration is integrated in the spectrum. A short window's lowest lines are too wide for that:
a sway at 6 Hz would spill over the band's edge at 10. So those lines come from `low_band`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from brinell.core.records import Floats, Ints
from brinell.core.settings.mechanics import ACCELERATIONS, VELOCITIES, plain_unit
from brinell.core.settings.sensors import Sensor
from brinell.models.features import low_band
from brinell.models.features.time_features import MEAN, VARIANCE
from brinell.models.numerics.compiled import compiled

HIGHEST = 1000
_LEAST_CYCLES = 0.8
"""Of the band's lowest frequency, in a window."""
_HANDOVER = (6.0, 9.0)
"""Cycles in a window, between which the spectrum takes over from `low_band`."""

Weights = tuple[Floats, Floats, Floats]
"""The spectrum's weights, and `low_band`'s smoother and meters. The first and last are pairs: for
a velocity, and for an acceleration."""


@dataclass(frozen=True)
class Velocity:
    rate: float
    lowest: float
    factors: tuple[float, ...]
    """For each series: to mm/s, or negative to mm/s², or 0 for a unit that is not known."""


def factor_of(unit: str) -> float:
    unit = plain_unit(unit)
    return VELOCITIES.get(unit) or -ACCELERATIONS.get(unit, 0.0)


def vibration_among(units: dict[str, str]) -> list[str]:
    """The channels that may be vibration. Beside one that is, a unit such as A rules one out."""
    told = any(map(factor_of, units.values()))
    return [name for name, unit in units.items() if factor_of(unit) or not (told and unit)]


def obstacle(sensor: Sensor) -> str:
    """Why the sensor gives no velocity, or nothing if it does."""
    if not any(factor_of(sensor.channels[name].unit) for name in sensor.signals):
        return f"no channel's unit is one of {', '.join([*ACCELERATIONS, *VELOCITIES])}"
    if not sensor.is_waveform or sensor.rate <= 2 * HIGHEST:
        return f"it takes a waveform of over {2 * HIGHEST:,} samples a second"
    needed = _LEAST_CYCLES * sensor.rate / sensor.velocity_from
    if sensor.length // sensor.window.segments < needed:
        return f"it takes windows of {np.ceil(needed):,.0f} samples or more"
    return ""


def plan(sensor: Sensor) -> Velocity | None:
    if obstacle(sensor):
        return None
    factors = [factor_of(sensor.channels[name].unit) for name in sensor.signals]
    series = tuple(np.repeat(factors, sensor.window.segments).tolist())
    return Velocity(sensor.rate, sensor.velocity_from, series)


@lru_cache(maxsize=256)
def weights(band: Velocity, length: int, size: int) -> Weights:
    """For windows of `length` samples that are padded to `size`."""
    seconds = length / band.rate
    count = min(size // 2, int((HIGHEST + 1.5 / seconds) * size / band.rate))
    hertz: Floats = np.arange(1.0, count + 1) * (band.rate / size)
    block = max(1, length // low_band.BLOCKS)
    lines, meters = [], []
    for integrations in (0, 1):
        gains = _Gains(band.lowest, seconds, integrations)
        lines.append(gains.of_lines(hertz) * 2 / size)
        meters.append(low_band.meter(gains.of_low_band, band.rate / block, 5 / band.lowest))
    return np.array(lines, np.float32), low_band.smoother(block), np.stack(meters)


@dataclass(frozen=True)
class _Gains:
    lowest: float
    seconds: float
    integrations: int

    def _whole(self, hertz: Floats) -> Floats:
        """Of power. The band's edge is as sharp as the window allows."""
        top = self.lowest - min(0.05 * self.lowest, 1 / self.seconds)
        edge = _rising(hertz, top - min(0.25 * self.lowest, 3 / self.seconds), top)
        return np.asarray(edge**2 / (2 * np.pi * hertz.clip(min=0.1)) ** (2 * self.integrations))

    def of_lines(self, hertz: Floats) -> Floats:
        """Of power. The taper spreads a tone to both sides, and the lower would count for more."""
        cycles = (hertz * self.seconds).clip(min=1)
        share = _rising(cycles, *_HANDOVER) * (1 - self.integrations / cycles**2)
        return np.asarray(self._whole(hertz) * share)

    def of_low_band(self, hertz: Floats) -> Floats:
        """Of amplitude: what the lines leave out."""
        beside = sum(self.of_lines(hertz + side / self.seconds) for side in (-1, 1))
        left = self._whole(hertz) - (4 * self.of_lines(hertz) + beside) / 6
        return np.where(hertz * self.seconds < _HANDOVER[1] + 1, np.sqrt(left.clip(min=0)), 0)


def _rising(values: Floats, start: float, end: float) -> Floats:
    """Smoothly from 0 to 1."""
    share = np.clip((values - start) / (end - start), 0, 1)
    return np.asarray(share**2 * (3 - 2 * share))


@compiled
def velocities(
    samples: Floats, spans: tuple[Ints, Ints], spectra: Floats, weights: Weights, features: Floats
) -> None:
    """Replace each row's factor, its last column."""
    lines, smoother, meters = weights
    room = low_band.room_for(meters[0])
    for row in range(len(spectra)):
        factor, variance = features[row, -1], features[row, VARIANCE]
        integrates, high = int(factor < 0), np.float32(0)
        parts, weight = spectra[row, 2:], lines[integrates]
        for line in range(len(weight)):
            high += weight[line] * (parts[2 * line] ** 2 + parts[2 * line + 1] ** 2)
        window, low = samples[spans[0][row] : spans[1][row]], 0.0
        if factor and variance > 0:
            mean, meter = features[row, MEAN], meters[integrates]
            low = low_band.mean_square(window, mean, smoother, meter, room)
        features[row, -1] = np.sqrt(high * variance + low) * abs(factor) if factor else np.nan
