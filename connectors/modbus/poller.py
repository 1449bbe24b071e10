"""Polling every sensor of a line on schedule. A device that fails delays no other bus."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from threading import Event as Flag

from brinell.connectors.modbus.link import DeviceError, Link
from brinell.connectors.modbus.samplers import Sampler, make_sampler
from brinell.core.errors import InputError
from brinell.core.plant import Plant
from brinell.core.records import SECOND, Block

_MAX_BACKOFF_SECONDS = 10
_MAX_HOLD_SECONDS = 30
_TICK_SECONDS = 0.05

log = logging.getLogger(__name__)


class _InOrder:
    """Holds a machine's lead blocks until the other sensors' samples up to their end are out."""

    def __init__(self, lead: str, followers: list[Sampler], out: Callable[[Block], None]) -> None:
        self._lead, self._followers, self._out = lead, followers, out
        self._held: deque[tuple[Block, float, float]] = deque()

    def add(self, block: Block, rate: float) -> None:
        if block.sensor == self._lead and self._followers:
            end = block.time + (block.samples.shape[1] - 1) * SECOND / rate
            self._held.append((block, end, time.monotonic() + _MAX_HOLD_SECONDS))
        else:
            self._out(block)
        self.release()

    def release(self, everything: bool = False) -> None:
        while self._held:
            block, end, deadline = self._held[0]
            through = min(each.pending or time.time_ns() for each in self._followers)
            if end >= through and time.monotonic() < deadline and not everything:
                return
            self._held.popleft()
            self._out(block)


def check_pollable(plant: Plant, line: str) -> None:
    machines = plant.lines[line].machines
    unread = [
        f"lines.{line}.machines.{machine}.sensors.{name}"
        for machine in machines
        for name, sensor in machines[machine].sensors.items()
        if sensor.bus is None
    ]
    if unread:
        raise InputError(f"{unread[0]}.bus: this key is needed to read the sensor: add it")


async def poll_line(plant: Plant, line: str, out: Callable[[Block], None], stop: Flag) -> None:
    links = {name: Link(bus) for name, bus in plant.buses.items()}
    orders, tasks = [], []
    async with asyncio.TaskGroup() as group:
        for name, machine in plant.lines[line].machines.items():
            samplers = [
                make_sampler(name, key, sensor, links[sensor.bus or ""])
                for key, sensor in machine.ordered_sensors.items()
            ]
            orders.append(_InOrder(machine.lead_name, samplers[1:], out))
            tasks += [group.create_task(_keep_polling(each, orders[-1])) for each in samplers]
        while not stop.is_set():
            await asyncio.sleep(_TICK_SECONDS)
            for order in orders:
                order.release()
        for task in tasks:
            task.cancel()
    for order in orders:
        order.release(everything=True)
    for link in links.values():
        link.close()


async def _keep_polling(sampler: Sampler, order: _InOrder) -> None:
    sensor = sampler.sensor
    where = f"device {sensor.device_id} on {sampler.link.bus.endpoint}"
    who = f"{sampler.machine}/{sampler.name} ({where})"
    due, on_time, failures = time.monotonic(), False, 0
    # pymodbus can turn a cancellation into an error of its own, so ask the task as well.
    while (task := asyncio.current_task()) and not task.cancelling():
        try:
            block = await sampler.poll(on_time)
        except DeviceError as error:
            if not failures:
                log.warning("%s: %s. Trying until it answers", who, error)
            failures, on_time, sampler.pending = failures + 1, False, None
            due = time.monotonic() + min(0.1 * 2 ** min(failures, 10), _MAX_BACKOFF_SECONDS)
        else:
            if failures:
                log.info("%s answers again", who)
            if block:
                order.add(block, sensor.rate)
            # A poll may start up to half an interval late; later than that, it is skipped.
            late = (time.monotonic() - due) / sampler.interval
            skipped = max(0, math.ceil(late - 1.5))
            due += (1 + skipped) * sampler.interval
            failures, on_time = 0, not skipped
        if not task.cancelling():
            await asyncio.sleep(due - time.monotonic())
