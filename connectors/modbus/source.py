"""Polled blocks as a flow's input. At most once: a device keeps nothing to read again."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event as Flag

from bytewax.inputs import DynamicSource, StatelessSourcePartition

from brinell.connectors.intake import IDLE
from brinell.connectors.modbus.poller import poll_line
from brinell.core.plant import Plant
from brinell.core.records import Block, Message


class ModbusSource(
    DynamicSource[tuple[str, Message]], StatelessSourcePartition[tuple[str, Message]]
):
    """Polls on a thread of its own, so that the schedule does not wait for the disk."""

    def __init__(self, plant: Plant, line: str, stop: Flag) -> None:
        self._blocks: deque[Block] = deque()
        self._poll = lambda: asyncio.run(poll_line(plant, line, self._blocks.append, stop))

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "ModbusSource":
        self._polling = ThreadPoolExecutor(1, "modbus").submit(self._poll)
        return self

    def next_batch(self) -> list[tuple[str, Message]]:
        if self._polling.done() and not self._blocks:
            self._polling.result()
            raise StopIteration
        blocks = [self._blocks.popleft() for _ in range(len(self._blocks))]
        return [(block.machine, block) for block in blocks]

    def next_awake(self) -> datetime:
        return datetime.now(UTC) + IDLE
