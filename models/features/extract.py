"""All the features of one sensor, in one pass over each window while it is in the cache."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from brinell.core.records import Floats, Ints
from brinell.core.settings.sensors import Sensor
from brinell.models.features import bands, rwe, time_features, velocity
from brinell.models.features.rwe import Taps, relative_energy
from brinell.models.features.time_features import time_features as fill_time_features
from brinell.models.features.velocity import Velocity
from brinell.models.numerics.compiled import compiled

_TIME = len(time_features.NAMES)
_CHUNK_SAMPLES = 2**16


@compiled
def _describe(
    samples: Floats,
    starts: Ints,
    stops: Ints,
    low: Taps,
    high: Taps,
    rwe_bands: int,
    taper: Floats,
    tapered: Floats,
    out: Floats,
) -> None:
    """Time features and RWE of spans of one length, and their samples made ready for an FFT."""
    length = stops[0] - starts[0]
    lanes = np.empty(128, samples.dtype)
    standard = np.empty(length, np.float32)
    work = np.empty((3, length + len(low)), np.float32)
    for row in range(len(starts)):
        window, ready = samples[starts[row] : stops[row]], tapered[row]
        if not fill_time_features(window, lanes, out[row], standard):
            ready[:] = 0
            continue
        if rwe_bands:
            relative_energy(standard, low, high, work, out[row, _TIME : _TIME + rwe_bands])
        for i in range(min(length, len(ready))):
            ready[i] = standard[i] * taper[i]
        ready[length:] = 0


@dataclass(frozen=True)
class FeatureSet:
    """The features of each channel, or of each segment of it, for windows of a usual length."""

    length: int
    segments: int
    rwe_bands: list[str]
    edges: Ints
    taps: tuple[Taps, Taps]
    velocity: Velocity | None

    @cached_property
    def names(self) -> list[str]:
        if self.length == 1:
            return ["value"]
        return [
            *time_features.NAMES,
            *(f"rwe_{band}" for band in self.rwe_bands),
            *(f"band_{number}" for number in range(1, len(self.edges))),
            *(["velocity_rms"] if self.velocity else []),
        ]

    def extract(self, samples: Floats, starts: Ints, stops: Ints) -> Floats:
        """One row per window, ordered by channel, then segment, then feature."""
        if self.length == 1 and self.segments == 1:
            return np.array(samples.take(starts, axis=1).T, np.float64, order="C")
        if self.segments > 1:
            parts = np.arange(self.segments + 1)
            bounds = starts[:, None] + (stops - starts)[:, None] * parts // self.segments
            starts, stops = bounds[:, :-1], bounds[:, 1:]
        else:
            starts, stops = starts[:, None], stops[:, None]
        count = len(starts)
        channels = np.arange(len(samples))[:, None] * samples.shape[1]
        starts, stops = (starts[:, None] + channels).ravel(), (stops[:, None] + channels).ravel()
        flat = samples.ravel()
        flat.flags.writeable = False  # As a message's are. Otherwise each kernel is needed twice.
        if self.length == 1:
            return np.asarray(flat[starts], np.float64).reshape(count, -1)
        out = np.full((len(starts), len(self.names)), np.nan, np.float32)
        if self.velocity:  # The column holds each row's factor until it is filled.
            out.reshape(count, -1, len(self.names))[:, :, -1] = self.velocity.factors
        lengths = stops - starts
        if not np.count_nonzero(lengths != lengths[0]):
            self._fill(flat, starts, stops, out)
        else:
            for length in np.unique(lengths):
                alike = lengths == length
                out[alike] = self._fill(flat, starts[alike], stops[alike], out[alike])
        return out.reshape(count, -1)

    def _fill(self, flat: Floats, starts: Ints, stops: Ints, out: Floats) -> Floats:
        length, rwe_bands = int(stops[0] - starts[0]), len(self.rwe_bands)
        # Cycles vary in length. Padding to a multiple of the usual one keeps the bands in place.
        stretch = -(-length // self.length)
        size, edges = stretch * self.length, (self.edges - 1) * stretch + 1
        if len(edges) == 1 and not self.velocity:
            nowhere = np.empty((len(starts), 0), np.float32)
            _describe(flat, starts, stops, *self.taps, rwe_bands, bands.taper(length), nowhere, out)
            return out

        import scipy.fft  # Slow to import, and slow values never need it.

        step = max(1, _CHUNK_SAMPLES // size)
        tapered = np.empty((min(step, len(starts)), size), np.float32)
        for first in range(0, len(starts), step):
            chunk = slice(first, first + step)
            rows, spans = out[chunk], (starts[chunk], stops[chunk])
            _describe(flat, *spans, *self.taps, rwe_bands, bands.taper(length), tapered, rows)
            spectra = scipy.fft.rfft(tapered[: len(rows)]).view(np.float32)
            bands.sum_bands(spectra, size, edges, _TIME + rwe_bands, rows)
            if self.velocity:
                weights = velocity.weights(self.velocity, length, size)
                velocity.velocities(flat, spans, spectra, weights, rows)
        return out


def feature_set(sensor: Sensor) -> FeatureSet:
    length, segments = sensor.length // sensor.window.segments, sensor.window.segments
    return _feature_set(
        length, segments, sensor.wavelet, sensor.levels, sensor.bands, velocity.plan(sensor)
    )


@lru_cache(maxsize=1024)
def _feature_set(
    length: int, segments: int, wavelet: str, levels: int, count: int, speed: Velocity | None
) -> FeatureSet:
    return FeatureSet(
        length,
        segments,
        rwe.band_names(length, wavelet, levels),
        bands.band_edges(length, count),
        rwe.filters(wavelet),
        speed,
    )
