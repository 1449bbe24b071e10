"""Minute and hour summaries of stored windows.

A summary holds its worst window whole, so that a timeline drawn from summaries hides no alarm. It
also counts its windows and alarms, and has the least, mean and greatest level of each channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.connectors.store.chunks import packing
from brinell.connectors.store.schema import Records, Shape, severity
from brinell.core.records import SECOND, Floats, Ints

COLUMNS = f"coalesce(source, id) AS source, written, first, last, alarms, levels, {packing.COLUMNS}"
"""What `Summaries.read` needs of each row of `chunks`."""


@dataclass(frozen=True)
class Summaries:
    """Arrays with an entry for each summary. A whole window is a summary of one."""

    worst: Records
    first: Ints
    last: Ints
    windows: Ints
    alarms: Ints
    levels: Floats
    """[summary, 4, level]: the count of known values, and their least, mean and greatest."""
    source: Ints
    """The id of the earliest chunk that went into it."""
    written: Ints

    @classmethod
    def read(cls, shape: Shape, rows: Sequence[packing.Row]) -> "Summaries":
        parts = [packing.records_of(shape, row) for row in rows]
        records = np.frombuffer(b"".join(parts), shape.dtype)
        counts = [len(part) // shape.dtype.itemsize for part in parts]

        def column(name: str) -> NDArray[Any]:
            return np.repeat([row[name] for row in rows], counts)

        values = shape.features_of(records)[:, shape.levels]
        values[~np.isfinite(values)] = np.nan
        levels = np.stack([~np.isnan(values), values, values, values], axis=1)
        stored = [row["levels"] for row in rows if row["levels"] is not None]
        whole = np.repeat([row["levels"] is None for row in rows], counts)
        levels[~whole] = np.frombuffer(b"".join(stored), "<f4").reshape(
            len(stored), *levels.shape[1:]
        )
        return cls(
            records,
            np.where(whole, records["time"], column("first")),
            np.where(whole, records["time"], column("last")),
            np.where(whole, 1, column("windows")),
            np.where(whole, records["alarm"], column("alarms")),
            levels,
            column("source"),
            column("written"),
        )

    @classmethod
    def join(cls, parts: Sequence["Summaries"]) -> "Summaries":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __getitem__(self, index: NDArray[Any]) -> "Summaries":
        return Summaries(*(getattr(self, each.name)[index] for each in fields(self)))

    def combine(self, seconds: int, *apart: NDArray[Any]) -> "Summaries":
        """One for each interval of this length, and each distinct value of the `apart` arrays."""
        keys = np.stack([self.first // (seconds * SECOND), *apart])
        order = np.lexsort((-severity(self.worst), *keys[::-1]))
        keys = keys[:, order]
        starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))

        def each(how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
            return how.reduceat(values[order], starts)

        count, least, mean, greatest = self.levels.transpose(1, 0, 2)
        total, count = each(np.add, np.where(count > 0, count * mean, 0)), each(np.add, count)
        mean = total / np.where(count > 0, count, np.nan)
        return Summaries(
            self.worst[order[starts]],
            each(np.minimum, self.first),
            each(np.maximum, self.last),
            each(np.add, self.windows),
            each(np.add, self.alarms),
            np.stack([count, each(np.fmin, least), mean, each(np.fmax, greatest)], axis=1),
            each(np.minimum, self.source),
            each(np.maximum, self.written),
        )

    def columns(self) -> dict[str, list[Any]]:
        """As rows of `chunks`."""
        plain = "first", "last", "windows", "alarms", "source", "written"
        with np.errstate(over="ignore"):
            levels = self.levels.astype("<f4")
        return {
            **{name: getattr(self, name).tolist() for name in plain},
            **{name: self.worst[name].tolist() for name in ("condition", "phase")},
            "worst": severity(self.worst).tolist(),
            "records": [each.tobytes() for each in self.worst],
            "levels": [each.tobytes() for each in levels],
        }
