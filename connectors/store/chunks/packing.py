"""A chunk's records as one Zstandard frame, and back. docs/formats.md gives the layout.

Bytes that are alike are put side by side first, since that is all that a compressor can see.
"""

import logging
import sqlite3
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from brinell.connectors.store.chunks.rounding import FEWEST_WINDOWS, round_calm
from brinell.connectors.store.schema import Records, Shape
from brinell.core.records import State

COLUMNS = "id, windows, packed, records"
"""What `records_of` needs of a row of `chunks`."""

Bytes = NDArray[np.uint8]
Row = sqlite3.Row | State

log = logging.getLogger(__name__)


def pack(shape: Shape, chunks: Records, rounding: bool) -> list[bytes]:
    """For [chunk, window] records, which it changes."""
    count, windows = chunks.shape
    features = _features(shape, chunks, rounding and windows >= FEWEST_WINDOWS)
    # Readings repeat whole, so their bytes stay together.
    readings = np.ascontiguousarray(chunks["exact"].transpose(0, 2, 1)).reshape(count, -1)
    chunks["end"] -= chunks["time"]
    chunks["time"] = np.diff(chunks["time"], axis=1, prepend=0)
    raw, (first, last) = chunks.view(np.uint8).reshape(count, windows, -1), _features_at(shape)
    rest = np.concatenate([raw[:, :, :first], raw[:, :, last:]], axis=2)
    changed = (rest[:, 1:] ^ rest[:, :-1]).transpose(0, 2, 1).reshape(count, -1)
    fixed = np.concatenate([rest[:, 0], changed, readings.view(np.uint8)], axis=1)
    # Rounded features are noise, where a chance match costs more than it saves. So it seeks few.
    search = {"min_match": 7, "hash_log": 6} if len(shape.rounded) > len(shape.exact) else {}
    compressor = zstandard.ZstdCompressor(
        compression_params=zstandard.ZstdCompressionParameters.from_level(
            1, source_size=fixed[0].nbytes + sum(map(len, features[0])), write_checksum=1, **search
        )
    )
    return [
        _frame(compressor, [head.tobytes() + first, *others])
        for head, (first, *others) in zip(fixed, features, strict=True)
    ]


def _frame(compressor: zstandard.ZstdCompressor, parts: list[bytes]) -> bytes:
    """Each part is a block of its own, which gets a code that fits its bytes."""
    if len(parts) == 1:
        return compressor.compress(parts[0])
    stream = compressor.compressobj(sum(map(len, parts)))
    blocks = [stream.compress(p) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for p in parts]
    return b"".join([*blocks, stream.flush()])


def _features(shape: Shape, chunks: Records, rounding: bool) -> list[list[bytes]]:
    values, width = chunks["rounded"], len(shape.rounded)
    if not width:
        return [[b""]] * len(chunks)
    if not rounding:
        return [[bytes(width) + _planes(each.T)] for each in values]
    found = round_calm(shape, chunks)
    # Small steps of either sign become small positive numbers, whose upper byte is 0.
    steps = ((found.steps << 1) ^ (found.steps >> 15)).transpose(0, 2, 1)
    return [
        [
            applies.tobytes()
            + _planes(values[at].T[~applies])
            + _planes(found.step[at, applies])
            + _planes(found.base[at, applies]),
            _planes(steps[at, applies & shape.is_level]),
            _planes(steps[at, applies & ~shape.is_level]),
        ]
        for at, applies in enumerate(found.applies)
    ]


def _planes(values: NDArray[np.generic]) -> bytes:
    """Every value's first byte, then every value's second, and so on."""
    return np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _features_at(shape: Shape) -> tuple[int, int]:
    """The bytes of a record that hold `exact` and `rounded`, which lie side by side."""
    assert shape.dtype.fields
    first = shape.dtype.fields["exact"][1]
    return first, first + shape.dtype["exact"].itemsize + shape.dtype["rounded"].itemsize


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._left = np.frombuffer(data, np.uint8)

    def take(self, size: int) -> Bytes:
        taken, self._left = self._left[:size], self._left[size:]
        return taken

    def planes(self, kind: str, *lengths: int) -> NDArray[Any]:
        size, count = np.dtype(kind).itemsize, int(np.prod(lengths))
        planes = self.take(size * count).reshape(size, count)
        return np.stack(list(planes), axis=1).view(kind).reshape(lengths)


def unpack(shape: Shape, frame: bytes, windows: int) -> Records:
    data, (first, last) = _Cursor(zstandard.decompress(frame)), _features_at(shape)
    size = shape.dtype.itemsize - (last - first)
    rest = np.vstack([data.take(size), data.take(size * (windows - 1)).reshape(size, -1).T])
    rest = np.bitwise_xor.accumulate(rest, axis=0)
    records = np.empty(windows, shape.dtype)
    raw = records.view(np.uint8).reshape(windows, -1)
    raw[:, :first], raw[:, last:] = rest[:, :first], rest[:, first:]
    records["time"] = np.cumsum(records["time"])
    records["end"] += records["time"]
    readings = data.take(8 * windows * len(shape.exact)).copy().view("<f8")
    records["exact"] = readings.reshape(len(shape.exact), windows).T
    if width := len(shape.rounded):
        applies, values = data.take(width).astype(bool), np.empty((width, windows), np.float32)
        count = int(applies.sum())
        values[~applies] = data.planes("<f4", width - count, windows)
        step, base = data.planes("<f4", count, 1), data.planes("<i4", count, 1)
        steps, is_level = np.empty((count, windows), np.int32), shape.is_level[applies]
        for some in (is_level, ~is_level):
            steps[some] = data.planes("<u2", int(some.sum()), windows)
        steps = ((steps >> 1) ^ -(steps & 1)) + base
        values[applies] = steps.astype(np.float32) * step
        records["rounded"] = values.T
    return records


def records_of(shape: Shape, row: Row) -> bytes:
    """A row's records, one after another. A frame that fails its checksum has none."""
    if not row["packed"]:
        return bytes(row["records"])
    try:
        return unpack(shape, row["records"], row["windows"]).tobytes()
    except (zstandard.ZstdError, ValueError, MemoryError) as error:
        log.warning("The store's chunk %d is damaged, and is left out (%s)", row["id"], error)
        return b""
