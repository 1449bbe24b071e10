"""The three ways that devices give samples: values, triggered captures and a ring buffer."""

import asyncio
import logging
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.connectors.modbus import registers
from brinell.connectors.modbus.link import DeviceError, Link
from brinell.connectors.modbus.registers import Read
from brinell.core.records import SECOND, Block
from brinell.core.sensors import Capture, Ring, Sensor

log = logging.getLogger(__name__)


class Sampler:
    interval: float
    """Seconds between polls."""

    def __init__(self, machine: str, name: str, sensor: Sensor, link: Link) -> None:
        self.machine, self.name, self.sensor, self.link = machine, name, sensor, link
        self.pending: int | None = None
        """The time of the earliest sample that is taken but not yet handed over."""
        self._channels = list(sensor.channels.values())

    async def poll(self, on_time: bool) -> Block | None:
        """`on_time` is whether the poll before this one ran and succeeded."""
        raise NotImplementedError

    async def _read(self, read: Read) -> registers.Registers:
        return await self.link.read(self.sensor.device_id, read)

    async def _read_buffers(self, spans: list[tuple[int, int]]) -> NDArray[Any]:
        values = []
        for channel in self._channels:
            reads = [read for span in spans for read in registers.plan_buffer(channel, *span)]
            words = np.concatenate([await self._read(read) for read in reads])
            values.append(registers.decode(words, channel.type, channel.order))
        return registers.as_samples(values, self._channels)


class ValueSampler(Sampler):
    def __init__(self, machine: str, name: str, sensor: Sensor, link: Link) -> None:
        super().__init__(machine, name, sensor, link)
        self.interval = 1 / sensor.rate
        self._reads = registers.plan_values(self._channels)
        where = [(r.table, r.address + i) for r in self._reads for i in range(r.count)]
        place = {register: index for index, register in enumerate(where)}
        self._places = [
            [place[each.table, (each.address or 0) + i] for i in range(each.width)]
            for each in self._channels
        ]

    async def poll(self, on_time: bool) -> Block:
        self.pending = taken = time.time_ns()
        words = np.concatenate([await self._read(read) for read in self._reads])
        values = [
            registers.decode(words[places], channel.type, channel.order)
            for channel, places in zip(self._channels, self._places, strict=True)
        ]
        self.pending = None
        samples = registers.as_samples(values, self._channels)
        return Block(self.machine, self.name, taken, samples, after_gap=not on_time)


class CaptureSampler(Sampler):
    _GRACE_SECONDS = 10

    def __init__(
        self, machine: str, name: str, sensor: Sensor, link: Link, capture: Capture
    ) -> None:
        super().__init__(machine, name, sensor, link)
        self.interval, self._capture = capture.every, capture

    async def poll(self, on_time: bool) -> Block:
        capture = self._capture
        self.pending = time.time_ns()
        await self.link.write(self.sensor.device_id, capture.trigger, capture.trigger_value)
        taken, duration = time.time_ns(), capture.samples / self.sensor.rate
        await asyncio.sleep(duration)
        deadline = time.monotonic() + duration + self._GRACE_SECONDS
        while not await self._is_ready():
            if time.monotonic() > deadline:
                raise DeviceError(f"status {capture.status} never became {capture.ready_value}")
            await asyncio.sleep(0.05)
        samples = await self._read_buffers([(0, capture.samples)])
        if not await self._is_ready():
            raise DeviceError("a new capture began while this one was being read")
        self.pending = None
        return Block(self.machine, self.name, taken, samples, after_gap=True)

    async def _is_ready(self) -> bool:
        status = await self._read(Read(self._capture.table, self._capture.status, 1))
        return bool(status[0] == self._capture.ready_value)


class RingSampler(Sampler):
    """Follows the device's counter. Sample n is at index n modulo the ring's size."""

    _SLACK = 0.25 * SECOND
    """How far the device's clock may lead or trail ours before its times are eased back."""
    _STEP = 5 * SECOND
    """A difference that no drift explains: a clock was set, or the device restarted."""

    def __init__(self, machine: str, name: str, sensor: Sensor, link: Link, ring: Ring) -> None:
        super().__init__(machine, name, sensor, link)
        self._ring, self._period = ring, SECOND / sensor.rate
        self.interval = min(ring.samples / sensor.rate / 4, max(0.1, min(sensor.period, 1.0)))
        self._next: int | None = None
        self._anchor = self._since_anchor = 0
        self._after_gap = True
        self._warned = False

    async def poll(self, on_time: bool) -> Block | None:
        asked, counter, now = time.time_ns(), await self._counter(), time.time_ns()
        if self._next is None:
            self._start_from(counter, now)
            return None
        first, size, start = self._next, self._ring.samples, self._next_time
        count = (counter - first) % 2**32
        reached = start + round(count * self._period)
        error = min(max(reached, asked), now) - reached  # The counter was read between the two.
        # Past 2^32, the index goes on smoothly only in a ring whose size divides it.
        if count > size or (counter < first and 2**32 % size):
            self._start_from(counter, now, "its ring buffer overran, or it restarted")
        elif count and abs(error) > self._STEP + self._period:
            self._start_from(counter, now, "its counter and this computer's clock disagree")
        elif count:
            head = min(count, size - first % size)
            samples = await self._read_buffers([(first % size, head), (0, count - head)])
            latest = await self._counter()
            if (latest - first) % 2**32 > size:
                self._start_from(latest, time.time_ns(), "its ring buffer overran during a read")
                return None
            block = Block(self.machine, self.name, start, samples, self._after_gap)
            self._next, self._after_gap = counter, False
            self._since_anchor += count
            if abs(error) > self._SLACK + self._period:
                self._anchor += round(np.sign(error) * min(abs(error), count * self._period / 20))
            self.pending = self._next_time
            return block
        return None

    @property
    def _next_time(self) -> int:
        return self._anchor + round(self._since_anchor * self._period)

    async def _counter(self) -> int:
        words = await self._read(Read(self._ring.table, self._ring.counter, 2))
        return int(registers.decode(words, "uint32", self._ring.order)[0])

    def _start_from(self, counter: int, now: int, cause: str = "") -> None:
        if cause and (not self._warned or self._since_anchor > 10 * self._ring.samples):
            log.warning("%s/%s: samples are missing: %s", self.machine, self.name, cause)
            self._warned = True
        # Whole microseconds, which every tool downstream can hold.
        self._next, self._anchor, self._since_anchor = counter, now // 1000 * 1000, 0
        self._after_gap, self.pending = True, self._anchor


def make_sampler(machine: str, name: str, sensor: Sensor, link: Link) -> Sampler:
    if sensor.ring:
        return RingSampler(machine, name, sensor, link, sensor.ring)
    if sensor.capture:
        return CaptureSampler(machine, name, sensor, link, sensor.capture)
    return ValueSampler(machine, name, sensor, link)
