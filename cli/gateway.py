"""brinell gateway"""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event as Flag

from brinell.cli.service import beside
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.kafka.forwarder import forward
from brinell.connectors.modbus.poller import check_pollable
from brinell.connectors.modbus.source import ModbusSource
from brinell.connectors.spool import Spool
from brinell.connectors.state import StateFolder
from brinell.core.errors import InputError
from brinell.core.plant import Kafka, Plant
from brinell.flows import gateway as flow
from brinell.models.profile import Profile

log = logging.getLogger(__name__)


def gateway(plant: Plant, line: str, stop: Flag) -> None:
    if plant.kafka is None:
        raise InputError(
            "the plant file names no broker. Add [kafka], or use brinell run, which then polls "
            "Modbus itself"
        )
    state, topic = StateFolder(plant.state / line), plant.kafka.signals_topic(line)
    check_pollable(plant, line)
    with (
        state.held_by("gateway"),
        forwarding(plant, plant.kafka, state.signals, topic, stop),
        polling(plant, line, state, stop),
    ):
        log.info("Publishing line %s to %s at %s", line, topic, plant.kafka.bootstrap)
        stop.wait()


@contextmanager
def polling(plant: Plant, line: str, state: StateFolder, stop: Flag) -> Iterator[None]:
    """Poll the line's devices into its spool."""
    settings = plant.lines[line]
    profiles = {name: Profile(line, name, each) for name, each in settings.machines.items()}
    source, features_only = ModbusSource(plant, line, stop), settings.publish == "features"
    with (
        closing(Spool(state.signals, plant.spool_megabytes)) as spool,
        beside(lambda: flow.gateway(source, profiles, spool, features_only), stop),
    ):
        yield


@contextmanager
def forwarding(plant: Plant, kafka: Kafka, path: Path, topic: str, stop: Flag) -> Iterator[None]:
    """Forward a spool until the block ends, so that what fills it can finish first."""
    finished = Flag()

    def work() -> None:
        try:
            forward(spool, Broker(kafka, finished), topic)
        finally:
            stop.set()

    with closing(Spool(path, plant.spool_megabytes)) as spool, beside(work, finished):
        yield
