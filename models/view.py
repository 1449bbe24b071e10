"""The features that a detector watches, on the scale where their noise is about normal."""

import numpy as np

from brinell.core.records import Floats, Rows
from brinell.models.layout import Column, Layout

BAND_FLOOR = 1e-6
"""A band 60 dB under its channel holds only leakage and rounding."""


def _watched(column: Column) -> bool:
    if column.waveform:  # Nothing here moves with a sensor's offset.
        return column.feature in ("variance", "kurtosis") or column.feature.startswith("band_")
    return column.feature in ("value", "mean", "peak_to_peak")


class View:
    """Levels stay as they are. A waveform's energies become logarithms, so a gain only shifts."""

    def __init__(self, layout: Layout) -> None:
        self.columns = np.array([i for i, each in enumerate(layout.columns) if _watched(each)])
        watched = [layout.columns[i] for i in self.columns]
        self.channels = layout.channel_of[self.columns]
        self.logarithmic = np.array([column.waveform for column in watched])
        variance = {layout.columns[i].series: i for i in layout.find("variance")}
        self._bands = np.flatnonzero([column.feature.startswith("band_") for column in watched])
        self._totals = np.array([variance[watched[i].series] for i in self._bands], int)

    def __call__(self, rows: Rows) -> Floats:
        """NaN stands for whatever is not known, a faulty sensor's features included."""
        seen = np.take(rows.features, self.columns, axis=1)
        if self.logarithmic.any():
            seen[:, self._bands] += BAND_FLOOR * rows.features[:, self._totals]
            with np.errstate(divide="ignore", invalid="ignore"):
                np.log(seen, out=seen, where=self.logarithmic)
        seen[(rows.faults[:, self.channels] > 0) | ~np.isfinite(seen)] = np.nan
        return seen
