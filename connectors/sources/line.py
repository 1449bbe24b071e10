"""Reading every bus of a line. A bus that fails delays no other."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Event as Flag
from typing import Any

from brinell.connectors.inputs.wire import RejectedError
from brinell.connectors.sources.protocol import Feed
from brinell.connectors.sources.registry import open_source
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Block
from brinell.core.settings.plant import Plant
from brinell.core.settings.sensors import Sensor

_MAX_HOLD_SECONDS = 30
_TICK_SECONDS = 0.05
_FURTHEST_AHEAD = 5 * SECOND
"""A block that ends later than this from now was stamped before the clock stepped back."""

Then = Callable[[], None]
Counts = dict[tuple[str, str], Counter[str]]
"""By the source's name and the machine's."""


def sensors_on(plant: Plant, bus: str) -> dict[str, Sensor]:
    return {f"{machine}/{name}": each for (_, machine, name), each in plant.sensors_on(bus).items()}


def check_readable(plant: Plant, line: str) -> None:
    for machine, settings in plant.lines[line].machines.items():
        for name, sensor in settings.sensors.items():
            if sensor.bus is None:
                key = f"lines.{line}.machines.{machine}.sensors.{name}.bus"
                raise InputError(f"{key}: this key is needed to read the sensor: add it")
    for bus in sorted(plant.lines[line].buses):
        open_source(plant.buses[bus]).check_capacity(bus, sensors_on(plant, bus))


def zero_counts(plant: Plant, line: str) -> Counts:
    sources = {name: open_source(plant.buses[name]) for name in plant.lines[line].buses}
    return {
        (source.NAME, name): Counter(dict.fromkeys(source.COUNTERS, 0))
        for name, machine in plant.lines[line].machines.items()
        for source in (sources[sensor.bus or ""] for sensor in machine.sensors.values())
    }


@dataclass(frozen=True)
class Spooling:
    """What the sources need of the spool besides a way in. `Feed` explains each."""

    when_spooled: Callable[[Then], None] = lambda then: then()
    reject: Callable[[str, bytes, RejectedError], None] = lambda where, payload, error: None
    origin: int = 0


class _InOrder:
    """Holds a machine's lead blocks until the other sensors' samples up to their end are out."""

    def __init__(self, lead: str, out: Callable[[Block], None], spooling: Spooling) -> None:
        self._lead, self._out, self._spooling = lead, out, spooling
        self.followers: list[Feed[Any]] = []
        self._held: deque[tuple[Then, float, float]] = deque()

    def add(self, block: Block, rate: float) -> None:
        if block.sensor == self._lead and self.followers:
            end = block.time + (block.samples.shape[1] - 1) * SECOND / rate
            self._held.append(
                (partial(self._out, block), end, time.monotonic() + _MAX_HOLD_SECONDS)
            )
        else:
            self._out(block)
        self.release()

    def when_spooled(self, then: Then) -> None:
        self._held.append((partial(self._spooling.when_spooled, then), 0, 0))
        self.release()

    def release(self) -> None:
        while self._held:
            pass_on, end, deadline = self._held[0]
            now = time.time_ns()
            may_wait = time.monotonic() < deadline and end < now + _FURTHEST_AHEAD
            if may_wait and any(end >= (each.pending() or now) for each in self.followers):
                return
            self._held.popleft()
            pass_on()


async def read_line(
    plant: Plant,
    line: str,
    out: Callable[[Block], None],
    stop: Flag,
    counts: Counts,
    spooling: Spooling | None = None,
) -> None:
    sources = {name: open_source(plant.buses[name]) for name in plant.lines[line].buses}
    spooling = spooling or Spooling()
    for source in sources.values():
        await source.load_credentials()
    orders, feeds = list[_InOrder](), defaultdict[str, list[Feed[Any]]](list)
    for name, machine in plant.lines[line].machines.items():
        orders.append(order := _InOrder(machine.lead_name, out, spooling))
        for key, sensor in machine.ordered_sensors.items():
            bus, emit = sensor.bus or "", partial(order.add, rate=sensor.rate)
            feed = Feed(name, key, sensor, emit, counts[sources[bus].NAME, name])
            feed.when_spooled, feed.reject = order.when_spooled, spooling.reject
            feed.origin = spooling.origin
            feeds[bus].append(feed)
            order.followers += [feed] if key != machine.lead_name else []
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(sources[bus].read(own)) for bus, own in feeds.items()]
        while not stop.is_set():
            await asyncio.sleep(_TICK_SECONDS)
            for order in orders:
                order.release()
        for order in orders:
            order.followers = []
            order.release()
        for task in tasks:
            task.cancel()
