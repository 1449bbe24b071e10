"""The features that detectors watch, on the scale where their noise is about normal."""

from functools import lru_cache

import numpy as np

from brinell.core.records import Bools, Floats, Ints, Rows
from brinell.models.features.layout import Column, Layout
from brinell.models.numerics.compiled import compiled

BAND_FLOOR = 1e-6
"""A band 60 dB under its channel holds only leakage and rounding."""

_POSITIVE = ("variance", "rms", "peak", "peak_to_peak", "kurtosis", "band", "rwe", "factor")


def watched_by_default(column: Column) -> bool:
    if column.waveform:  # Nothing here moves with a sensor's offset.
        return column.feature in ("variance", "kurtosis") or column.feature.startswith("band_")
    return column.feature in ("value", "mean", "peak_to_peak")


def is_logarithmic(column: Column) -> bool:
    parts = {column.feature, *column.feature.split("_")}
    return column.waveform and not parts.isdisjoint(_POSITIVE)


class FeatureSelection:
    """Levels stay as they are. A waveform's energies become logarithms, so a gain only shifts."""

    def __init__(self, layout: Layout, columns: list[int]) -> None:
        self.columns: Ints = np.array(columns)
        watched = [layout.columns[i] for i in columns]
        self.logarithmic: Bools = np.array([is_logarithmic(column) for column in watched])
        self._channels = layout.channel_of[self.columns]
        variance = {layout.columns[i].series: i for i in layout.find("variance")}
        self._floors = np.array(
            [variance[c.series] if c.feature.startswith("band_") else -1 for c in watched]
        )

    def __call__(self, rows: Rows) -> Floats:
        """NaN stands for whatever is not known, a faulty sensor's features included."""
        seen = np.empty((len(rows), len(self.columns)))
        plan = self.columns, self._channels, self._floors, self.logarithmic
        _look(rows.features, rows.trusted, plan, seen)
        return seen

    def undo(self, seen: Floats) -> Floats:
        """Back to the features' own scale."""
        return np.asarray(np.exp(seen.clip(max=700), out=seen.copy(), where=self.logarithmic))


@lru_cache(maxsize=256)
def shared_selection(layout: Layout, *columns: int) -> FeatureSelection:
    """One for all the machines that share the layout."""
    return FeatureSelection(layout, list(columns))


@compiled
def _look(
    features: Floats, trusted: Bools, plan: tuple[Ints, Ints, Ints, Bools], out: Floats
) -> None:
    columns, channels, floors, logarithmic = plan
    for row in range(len(out)):
        for i in range(len(columns)):
            value = features[row, columns[i]]
            if floors[i] >= 0:
                value += BAND_FLOOR * features[row, floors[i]]
            if logarithmic[i]:
                value = np.log(value)
            # Beyond these sizes, squares of ratios would leave the range of a float.
            usable = trusted[row, channels[i]] and abs(value) < 1e40
            out[row, i] = value * (abs(value) > 1e-40) if usable else np.nan
