"""A line's topic as the monitor's input.

Exactly once for the monitor's state: offsets live in its snapshot, not in a consumer group.
"""

import logging
import time

from bytewax.inputs import FixedPartitionedSource
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import CorruptRecordError, KafkaError

from brinell.connectors.intake import Intake, Reader
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.wire import RejectedError
from brinell.core.records import Message, State

_FETCH_BYTES = 2**23
_FETCH_MESSAGES = 20_000
_QUIET_SECONDS = 3

log = logging.getLogger(__name__)


class KafkaSource(FixedPartitionedSource[tuple[str, Message], State]):
    def __init__(self, broker: Broker, topic: str, partitions: int, intake: Intake) -> None:
        self._broker, self._topic, self._intake = broker, topic, intake
        self._partitions = partitions

    def list_parts(self) -> list[str]:
        return [str(number) for number in range(self._partitions)]

    def build_part(self, step_id: str, for_part: str, resume_state: State | None) -> Reader:
        same = resume_state and resume_state["topic"] == self._topic
        offset = resume_state["offset"] if resume_state and same else None
        partition = TopicPartition(self._topic, int(for_part))
        return _KafkaReader(self._broker, partition, self._intake, offset)


class _KafkaReader(Reader):
    def __init__(
        self, broker: Broker, partition: TopicPartition, intake: Intake, offset: int | None
    ) -> None:
        super().__init__(f"{partition.topic}[{partition.partition}]", intake)
        self._broker, self._partition, self._offset = broker, partition, offset
        self._consumer = broker.keep_trying(self._connect)
        self._heard, self._batch = time.monotonic(), 100

    def _connect(self) -> KafkaConsumer:
        consumer = KafkaConsumer(
            **self._broker.options,
            enable_auto_commit=False,
            metrics_enabled=False,
            auto_offset_reset="earliest",
            max_partition_fetch_bytes=_FETCH_BYTES,
            # Some servers ignore the fetch size, and a refused reply would stall for good.
            receive_message_max_bytes=2**31 - 1,
        )
        consumer.assign([self._partition])
        if self._offset is not None:
            consumer.seek(self._partition, self._offset)
        return consumer

    def fetch(self) -> list[tuple[int, bytes]]:
        assert self._consumer, "only a stop leaves it unconnected"
        try:
            records = self._consumer.poll(max_records=self._batch).get(self._partition, [])
        except CorruptRecordError as error:
            self._skip_damaged(self._consumer, error)
            return []
        except KafkaError as error:
            self._broker.failed(error)
            return []
        if not records and time.monotonic() - self._heard > _QUIET_SECONDS:
            self._check(self._consumer)
        if records:
            self._heard = time.monotonic()
            self._broker.answered()
            if self._offset not in (None, records[0].offset):
                log.warning(
                    "%s: offset %d is gone, so reading goes on from %d",
                    *(self.name, self._offset, records[0].offset),
                )
            self._offset = records[-1].offset + 1
            size = sum(record.serialized_value_size for record in records) / len(records)
            self._batch = int(min(_FETCH_MESSAGES, 1 + _FETCH_BYTES / max(size, 1)))
            newest = self._consumer.highwater(self._partition) or 0
            self.intake.lag[self.name] = max(0, newest - self._offset)
        return [(record.offset, record.value or b"") for record in records]

    def _check(self, consumer: KafkaConsumer) -> None:
        """An outage looks just like a quiet topic, so ask."""
        try:
            newest = consumer.end_offsets([self._partition], timeout_ms=1000)[self._partition]
        except KafkaError as error:
            self._broker.failed(error)
        else:
            self._broker.answered()
            self.intake.lag[self.name] = max(0, newest - (self._offset or newest))
        self._heard = time.monotonic()

    def _skip_damaged(self, consumer: KafkaConsumer, error: CorruptRecordError) -> None:
        """The client would raise for the same batch for ever, and does not give out its bytes."""
        offset = consumer.position(self._partition, timeout_ms=1000)
        if offset is not None:
            self.intake.reject(
                f"{self.name} at {offset}", b"", RejectedError("malformed", str(error))
            )
            self._offset = offset + 1
            consumer.seek(self._partition, self._offset)

    def snapshot(self) -> State:
        return {"version": 1, "topic": self._partition.topic, "offset": self._offset}

    def close(self) -> None:
        if self._consumer:
            self._consumer.close(autocommit=False, timeout_ms=1000)
