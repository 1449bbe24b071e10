"""A consumer that gets past any batch it cannot unpack.

After such a batch, kafka-python's own `poll` never returns, and its error names no offset.
"""

import gzip
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import lz4.frame
import zstandard
from kafka import KafkaConsumer
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecordBatch

MAX_UNPACKED = 2**26
"""Bytes that one batch may unpack to. A fetch is left once it has given as much."""
_OPENERS: dict[int, Any] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: zstandard.open,
}
"""Snappy cannot shrink anything more than about twenty times."""


@dataclass(frozen=True)
class Unreadable:
    """Comes in place of the batch's records."""

    topic: str
    partition: int
    offset: int
    problem: str
    timestamp: int = -1
    serialized_value_size: int = 0


class _Batches:
    """Remembers the batch that is being unpacked."""

    def __init__(self, records: Any) -> None:
        self._records, self.current, self._unpacked = records, None, 0

    def next_batch(self) -> Any:
        self.current = None
        if self._unpacked > MAX_UNPACKED:  # The client fetches the rest again.
            return None
        self.current = self._records.next_batch()
        if (size := _unpacked_size(self.current)) > MAX_UNPACKED:
            raise ValueError(f"it holds more than {MAX_UNPACKED // 2**20} MB")
        self._unpacked += size
        return self.current


def _unpacked_size(batch: Any) -> int:
    """Of a compressed batch, up to just past the limit. The client would unpack it all at once."""
    if isinstance(batch, DefaultRecordBatch) and (opener := _OPENERS.get(batch.compression_type)):
        packed = io.BytesIO(batch._buffer[batch.HEADER_STRUCT.size :])
        with suppress(Exception), opener(packed, "rb") as file:  # The client reports any damage.
            return int(file.seek(MAX_UNPACKED + 1))
    return 0


class _Records(Fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self, partition: Any, records: Any, *rest: Any) -> Iterator[Any]:
        batches = _Batches(records)
        try:
            yield from super()._unpack_records(partition, batches, *rest)
        except Exception as error:  # Each codec has errors of its own.
            batch: Any = batches.current
            offset = max(
                self.next_fetch_offset, self.fetch_offset, getattr(batch, "base_offset", 0)
            )
            # A wrong checksum casts doubt on the batch's length too, so then go one at a time.
            damaged = "failed crc check" in str(error)
            following = 0 if damaged else getattr(batch, "next_offset", 0)
            self.next_fetch_offset = max(offset + 1, following)
            problem = (
                "its checksum is wrong" if damaged else f"its batch cannot be unpacked: {error}"
            )
            yield Unreadable(partition.topic, partition.partition, offset, f"{problem:.300}")
            self.drain()


def tolerant_consumer(**options: Any) -> KafkaConsumer:
    consumer = KafkaConsumer(**options)
    consumer._fetcher.PartitionRecords = _Records
    return consumer
