"""Serving every bus of a plant."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib import import_module
from threading import Event as Flag

from brinell.connectors.simulator.signals import played_by_bus
from brinell.connectors.sources.registry import open_source
from brinell.core.errors import InputError
from brinell.core.settings.plant import Plant

_SIMULATED = ("modbus", "opcua", "mqtt")
"""Each has a module here, whose `serving` yields a function that sends what is due."""
_TICK_SECONDS = 0.01


async def serve_plant(
    plant: Plant,
    stop: Flag,
    on_ready: Callable[[], None] = lambda: None,
    ahead: dict[str, float] | None = None,
) -> None:
    async with AsyncExitStack() as stack:
        ticks = []
        for name, played in played_by_bus(plant, ahead or {}).items():
            if (source := open_source(plant.buses[name]).NAME) in _SIMULATED:
                serving = import_module(f"{__package__}.{source}").serving
                ticks.append(
                    await stack.enter_async_context(serving(name, plant.buses[name], played))
                )
        if not ticks:
            raise InputError("no sensor has a bus, so there is no device to simulate")
        on_ready()
        while not stop.is_set():
            for tick in filter(None, ticks):
                await tick()
            await asyncio.sleep(_TICK_SECONDS if any(ticks) else 0.1)
