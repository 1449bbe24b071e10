"""Telling a broken sensor from a changed machine."""

import numpy as np

from brinell.core.records import SENSOR_FAULTS, Floats, Ints
from brinell.models.layout import Layout

MISSING, STUCK = SENSOR_FAULTS.index("missing"), SENSOR_FAULTS.index("stuck")


class FaultFinder:
    """A channel is missing when a sample is, and stuck when a waveform does not move at all."""

    def __init__(self, layout: Layout) -> None:
        self._channels = len(layout.channels)
        self._levels = np.array(layout.find("value", "mean"))
        self._firsts = np.flatnonzero(np.diff(layout.channel_of[self._levels], prepend=-1))
        spreads = [i for i in layout.find("variance") if layout.columns[i].waveform]
        self._spreads = np.array(spreads, int)
        self._waveforms, self._spread_firsts = np.unique(
            layout.channel_of[self._spreads], return_index=True
        )

    def find(self, features: Floats) -> Ints:
        faults = np.zeros((len(features), self._channels), np.uint8)
        if len(self._spreads):
            flat = features[:, self._spreads] == 0
            stuck = np.logical_and.reduceat(flat, self._spread_firsts, axis=1)
            faults[:, self._waveforms] = stuck * STUCK
        absent = ~np.isfinite(features[:, self._levels])
        faults[np.logical_or.reduceat(absent, self._firsts, axis=1)] = MISSING
        return faults
