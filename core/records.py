"""The records that flow. Each holds arrays for many samples or windows, never one object each.

Times are nanoseconds: since 1970 UTC when live, and on the recording's own clock in a replay.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]
State = dict[str, Any]
"""A snapshot: dicts, lists, numbers, strings and arrays. Never a class of ours."""

Scale = Floats | None
"""[2, channel, 1]: the scale and the offset of samples that are still register counts."""
Raw = tuple[NDArray[Any], Ints, Ints, Scale]
"""Samples, [channel, sample], and where each window starts and stops in them."""

SECOND = 1_000_000_000
BY_TIME = -1
"""The origin of messages that have no sequence but their time."""


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive samples of one sensor."""

    machine: str
    sensor: str
    time: int
    samples: NDArray[Any]
    """[channel, sample]. Integers are register counts, still to be scaled; floats are physical."""
    after_gap: bool = False
    origin: int = 0
    """The spool that numbered this block. Sequences of different origins are unrelated."""
    sequence: int = 0
    stamps: Ints | None = None
    """The time of every sample, where a recording gives them."""

    def times(self, rate: float) -> Ints:
        if self.stamps is not None:
            return self.stamps
        return self.time + nanoseconds_for(np.arange(self.samples.shape[1]), rate)


def physical(samples: NDArray[Any], scale: Scale) -> Floats:
    """Counts are scaled only while they are used, since floats take four times the room."""
    if scale is None:
        return samples
    scaled: Floats = samples * scale[0]
    scaled += scale[1]
    return scaled


def spaced(values: NDArray[Any], most: int) -> NDArray[Any]:
    """All of them, or `most` that are evenly spread."""
    count = min(most, len(values))
    return values[np.arange(count) * len(values) // max(count, 1)]


def nanoseconds_for(samples: Ints, rate: float) -> Ints:
    return np.asarray(np.rint(samples * (SECOND / rate)), np.int64)


@dataclass(frozen=True, slots=True)
class Windows:
    """Windows of one sensor, as spans of a shared array of samples."""

    machine: str
    sensor: str
    samples: NDArray[Any]
    starts: Ints
    stops: Ints
    time: Ints
    end: Ints
    """The time of each window's last sample."""
    arrival: Ints
    """Which of the machine's messages completed each window."""
    scale: Scale = None

    def window(self, row: int) -> Floats:
        return physical(self.samples[:, self.starts[row] : self.stops[row]], self.scale)


@dataclass(frozen=True, slots=True)
class Features:
    """One sensor's feature rows. What travels over a thin link."""

    machine: str
    sensor: str
    time: Ints
    end: Ints
    values: Floats
    arrival: Ints | None = None
    origin: int = 0
    sequence: int = 0
    raw: Raw | None = None


@dataclass(frozen=True, slots=True)
class Spectra:
    """A record of the lead sensor, long enough to tell a bearing's lines apart."""

    machine: str
    sensor: str
    time: int
    values: Floats
    """[2, channel, line]: the amplitude spectrum, and then that of the envelope."""
    resolution: float
    """Hertz from one line to the next."""
    bands: Floats
    """[channel, 2]: the frequencies between which each envelope was taken."""
    origin: int = 0
    sequence: int = 0


@dataclass(frozen=True, slots=True)
class Packet:
    """One of the parts that a command is cut into, to fit a message."""

    machine: str
    origin: int
    sequence: int
    part: int
    parts: int
    data: bytes


@dataclass(frozen=True, slots=True)
class Receipt:
    """Follows a batch through a flow, so that its reader learns when the batch is through."""

    machine: str
    size: int


Measured = Block | Features | Spectra
Message = Measured | Packet | Receipt


class SensorFault(IntEnum):
    NONE = 0
    OVERLOADED = 1
    """Clipped, but far louder than normal: the machine's doing, so the channel is still judged."""
    CLIPPED = 2
    STUCK = 3
    OUT_OF_RANGE = 4
    MISSING = 5


class Activity(IntEnum):
    OFF = 0
    SETTLING = 1
    RUNNING = 2


_RUNNING, _WORST_TRUSTED = bytes([Activity.RUNNING]), SensorFault.OVERLOADED.value


@dataclass(frozen=True, slots=True)
class Rows:
    """Consecutive windows of one machine, with every sensor's features side by side."""

    machine: str
    time: Ints
    end: Ints
    features: Floats
    faults: Ints
    """[window, channel]: a `SensorFault`."""
    fresh: Bools
    """[window, sensor]: whether the sensor's features are newer than in the window before."""
    activity: Ints
    raw: Raw | None = None

    _ARRAYS = ("time", "end", "features", "faults", "fresh", "activity")

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, span: slice | Ints) -> "Rows":
        raw = self.raw and (self.raw[0], self.raw[1][span], self.raw[2][span], self.raw[3])
        return Rows(
            self.machine, **{name: getattr(self, name)[span] for name in self._ARRAYS}, raw=raw
        )

    @classmethod
    def join(cls, parts: list["Rows"]) -> "Rows":
        """A copy, without the samples."""
        arrays = {name: np.concatenate([getattr(p, name) for p in parts]) for name in cls._ARRAYS}
        return cls(parts[0].machine, **arrays, raw=None)

    def bare(self) -> "Rows":
        """Without the samples."""
        arrays = self.time, self.end, self.features, self.faults, self.fresh, self.activity
        return Rows(self.machine, *arrays) if self.raw else self

    def arrays(self) -> State:
        return {name: getattr(self, name) for name in self._ARRAYS}

    def samples(self, row: int) -> Floats | None:
        if self.raw is None:
            return None
        samples, starts, stops, scale = self.raw
        return physical(samples[:, starts[row] : stops[row]].copy(), scale)

    @property
    def is_plain(self) -> bool:
        """Whether the machine runs throughout, with every sensor sound."""
        # As bytes, since a live batch is one window and each NumPy reduction costs microseconds.
        return not (self.faults.tobytes().strip(b"\0") or self.activity.tobytes().strip(_RUNNING))

    @property
    def running(self) -> Bools:
        return np.equal(self.activity, _RUNNING[0])

    @property
    def trusted(self) -> Bools:
        return self.faults <= _WORST_TRUSTED


@dataclass(frozen=True, slots=True)
class Forecast:
    """What the LSTM expected of each window. NaN where it could not say."""

    rwe: Floats
    """[window, channel, band]"""
    sigmas: Floats
    """The same shape: how far each band's error lies from its normal fit."""
    surprised: Bools
    """Whether a band that is usually well predicted was missed by more than it usually varies."""

    LIMIT = 3.0

    def take(self, index: Ints) -> "Forecast":
        return Forecast(self.rwe[index], self.sigmas[index], self.surprised[index])

    @property
    def flags(self) -> Bools:
        return np.abs(self.sigmas) > self.LIMIT

    @property
    def score(self) -> Floats:
        return self.score_of(self.sigmas)

    @classmethod
    def score_of(cls, sigmas: Floats) -> Floats:
        """The worst band of each window, as a share of the limit."""
        worst: Floats = np.fmax.reduce(np.abs(sigmas), axis=(1, 2))
        return worst / cls.LIMIT


@dataclass(frozen=True, slots=True)
class Forecasted:
    rows: Rows
    forecast: Forecast | None

    @property
    def machine(self) -> str:
        return self.rows.machine


@dataclass(frozen=True, slots=True)
class Segment:
    """Half a minute of vibration and temperature, prepared for a trained stage model."""

    machine: str
    time: int
    vibration: Floats
    temperature: Floats | None


@dataclass(frozen=True, slots=True)
class Verdicts:
    """What a detector makes of each window."""

    condition: Ints
    alarm: Bools
    score: Floats
    """The distance from normal, as a share of the limit. NaN where nothing was judged."""

    @classmethod
    def none(cls, count: int) -> "Verdicts":
        return cls(np.zeros(count, np.int32), np.zeros(count, bool), np.full(count, np.nan))

    def take(self, index: Ints | list[int] | slice) -> "Verdicts":
        return Verdicts(self.condition[index], self.alarm[index], self.score[index])

    def put(self, span: slice, other: "Verdicts") -> None:
        self.condition[span], self.alarm[span] = other.condition, other.alarm
        self.score[span] = other.score
