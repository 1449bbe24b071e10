"""Which channel shows that a machine runs, and which are contexts, from its first rows alone.

It reads units and values, never names. A context is not judged, so a channel becomes one only on
good evidence.
"""

from dataclasses import dataclass

import numpy as np

from brinell.core.quantities import DAY, Quantity, quantity_of, to_celsius
from brinell.core.records import Bools, Floats
from brinell.core.settings.plant import Running

_REST_LEVELS = (0.05, 0.01)
"""Shares of a channel's working level under which it may be at rest."""
_SHORTEST_REST = 3
"""Rows, on average. Anything shorter is a dropout."""
_EXPLAINED = 0.5
"""The share of another channel's variance that a context must explain."""
_HOTTEST_AIR, _SELF_HEATING = 45.0, 5.0
"""In degC and K. Air is cooler than this, and a machine's parts are this much warmer than air."""
_POWERED = (Quantity.DRIVE, Quantity.CURRENT)


@dataclass(frozen=True)
class Readings:
    """A machine's slow channels at the same times. NaN is unknown."""

    values: dict[str, Floats]
    units: dict[str, str]
    period: float

    def of(self, *quantities: Quantity) -> list[str]:
        """In the order of `quantities`, and without those that are never known."""
        return [
            name
            for quantity in quantities
            for name, values in self.values.items()
            if quantity_of(self.units[name]) is quantity and np.isfinite(values).any()
        ]


def infer_running(readings: Readings) -> Running | None:
    """A channel that rests near zero while the others fall too.

    A speed, a power or a current needs no witness, and no stop among these rows.
    """
    powered = readings.of(*_POWERED)
    for name in [*powered, *readings.of(Quantity.SETTING, Quantity.UNKNOWN, Quantity.VIBRATION)]:
        above = _rest_level(readings.values[name])
        if above and (name in powered or _others_fall(readings, name, above)):
            return Running(channel=name, above=above)
    for name in powered:
        above = _rounded(_REST_LEVELS[0] * float(np.nanmedian(readings.values[name])))
        if 0 < above < np.nanquantile(readings.values[name], 0.01):
            return Running(channel=name, above=above)
    return None


def infer_contexts(readings: Readings, running: Running | None) -> list[str]:
    """What the machine is asked to do, and the temperature of the air around it."""
    count = len(next(iter(readings.values.values())))
    on = readings.values[running.channel] > running.above if running else np.ones(count, bool)
    if not on.any():
        return []
    found = readings.of(Quantity.DRIVE)
    found += [name for name in readings.of(Quantity.SETTING) if _explains(readings, name, on)]
    # With no unit to go by, a cause cannot be told from its effects, unless it shows the stops.
    unknown = readings.of(Quantity.UNKNOWN)
    if not found and running and running.channel in unknown:
        found = [running.channel] if _explains(readings, running.channel, on) else []
    # In less than a day, the air's temperature neither shows itself nor matters.
    if count * readings.period >= DAY:
        found += _ambient(readings, on, found)
    return found if len(found) < len(readings.values) else []


def _rounded(level: float) -> float:
    return float(f"{level:.2g}")


def _rest_level(values: Floats) -> float | None:
    """A level near zero under which readings pile up, and stay for a while."""
    working = float(np.nanquantile(values, 0.95))
    for above in (share * working for share in _REST_LEVELS):
        rests = np.abs(values) <= above
        just_above = np.count_nonzero((values > above) & (values <= 2 * above))
        stops = np.count_nonzero(rests & ~np.append(False, rests[:-1]))
        piled = rests.sum() > 3 * just_above and rests.sum() >= _SHORTEST_REST * stops
        if piled and np.mean(values < -above) < 0.01:
            return _rounded(above)
    return None


def _others_fall(readings: Readings, name: str, above: float) -> bool:
    on, falls = readings.values[name] > above, []
    for values in (each for other, each in readings.values.items() if other != name):
        working, resting = (values[rows & np.isfinite(values)] for rows in (on, ~on))
        if len(working) and len(resting):
            falls.append(np.median(resting) < np.quantile(working, 0.1))
    return any(falls) and bool(2 * sum(falls) >= len(falls))


def _shared_variance(first: Floats, second: Floats) -> float:
    known = np.isfinite(first) & np.isfinite(second)
    first, second = first[known], second[known]
    if not (len(first) and np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1] ** 2)


def _explains(readings: Readings, name: str, on: Bools) -> bool:
    """Whether it explains any other channel while the machine runs."""
    running = {key: values[on] for key, values in readings.values.items()}
    own = running.pop(name)
    return any(_shared_variance(own, each) > _EXPLAINED for each in running.values())


def _ambient(readings: Readings, on: Bools, demands: list[str]) -> list[str]:
    """The coldest temperature, if it could be the air's and the machine does not warm it."""
    celsius = {
        name: to_celsius(float(np.nanmedian(readings.values[name][on])), readings.units[name])
        for name in readings.of(Quantity.TEMPERATURE)
        if np.isfinite(readings.values[name][on]).any()
    }
    if len(celsius) < 2:
        return []
    coldest = min(celsius, key=celsius.__getitem__)
    warmer = np.median([each for name, each in celsius.items() if name != coldest])
    heating = [on.astype(float), *(readings.values[name] for name in demands)]
    warmed = any(_shared_variance(each, readings.values[coldest]) > _EXPLAINED for each in heating)
    is_air = celsius[coldest] < min(_HOTTEST_AIR, warmer - _SELF_HEATING) and not warmed
    return [coldest] if is_air else []
