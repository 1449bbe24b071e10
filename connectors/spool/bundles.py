"""Many small messages as one compressed row of a spool. docs/formats.md gives the layout."""

import json
import logging
import struct
from collections.abc import Iterator, Sequence

import numpy as np
import zstandard

from brinell.core.records import Ints

Entry = tuple[int, str, bytes]
"""A position, a machine and a payload."""
Row = tuple[int, str | None, bytes]
"""An entry, or a bundle: the position of its last message, no machine, and its bytes."""

_COUNT = struct.Struct("<I")
_FEWEST, _MOST, _SMALL_BYTES = 32, 8192, 512

log = logging.getLogger(__name__)


def rows_of(entries: Sequence[Entry]) -> Iterator[Row]:
    """For consecutive entries. Large messages hardly compress, and keep a row each."""
    for at in range(0, len(entries), _MOST):
        some = entries[at : at + _MOST]
        if len(some) >= _FEWEST and sum(len(each[2]) for each in some) < _SMALL_BYTES * len(some):
            yield some[-1][0], None, _bundle(some)
        else:
            yield from some


def count_of(row: Row) -> int:
    return 1 if row[1] is not None else int(_COUNT.unpack_from(row[2])[0])


def entries_of(row: Row) -> list[Entry]:
    """A bundle that fails its checksum has none, and the monitor finds their numbers missing."""
    last, machine, payload = row
    if machine is not None:
        return [(last, machine, payload)]
    try:
        return _unbundle(last, count_of(row), zstandard.decompress(payload[_COUNT.size :]))
    except (zstandard.ZstdError, struct.error, ValueError, MemoryError) as error:
        log.error("A spool's messages up to %d are damaged, and are left out (%s)", last, error)
        return []


def _groups(lengths: Ints, machines: Ints) -> list[list[int]]:
    """The messages of each length, with each machine's together. Neighbours then differ little."""
    order = np.lexsort((machines, lengths))
    return [each.tolist() for each in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)]


def _bundle(entries: Sequence[Entry]) -> bytes:
    numbers: dict[str, int] = {}
    machines = np.array([numbers.setdefault(each[1], len(numbers)) for each in entries], "<u2")
    lengths = np.array([len(each[2]) for each in entries], "<u4")
    parts = [json.dumps(list(numbers)).encode(), b"\n", machines.tobytes(), lengths.tobytes()]
    for group in _groups(lengths, machines):
        flat = np.frombuffer(b"".join(entries[at][2] for at in group), np.uint8)
        table = flat.reshape(len(group), lengths[group[0]])
        parts.append(np.diff(table, axis=0, prepend=np.uint8(0)).T.tobytes())
    frame = zstandard.ZstdCompressor(write_checksum=True).compress(b"".join(parts))
    return _COUNT.pack(len(entries)) + frame


def _unbundle(last: int, count: int, data: bytes) -> list[Entry]:
    text, _, data = data.partition(b"\n")
    names, payloads, offset = json.loads(text), [b""] * count, 6 * count
    machines = np.frombuffer(data, "<u2", count)
    lengths = np.frombuffer(data, "<u4", count, machines.nbytes)
    for group in _groups(lengths, machines):
        length = int(lengths[group[0]])
        steps = np.frombuffer(data, np.uint8, length * len(group), offset)
        table = np.cumsum(steps.reshape(length, len(group)), axis=1, dtype=np.uint8).T.tobytes()
        for row, at in enumerate(group):
            payloads[at] = table[row * length : (row + 1) * length]
        offset += len(steps)
    if offset != len(data):
        raise ValueError("its count is wrong")
    positions = range(last - count + 1, last + 1)
    return list(zip(positions, (names[n] for n in machines.tolist()), payloads, strict=True))
