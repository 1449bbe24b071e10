"""One file of one sensor's samples, read as blocks in constant memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brinell.connectors.recordings import clock, columns
from brinell.connectors.recordings.tables import open_table, reading
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Block, Floats, Ints

_SINGLE = (pa.float32(), pa.float16(), pa.int16(), pa.uint16(), pa.int8(), pa.uint8())


class Recording:
    def __init__(self, path: Path, channels: Sequence[str] = (), rate: float | None = None) -> None:
        self.path = path
        self.jumps = 0
        """Jumps in the time column that have been read so far."""
        self.cut_short = False
        with reading(path):
            self._table = open_table(path)
            head = self._table.head()
            columns.check_header(head)
            self._time = columns.time_column(head)
            self._signals = columns.signal_columns(head, self._time, channels)
            self.channels = list(channels) or [name.strip() for name in self._signals]
            used = {self._time, *self._signals}
            self.ignored = [name for name in head.schema.names if name.strip() and name not in used]
            self._types = dict.fromkeys(self._signals, pa.float64())
            self.dated = False
            self.pace = clock.Pace(None, 0, None)
            if self._time:
                kind = head[self._time].type
                self.dated = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
                self._types[self._time] = clock.widest(kind)
                times = clock.nanoseconds(head[self._time].drop_null())
                self.pace = clock.measure(times)
                if not rate and clock.may_be_spreadsheet_days(times, self.pace.rate):
                    raise InputError(
                        f"column {self._time!r} looks like a spreadsheet's day numbers. Format it "
                        "as ISO 8601, or give --rate if it does hold seconds"
                    )

            self._notes = head.schema.metadata or {}
            self.unit = self._notes.get(b"unit", b"").decode()
            self._scale = self._noted(b"scale") or 1.0
            self.rate = self._settle_rate(rate)

    def _noted(self, key: bytes) -> float | None:
        try:
            return float(self._notes[key]) if key in self._notes else None
        except ValueError as error:
            raise InputError(f"its metadata {key.decode()} is not a number") from error

    def _settle_rate(self, given: float | None) -> float:
        period, measured = self._noted(b"sample_period_s"), self.pace.rate
        rate = given or self._noted(b"sample_rate_hz") or (1 / period if period else measured)
        if not rate:
            raise InputError("no time column shows the sample rate: give --rate HZ")
        if measured and not 2 / 3 < rate / measured < 3 / 2:
            raise InputError(
                f"column {self._time!r} shows {measured:g} Hz, not {rate:g} Hz. Correct the rate, "
                "or rename the column if it is not in seconds"
            )
        return rate

    @cached_property
    def rows(self) -> int:
        with reading(self.path):
            return self._table.count_rows()

    def batches(self) -> Iterator[tuple[Floats, Ints | None]]:
        """Physical samples, [channel, sample], with their times where the file has them."""
        try:
            with reading(self.path):
                for batch in self._table.batches(self._types):
                    if self._time and batch[self._time].null_count:
                        batch = self._without_empty_rows(batch)
                    if len(batch):
                        times = clock.nanoseconds(batch[self._time]) if self._time else None
                        yield self._samples(batch), times
        except InputError:
            self.cut_short = True
            raise

    def _without_empty_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        untimed = batch.filter(batch[self._time].is_null())
        if any(column.null_count < len(untimed) for column in untimed.columns):
            raise InputError(f"a row has values but no time: {untimed.to_pylist()[0]}")
        return batch.filter(batch[self._time].is_valid())

    def _samples(self, batch: pa.RecordBatch) -> Floats:
        single = all(batch[name].type in _SINGLE for name in self._signals)
        samples = np.empty((len(self._signals), len(batch)), np.float32 if single else np.float64)
        for row, name in zip(samples, self._signals, strict=True):
            column = batch[name]
            if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
                column = pc.cast(column, pa.float64())
            row[:] = column.to_numpy(zero_copy_only=False)
        if self._scale != 1:
            samples *= self._scale
        return samples

    def blocks(self, machine: str, sensor: str, split: bool = True) -> Iterator[list[Block]]:
        """Batches of blocks. With `split`, a jump in time starts a block that follows a gap."""
        period = SECOND / self.rate
        longest, done, last = 1.5 * max(period, self.pace.tick), 0, None
        for samples, times in self.batches():
            count = samples.shape[1]
            if times is None:
                yield [Block(machine, sensor, round(done * period), samples)]
                done += count
                continue
            steps = np.diff(times, prepend=times[0] if last is None else last)
            jumps = np.flatnonzero((steps > longest) | (steps < 0)).tolist()
            last = times[-1]
            self.jumps += len(jumps)
            yield [
                Block(machine, sensor, int(times[a]), samples[:, a:b], index > 0, stamps=times[a:b])
                for index, (a, b) in enumerate(pairwise([0, *(jumps if split else []), count]))
                if b > a
            ]
