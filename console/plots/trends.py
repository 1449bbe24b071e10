"""What can be plotted of a machine over time, under the titles that its incidents use."""

from dataclasses import dataclass

import numpy as np

from brinell.connectors.store.schema import Records, Shape
from brinell.core.records import Floats, State
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.advisory.reasons import title
from brinell.models.analyses.diagnosis.trends import LINES
from brinell.models.analyses.iso_zones import ZONES, velocity_columns
from brinell.models.analyses.registry import measures
from brinell.models.features.layout import Column
from brinell.models.profile import Profile

NORMAL_WINDOWS = 500
"""Enough of a warm-up for a trend's normal range."""
_NORMAL_QUANTILES = 0.005, 0.5, 0.995


@dataclass(frozen=True)
class Trend:
    column: int
    series: str
    feature: str
    title: str
    unit: str
    squared: bool
    """The column holds a power, and a person reads its root."""
    main: bool
    """A series' level, RMS or velocity."""
    expected: int | None
    """Its place in `Assessed.expected`."""
    limits: dict[str, float]
    measure: str = ""
    """An analysis's measure, such as a fault line, that is read in place of the column."""

    @property
    def is_fault_line(self) -> bool:
        return any(self.measure == each.name for each in LINES.values())

    def stored(self, shape: Shape, records: Records) -> Floats:
        if not self.measure:
            return shape.features_of(records)[:, self.column]
        known = self.measure in (records.dtype.names or ())
        return records[self.measure].astype(float) if known else np.full(len(records), np.nan)

    def read(self, stored: Floats) -> Floats:
        return np.sqrt(np.abs(stored)) if self.squared else stored

    def normal_range(self, stored: Floats) -> Floats:
        """The low edge, median and high edge of these normal windows. NaN if they are too few."""
        known = self.read(stored[np.isfinite(stored)])
        return (
            np.quantile(known, _NORMAL_QUANTILES)
            if len(known) >= MIN_WARMUP
            else np.full(3, np.nan)
        )


def trends_of(profile: Profile) -> list[Trend]:
    """Each series' level or RMS, then the velocities, every other feature, and the fault lines."""
    layout, machine = profile.layout, profile.machine
    zoned = set(velocity_columns(profile))
    zones = {f"Zone {zone}": at for zone, at in zip(ZONES[1:], machine.iso.bounds, strict=True)}
    judged = {name: place for place, name in enumerate(profile.judged_series)}
    found = []
    for index, column in enumerate(layout.columns):
        if column.feature == "rms":
            continue  # It includes any offset, such as gravity. The monitor judges the variance.
        is_size = column.feature in (("variance",) if column.waveform else ("value", "mean"))
        squared = column.feature.startswith(("variance", "band_"))
        feature, signal = "rms" if squared else column.feature, machine.signals[column.channel]
        fixed = {"Lower limit": signal.min, "Upper limit": signal.max} if is_size else {}
        limits = {name: limit for name, limit in fixed.items() if limit is not None}
        words = {"channel": column.series, "feature": feature, "band_hz": _band(profile, column)}
        found.append(
            Trend(
                index,
                column.series,
                feature,
                title(words),
                signal.unit if squared else column.unit,
                squared,
                is_size or feature == "velocity_rms",
                judged.get(column.series) if is_size else None,
                limits | (zones if index in zoned else {}),
            )
        )
    found += [
        Trend(
            0,
            "",
            each.name,
            each.title,
            "",
            False,
            False,
            None,
            {},
            each.name,
        )
        for each in measures(profile)
        if each.title and not each.choices
    ]
    return sorted(found, key=lambda each: (not each.main, each.feature == "velocity_rms"))


def _band(profile: Profile, column: Column) -> list[float] | None:
    if not column.feature.startswith("band_"):
        return None
    sensors, number = profile.machine.sensors, int(column.feature.removeprefix("band_"))
    name = next(name for name, each in sensors.items() if column.channel in each.channels)
    features = profile.layout.feature_sets[name]
    edges = (features.edges[number - 1 : number + 1] - 1) * sensors[name].rate / features.length
    return [float(f"{edge:.4g}") for edge in edges]


def opening_trend(trends: list[Trend], reasons: list[State]) -> int:
    """The place of the first that is blamed, or else of the first that is judged: no context."""
    judged = (place for place, each in enumerate(trends) if each.expected is not None)
    return next(iter(blamed(trends, reasons)), next(judged, 0))


def blamed(trends: list[Trend], reasons: list[State]) -> dict[int, State]:
    """The place of each trend that these reasons name, in their order, with its first reason."""
    titled = {each.title: place for place, each in enumerate(trends)}
    of_series = {each.series: place for place, each in reversed(list(enumerate(trends)))}
    found: dict[int, State] = {}
    for reason in reasons:
        if (place := titled.get(title(reason), of_series.get(reason["channel"]))) is not None:
            found.setdefault(place, reason)
    return found
