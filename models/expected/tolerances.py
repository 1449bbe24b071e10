"""How large a change of each feature must be to matter, and on which side.

These are engineering judgements and not statistics: a change can be certain and still harmless.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from brinell.core.quantities import Quantity, per_kelvin, quantity_of
from brinell.core.records import Bools, Floats, Ints
from brinell.core.settings.sensors import Channel
from brinell.models.features.layout import Column
from brinell.models.features.selection import FeatureSelection, is_logarithmic
from brinell.models.profile import Profile

DECIBEL = np.log(10) / 10
"""In the natural logarithm of an energy."""

_KELVINS, _SUDDEN_KELVINS = 3.0, 10.0
"""Oil, draughts and a sensor's seating move a healthy part's temperature by a kelvin or two."""
_VIBRATION_SHARE = 0.25
"""ISO 20816-3 calls a change of a quarter significant."""
_CURRENT_SHARE = 0.03
"""The supply's voltage alone moves a motor's current by this much."""
_SUDDEN_SHARE = 0.5
_OVERALL = 3 * DECIBEL
"""A waveform's energy has doubled."""
_LOWEST_BAND = 6 * DECIBEL
"""It holds the shaft's orders, which add little to an acceleration and much to its velocity."""
_BAND = 12 * DECIBEL
"""Four times the amplitude. As a healthy bearing runs in, single bands rise nearly this far."""
_KURTOSIS = np.log(2)
_SIDES = {"above": 1, "below": -1, "both": 0}
_AMPLITUDES = ("rms", "peak", "peak_to_peak", "velocity_rms")


class Tolerances(NamedTuple):
    """For each watched feature. A waveform's are on the scale of its logarithms."""

    side: Ints
    """1 if a rise is harmful, -1 if a fall is, and 0 if both are."""
    size: Floats
    share: Floats
    """Of the normal value, on top of `size`."""
    given: Floats
    """The plant file's tolerance, in the channel's unit, or NaN."""
    sudden_size: Floats
    sudden_share: Floats
    """A sudden change this large matters at once, and on either side."""
    cools: Bools
    """Whether it is a temperature, which falls while the machine is stopped."""
    logarithmic: Bools
    is_band: Bools
    is_main: Bools
    """Whether it is what a person reads off the channel: its level, or a waveform's variance."""
    series: Ints
    """Its place in the profile's `judged_series`, or -1 for a context."""

    @property
    def are_known(self) -> bool:
        """Whether a unit, a key or the kind of signal says anything about what matters."""
        return bool(self.side.any() or np.isfinite(self.given).any())

    def around(self, normal: Floats) -> Floats:
        """The least change from `normal` that matters."""
        with np.errstate(over="ignore"):
            in_logarithms = 2 * np.log1p(self.given * np.exp(-normal / 2))
        given = np.where(self.logarithmic, in_logarithms, self.given)
        return np.where(np.isnan(self.given), self.size + self.share * np.abs(normal), given)


_known = WeakKeyDictionary[FeatureSelection, Tolerances]()


def tolerances_of(profile: Profile, select: FeatureSelection) -> Tolerances:
    """Machines of one kind share their selections, and so these."""
    if select not in _known:
        _known[select] = _work_out(profile, select)
    return _known[select]


def _work_out(profile: Profile, select: FeatureSelection) -> Tolerances:
    places = {name: place for place, name in enumerate(profile.judged_series)}
    rows = []
    for column in (profile.layout.columns[index] for index in select.columns):
        channel = profile.machine.signals[column.channel]
        side, size, share, *sudden = (_of_waveform if column.waveform else _of_level)(
            column, channel
        )
        main = column.feature in (("variance",) if column.waveform else ("value", "mean"))
        given = channel.tolerance if main and channel.tolerance is not None else np.nan
        side = _SIDES[channel.direction] if channel.direction else side
        cools = quantity_of(channel.unit) is Quantity.TEMPERATURE
        kinds = cools, is_logarithmic(column), column.feature.startswith("band_"), main
        rows.append((side, size, share, given, *sudden, *kinds, places.get(column.series, -1)))
    return Tolerances(*map(np.array, zip(*rows, strict=True)))


def as_read(values: Floats, margins: Floats, logarithmic: Bools) -> Floats:
    """[..., 2]: main features and their margins, with a waveform's variance as its RMS."""
    rms = np.exp(values / 2, where=logarithmic, out=values.copy())
    above = np.where(logarithmic, rms * np.expm1(margins.clip(max=50) / 2), margins)
    return np.stack([rms, above], axis=-1)


_Entry = tuple[int, float, float, float, float]
_NOTHING_KNOWN = 0, 0.0, 0.0, np.inf, 0.0


def _of_level(column: Column, channel: Channel) -> _Entry:
    match quantity_of(channel.unit):
        case Quantity.TEMPERATURE:
            kelvin = per_kelvin(channel.unit)
            return 1, _KELVINS * kelvin, 0.0, _SUDDEN_KELVINS * kelvin, 0.0
        case Quantity.VIBRATION:
            return 1, 0.0, _VIBRATION_SHARE, 0.0, _SUDDEN_SHARE
        case Quantity.CURRENT:
            return 1, 0.0, _CURRENT_SHARE, 0.0, _SUDDEN_SHARE / 2
    return 0, 0.0, 0.0, 0.0, _SUDDEN_SHARE


def _of_waveform(column: Column, channel: Channel) -> _Entry:
    current = quantity_of(channel.unit) is Quantity.CURRENT
    overall = 2 * np.log1p(_CURRENT_SHARE) if current else _OVERALL
    if column.feature == "variance":
        return 1, overall, 0.0, -2 * np.log(_SUDDEN_SHARE), 0.0
    if column.feature in _AMPLITUDES:
        return 1, overall / 2, 0.0, -np.log(_SUDDEN_SHARE), 0.0
    if column.feature.startswith("band_"):
        return 1, _LOWEST_BAND if column.feature == "band_1" else _BAND, 0.0, np.inf, 0.0
    return (1, _KURTOSIS, 0.0, np.inf, 0.0) if column.feature == "kurtosis" else _NOTHING_KNOWN
