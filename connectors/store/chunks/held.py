"""Windows that wait in memory for the store, in the order in which they came.

Each write changes some pages of the indexes for every machine, however few its windows. So windows
wait until there are many, or until a snapshot or a reader needs them.
"""

import time
from dataclasses import dataclass

import numpy as np

from brinell.connectors.store.chunks.series import SeriesIndex
from brinell.connectors.store.schema import Records, Shape
from brinell.core.records import Ints

_FIRST_SECONDS, HELD_SECONDS = 30, 900
"""The longest wait doubles from the first, so that a new line soon has some history."""
MACHINE_BYTES, LINE_BYTES = 2**18, 2**26
"""Of records: for each machine on average, and in all."""


@dataclass(frozen=True)
class Batch:
    """Records of one layout, with the number of each one's series."""

    shape: Shape
    series: Ints
    records: Records
    """As opaque items, which NumPy copies many times faster than those with fields."""


class _Buffer:
    def __init__(self, shape: Shape) -> None:
        self._shape, self._series, self._records = shape, bytearray(), bytearray()

    def add(self, series: Ints, records: Records) -> None:
        self._series += series.astype(np.int64, copy=False).tobytes()
        self._records += np.ascontiguousarray(records).view(np.uint8).data

    def batch(self) -> Batch:
        """A view. Nothing can be added while it lasts."""
        records = np.frombuffer(self._records, f"V{self._shape.dtype.itemsize}")
        return Batch(self._shape, np.frombuffer(self._series, np.int64), records)

    def take(self, wanted: list[int]) -> Batch:
        """Copy some series, and mark their places with -1."""
        whole = self.batch()
        rows = np.flatnonzero(np.isin(whole.series, wanted))
        taken = Batch(self._shape, whole.series[rows], whole.records[rows])
        whole.series[rows] = -1
        return taken


class Held:
    def __init__(self, index: SeriesIndex) -> None:
        self._index = index
        self._buffers: dict[str, _Buffer] = {}
        self._bytes, self._since, self._seconds = 0, time.monotonic(), _FIRST_SECONDS
        self._most = min(LINE_BYTES, MACHINE_BYTES * len(index.shapes))

    def add(self, series: Ints, records: Records) -> None:
        if not len(records):
            return
        shape = self._index.shapes[self._index.known[series[0]].machine]
        if shape.layout not in self._buffers:
            self._buffers[shape.layout] = _Buffer(shape)
        self._buffers[shape.layout].add(series, records)
        self._bytes += records.nbytes

    @property
    def is_due(self) -> bool:
        return self._bytes >= self._most or time.monotonic() - self._since >= self._seconds

    def take(self, *machines: str) -> list[Batch]:
        """Those of these machines, or else of all. Records whose series is -1 were taken before."""
        if not machines:
            buffers, self._buffers = self._buffers, {}
            self._bytes, self._since = 0, time.monotonic()
            self._seconds = min(2 * self._seconds, HELD_SECONDS)
            return [buffer.batch() for buffer in buffers.values()]
        wanted = [at for at, each in enumerate(self._index.known) if each.machine in machines]
        layouts = {self._index.shapes[self._index.known[at].machine].layout for at in wanted}
        return [self._buffers[layout].take(wanted) for layout in layouts & self._buffers.keys()]
