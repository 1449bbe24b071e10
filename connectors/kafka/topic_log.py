"""A line's topic as the monitor's input. Offsets live in the snapshot, not in a consumer group."""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from threading import Event as Flag
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.inputs.wire import RejectedError
from brinell.connectors.kafka.batches import Unreadable, tolerant_consumer
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.kafka.partitions import Partition, take_in_order
from brinell.connectors.kafka.topic_admin import Layout, TopicFollower
from brinell.core.records import State

_FETCH_BYTES = 2**23
_BATCH_MESSAGES, _MESSAGES_A_MACHINE = 10_000, 8
"""A larger batch would not stay in the cache. But a line must gain by it when it falls behind."""
_CHECK_SECONDS = 3
_ASK_MS = 2000
_IDLE_MS, _ANSWER_MS, _BEHIND_MS = 5, 25, 50
"""How long to wait for a fetch. Short, since with a server that answers at once a poll spins."""
_BYTES_A_MS = 40_000
"""A busy line's answer is given longer, as if it came at this rate."""

log = logging.getLogger(__name__)


class TopicLog:
    """It never waits long for the broker, so that the machines' states show while that is away."""

    def __init__(self, broker: Broker, topic: str, rejects: Rejects, machines: int = 1) -> None:
        self._most = max(_BATCH_MESSAGES, _MESSAGES_A_MACHINE * machines)
        self._broker, self._topic, self._rejects = broker, topic, rejects
        self.lag = self.expired = 0
        self.caught_up = Flag()
        """Set once the flow has had all that the topic held at the start."""
        self._first_ends: dict[int, int] = {}
        self._follower = TopicFollower(broker, topic)
        self._consumer: KafkaConsumer | None = None
        self._partitions = defaultdict[int, Partition](Partition)
        self._assigned: dict[TopicPartition, Partition] = {}
        self._leaderless = frozenset[int]()
        self._records: list[Any] = []
        self._check_at, self._failing = 0.0, False
        self._usual_size, self._last_bytes = float(2**19), 0

    def resume(self, state: State | None) -> None:
        if state and state["topic"] == self._topic:
            for number, offset in state["offsets"].items():
                self._partitions[number] = Partition(
                    offset, state.get("newest", {}).get(number, -1)
                )
        self._follower.start()

    def fetch(self, size: int, wait: float) -> list[bytes]:
        self._records = []
        if not self.caught_up.is_set() and self._has_passed_first_ends():
            self.caught_up.set()
        if (layout := self._follower.layout) is None:
            time.sleep(wait)
            return []
        try:
            if time.monotonic() > self._check_at:
                self._check(layout)
            if self._consumer:
                self._read(self._consumer, size)
            else:
                time.sleep(wait)
        except OffsetOutOfRangeError:
            self._check_at = 0
            time.sleep(wait)
        except (KafkaError, OSError) as error:
            self._failing = True
            self._broker.failed(error)
            time.sleep(wait)
        self.lag = sum(each.lag for each in self._assigned.values())
        for record in (each for each in self._records if type(each) is Unreadable):
            self._rejects.keep(_place(record), b"", RejectedError("malformed", record.problem))
        self._records = [each for each in self._records if type(each) is not Unreadable]
        return [record.value or b"" for record in self._records]

    def _has_passed_first_ends(self) -> bool:
        return bool(self._assigned) and all(
            each.checked and (each.offset or 0) >= min(each.end, self._first_ends[name.partition])
            for name, each in self._assigned.items()
        )

    def _read(self, consumer: KafkaConsumer, size: int) -> None:
        """The client fetches ahead, so its first answer may be as old as the last batch."""
        is_first, answer_ms, room = True, _ANSWER_MS + self._last_bytes // _BYTES_A_MS, size
        while size > 0 and len(self._records) < self._most:
            is_idle = is_first and not self._last_bytes
            timeout = max(_BEHIND_MS * bool(self.lag), _IDLE_MS if is_idle else answer_ms)
            read = self._poll(consumer, size, timeout)
            self._records += take_in_order(list(self._assigned.values()))
            size, self.lag = size - read, sum(each.lag for each in self._assigned.values())
            if not read or (not is_first and self.lag * self._usual_size < _FETCH_BYTES / 8):
                break
            is_first = False
        self._last_bytes = min(room - size, _FETCH_BYTES)

    def _poll(self, consumer: KafkaConsumer, size: int, timeout_ms: int) -> int:
        """The bytes that came."""
        most = int(min(self._most, 1 + max(size, _FETCH_BYTES) / self._usual_size))
        paused = consumer.paused()
        for name, partition in self._assigned.items():
            # While its records wait for another partition's, no more are fetched.
            if (bool(partition.waiting) or not partition.checked) != (name in paused):
                (consumer.resume if name in paused else consumer.pause)(name)
        polled, read, count = consumer.poll(timeout_ms, most), 0, 0
        for name, partition in self._assigned.items():
            if not partition.lag:
                partition.moved = time.monotonic()
            partition.highwater = consumer.highwater(name) or 0
            if records := polled.get(name):
                partition.waiting += records
                partition.position, partition.moved = records[-1].offset + 1, time.monotonic()
                partition.newest = max(partition.newest, *(each.timestamp for each in records))
                read += sum(record.serialized_value_size + 2 for record in records)
                count += len(records)
            # Transaction markers and aborted records take up offsets too.
            if partition.checked and (partition.position or 0) < partition.highwater:
                partition.position = consumer.position(name, timeout_ms=10) or partition.position
        if read:
            self._usual_size, self._failing = read / count, False
            self._broker.answered()
        return read

    def _connect(self, partitions: int) -> KafkaConsumer:
        self._disconnect()
        consumer = self._consumer = tolerant_consumer(
            **self._broker.options,
            enable_auto_commit=False,
            metrics_enabled=False,
            allow_auto_create_topics=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_bytes=_FETCH_BYTES,
            max_partition_fetch_bytes=_FETCH_BYTES,
            metadata_max_age_ms=30_000,
            # Some servers ignore the fetch size, and a refused reply would stall for good.
            receive_message_max_bytes=2**31 - 1,
        )
        numbers = range(partitions)
        self._partitions = defaultdict(Partition, {n: self._partitions[n] for n in numbers})
        self._assigned = {TopicPartition(self._topic, n): self._partitions[n] for n in numbers}
        consumer.assign(list(self._assigned))
        for name, partition in self._assigned.items():
            partition.checked = False
            consumer.seek(name, partition.position or 0)
        return consumer

    def _check(self, layout: Layout) -> None:
        """An outage looks just like a quiet topic, so ask. The topic may also have changed."""
        self._check_at = time.monotonic() + _ASK_MS / 1000 + _CHECK_SECONDS
        self._follower.offsets = self.snapshot()["offsets"]
        consumer, was_failing, self._failing = self._consumer, self._failing, False
        if consumer is None or layout.partitions != len(self._assigned):
            consumer = self._connect(layout.partitions)
        for number in sorted(layout.leaderless - self._leaderless):
            log.warning("%s[%d] has no leader, so its machines wait", self._topic, number)
        self._leaderless = layout.leaderless
        names = [name for name in self._assigned if name.partition not in layout.leaderless]
        try:
            starts, ends = (
                consumer.beginning_offsets(names, _ASK_MS),
                consumer.end_offsets(names, _ASK_MS),
            )
            firsts = consumer.offsets_for_times(dict.fromkeys(names, 0), _ASK_MS)
        except (KeyError, AttributeError) as error:  # It leaves out a partition with no leader.
            raise KafkaError(f"a partition of {self._topic} has no leader") from error
        remade = [self._align(consumer, n, starts[n], ends[n], firsts.get(n)) for n in names]
        self._check_at = time.monotonic() + _CHECK_SECONDS
        if any(remade):  # The client would hold the old topic's leaders to be the newer.
            self._disconnect()
            self._check_at = 0
        elif names and not was_failing:
            self._broker.answered()

    def _align(
        self, consumer: KafkaConsumer, name: TopicPartition, start: int, end: int, first: Any
    ) -> bool:
        """Move a partition's position to within what it has. True if it is a new partition."""
        partition, label = self._assigned[name], f"{name.topic}[{name.partition}]"
        position = start if partition.position is None else partition.position
        # If its first record is newer than all that were read, it is not the one that was read.
        is_other = first and first.offset < position and first.timestamp > partition.newest >= 0
        if remade := bool(is_other or position > end):
            log.warning("%s was made anew or cut back, so it is read again from %d", label, start)
            partition.newest = max(partition.newest, first.timestamp if first else -1)
            position, partition.highwater = start, 0
        elif position < start:
            self.expired += start - position
            log.warning(
                "%s: offsets %d to %d were gone before they were read. Reading goes on",
                *(label, position, start - 1),
            )
            position = start
        if position != partition.position or not partition.checked:
            consumer.seek(name, position)
            partition.moved = time.monotonic()
        partition.position, partition.end, partition.checked = position, end, True
        self._first_ends.setdefault(name.partition, end)
        return remade

    def locate(self, index: int) -> str:
        return _place(self._records[index])

    def snapshot(self) -> State:
        known = {n: each for n, each in self._partitions.items() if each.offset is not None}
        return {
            "topic": self._topic,
            "offsets": {number: each.offset for number, each in known.items()},
            "newest": {number: each.newest for number, each in known.items()},
        }

    def _disconnect(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            with suppress(KafkaError):
                consumer.close(autocommit=False, timeout_ms=1000)

    def close(self) -> None:
        self._follower.offsets = self.snapshot()["offsets"]
        self._follower.close()
        self._disconnect()


def _place(record: Any) -> str:
    return f"{record.topic}[{record.partition}] at {record.offset}"
