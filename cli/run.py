"""brinell run"""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event as Flag

from bytewax.inputs import Source

from brinell.cli.gateway import forwarding, polling
from brinell.connectors.event_sinks import log_events, spool_events
from brinell.connectors.evidence import keep_evidence
from brinell.connectors.intake import Intake
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.kafka.source import KafkaSource
from brinell.connectors.metrics import Metrics, serving
from brinell.connectors.modbus.poller import check_pollable
from brinell.connectors.model_file import load_line
from brinell.connectors.spool import Spool
from brinell.connectors.spool_source import SpoolSource
from brinell.connectors.state import StateFolder
from brinell.connectors.wire import Codec
from brinell.core.plant import Plant
from brinell.core.records import Message, Outcome
from brinell.flows.monitor import monitor

log = logging.getLogger(__name__)


def run(
    plant: Plant,
    line: str,
    stop: Flag,
    host: str,
    port: int,
    record: Path | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    profiles = load_line(plant, line)
    if plant.kafka is None:
        check_pollable(plant, line)
    state = StateFolder(plant.state / line)
    intake = Intake(Codec(profiles), state.rejects, stop)
    metrics = Metrics(line, profiles, intake)
    sinks: list[Callable[[list[Outcome]], None]] = [
        metrics.write,
        partial(log_events, line),
        partial(keep_evidence, state.evidence, profiles),
    ]

    with ExitStack() as stack:
        stack.enter_context(state.held_by("monitor"))
        stack.enter_context(serving(metrics, host, port))
        if record:
            from brinell.connectors import results

            results.refuse_to_replace(record, "name another folder")
            sinks.append(stack.enter_context(results.Results(record, profiles, dated=True)).write)
        log.info("Monitoring line %s. Metrics: http://%s:%d/metrics", line, host, port)
        on_ready()

        source: Source[tuple[str, Message]]
        if kafka := plant.kafka:
            broker, topic = Broker(kafka, stop), kafka.signals_topic(line)
            partitions = broker.keep_trying(lambda: broker.partitions(topic))
            if partitions is None:
                return
            source = KafkaSource(broker, topic, partitions, intake)
            events = stack.enter_context(closing(Spool(state.events, plant.spool_megabytes)))
            sinks.append(partial(spool_events, line, events))
            stack.enter_context(
                forwarding(plant, kafka, state.events, kafka.events_topic(line), stop)
            )
        else:
            stack.enter_context(state.held_by("gateway"))
            signals = stack.enter_context(closing(Spool(state.signals, plant.spool_megabytes)))
            source = SpoolSource(signals, intake)
            stack.enter_context(polling(plant, line, state, stop))
        monitor(source, profiles, sinks, state.recovery(), plant.snapshot_seconds)
    log.info("Stopped")
