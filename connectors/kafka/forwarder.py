"""From a spool to a topic, in order. At least once: a message leaves only when acknowledged.

One batch is in flight at a time, which bounds the producer's buffer; it has no bound of its own.
"""

import time
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from brinell.connectors.kafka.broker import Broker
from brinell.connectors.spool import Spool

_IDLE_SECONDS = 0.02
_SLOW_SECONDS = 5
_NEVER_MS = 2**31 - 1


def forward(spool: Spool, broker: Broker, topic: str) -> None:
    """Until the broker's stop flag is set. What cannot be delivered by then stays in the spool."""
    broker.keep_trying(lambda: _deliver(spool, broker, topic))


def _deliver(spool: Spool, broker: Broker, topic: str) -> None:
    broker.partitions(topic)
    # A message that expired could be overtaken by a later one, and then be taken for a duplicate.
    producer = KafkaProducer(
        **broker.options,
        delivery_timeout_ms=_NEVER_MS,
        max_block_ms=3000,
        batch_size=2**18,
        metrics_enabled=False,
    )
    try:
        last_call = False
        while not last_call:
            last_call = broker.stop.is_set()
            entries = spool.read(0)
            if not entries:
                broker.stop.wait(_IDLE_SECONDS)
                continue
            sent = [producer.send(topic, payload, key.encode()) for _, key, payload in entries]
            if not _acknowledged(producer, sent, broker):
                return
            broker.answered()
            spool.discard_through(entries[-1][0])
    finally:
        with suppress(KafkaError):
            producer.close(timeout=0)


def _acknowledged(producer: KafkaProducer, sent: list[Any], broker: Broker) -> bool:
    began = time.monotonic()
    while not all(future.is_done for future in sent):
        with suppress(KafkaTimeoutError):
            producer.flush(timeout=1)
        if time.monotonic() - began > _SLOW_SECONDS:
            broker.failed("no acknowledgement, so messages wait in the spool")
            if broker.stop.is_set():
                return False
    for future in sent:
        if future.failed():
            raise future.exception
    return True
