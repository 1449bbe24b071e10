"""The gateway process of one line, and the parts of it that a one-box monitor uses too."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Event as Flag

from starlette.applications import Starlette

from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.inputs.wire import Codec
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.kafka.forwarder import Forwarder
from brinell.connectors.metrics.pipeline import Pipeline
from brinell.connectors.sources.flow_input import DeviceInput
from brinell.connectors.sources.line import check_readable, zero_counts
from brinell.connectors.sources.mqtt.settings import MqttBus
from brinell.connectors.spool.queue import Spool
from brinell.connectors.spool.writer import SpoolWriter
from brinell.connectors.state_folder import StateFolder
from brinell.connectors.web import server
from brinell.core.errors import InputError
from brinell.core.outcomes import Event
from brinell.core.settings.plant import Plant
from brinell.flows import gateway as flow
from brinell.models.profile import Profile
from brinell.runtime.service import in_thread, in_thread_until_done
from brinell.runtime.serving import Serving

log = logging.getLogger(__name__)


def gateway(plant: Plant, line: str, stop: Flag, serving: Serving) -> None:
    assert plant.kafka
    check_readable(plant, line)
    state, topic = StateFolder(plant.state / line), plant.kafka.signals_topic(line)
    pipeline = Pipeline(line, "gateway", state.path, Rejects(state.rejects("gateway")))
    with ExitStack() as stack:
        stack.enter_context(state.held_by("gateway"))
        spool = stack.enter_context(open_spool(plant, state, "signals", pipeline))
        stack.enter_context(_serving(plant, pipeline, serving))
        pipeline.broker = stack.enter_context(forwarding(plant, spool, topic, pipeline, stop))
        stack.enter_context(polling(plant, spool, pipeline, stop))
        log.info("Publishing line %s to %s at %s", line, topic, plant.kafka.bootstrap)
        stop.wait()


@contextmanager
def _serving(plant: Plant, pipeline: Pipeline, serving: Serving) -> Iterator[None]:
    port = serving.port or plant.port(pipeline.line, gateway=True)
    try:
        listening = server.listen(serving.host, port)
    except InputError as error:
        if serving.port:
            raise
        log.warning("No metrics: %s", error)  # Which is no reason to leave the devices unread.
        yield
        return
    routes = [
        server.metrics_route(pipeline.metrics),
        *server.health_routes(pipeline.stuck, pipeline.unready),
    ]
    with server.serving(
        Starlette(routes=routes), serving.access(plant, pipeline.line, False), listening
    ):
        log.info("Metrics: http://%s:%d/metrics", serving.host, port)
        yield


def open_spool(plant: Plant, state: StateFolder, name: str, pipeline: Pipeline) -> closing[Spool]:
    pipeline.spools.append(Spool(state.spool(name), plant.spool_megabytes))
    return closing(pipeline.spools[-1])


def sync_spools(pipeline: Pipeline, _: list[Event]) -> None:
    """Before events are told, so that a power cut cannot take the samples that they rest on."""
    for spool in pipeline.spools:
        spool.sync()


@contextmanager
def polling(plant: Plant, spool: Spool, pipeline: Pipeline, stop: Flag) -> Iterator[None]:
    """Poll the line's devices into its spool."""
    line, settings = pipeline.line, plant.lines[pipeline.line]
    profiles = {name: Profile(line, name, each) for name, each in settings.machines.items()}
    pipeline.counts = zero_counts(plant, line)
    pipeline.writer = writer = SpoolWriter(spool, Codec(profiles))
    source, features_only = (
        DeviceInput(plant, line, stop, pipeline.counts, writer, pipeline.rejects),
        settings.publish == "features",
    )
    with in_thread(lambda: flow.gateway(source, profiles, writer, features_only), stop):
        yield


@contextmanager
def mqtt_events(
    plant: Plant, state: StateFolder, pipeline: Pipeline, stop: Flag
) -> Iterator[Spool | None]:
    """The spool whose events go to an MQTT broker, if a bus asks for them."""
    buses = [bus for bus in plant.buses.values() if isinstance(bus, MqttBus) and bus.events]
    if not buses:
        yield None
        return
    from brinell.connectors.outputs.mqtt_events import EventPublisher

    with open_spool(plant, state, "mqtt", pipeline) as spool:
        publisher, finished = EventPublisher(buses[0], pipeline.line, spool), Flag()
        with in_thread_until_done(lambda: publisher.run(finished), finished, stop):
            yield spool


@contextmanager
def forwarding(
    plant: Plant, spool: Spool, topic: str, pipeline: Pipeline, stop: Flag
) -> Iterator[Broker]:
    assert plant.kafka
    broker = Broker(plant.kafka, Flag())
    with in_thread_until_done(
        Forwarder(spool, broker, topic, pipeline.rejects).run, broker.stop, stop
    ):
        yield broker
