"""Numbers in 16-bit registers, and the requests that cover them. No socket is needed here."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.core.sensors import Channel, RegisterType, WordOrder

MAX_READ = 125

Registers = NDArray[np.uint16]


def _reorder(words: NDArray[Any], kind: RegisterType, order: WordOrder) -> NDArray[Any]:
    """To or from big-endian order: each swap is its own inverse."""
    words = words.astype(">u2").reshape(-1, np.dtype(kind).itemsize // 2)
    if order in ("CDAB", "DCBA"):
        words = words[:, ::-1]
    return np.ascontiguousarray(words.byteswap() if order in ("BADC", "DCBA") else words).ravel()


def decode(registers: Registers, kind: RegisterType, order: WordOrder) -> NDArray[Any]:
    return _reorder(registers, kind, order).view(np.dtype(kind).newbyteorder(">")).astype(kind)


def encode(values: NDArray[Any], kind: RegisterType, order: WordOrder) -> Registers:
    words = values.astype(np.dtype(kind).newbyteorder(">")).view(">u2")
    return _reorder(words, kind, order).astype(np.uint16)


def as_samples(values: list[NDArray[Any]], channels: list[Channel]) -> NDArray[Any]:
    """Keep 16-bit counts as they are, for the monitor to scale. Scale anything else here."""
    if len({each.type for each in channels}) == 1 and channels[0].width == 1:
        return np.stack(values)
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = [
            counts.astype(np.float64) * each.scale + each.offset
            for counts, each in zip(values, channels, strict=True)
        ]
    unscaled = all((each.type, each.scale, each.offset) == ("float32", 1, 0) for each in channels)
    return np.stack(values if unscaled else scaled)


@dataclass(frozen=True)
class Read:
    table: str
    address: int
    count: int


def plan_values(channels: Iterable[Channel]) -> list[Read]:
    """Join neighbouring fields, but never bridge a hole: a device may refuse the whole request."""
    reads: list[Read] = []
    for table, address, width in sorted((c.table, c.address or 0, c.width) for c in channels):
        last = reads[-1] if reads else None
        if last and last.table == table and address <= last.address + last.count:
            count = max(last.count, address + width - last.address)
            if count <= MAX_READ:
                reads[-1] = Read(table, last.address, count)
                continue
        reads.append(Read(table, address, width))
    return reads


def plan_buffer(channel: Channel, first: int, count: int) -> list[Read]:
    """Pages of a channel's buffer that split no sample."""
    page, width = MAX_READ // channel.width, channel.width
    return [
        Read(
            channel.table,
            (channel.address or 0) + at * width,
            min(page, first + count - at) * width,
        )
        for at in range(first, first + count, page)
    ]
