"""The live monitor of one line, with recovery."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import bytewax.operators as op
from bytewax.dataflow import Dataflow

from brinell.connectors import snapshots
from brinell.connectors.clock_steps import UntilClockSteps
from brinell.connectors.inputs.log_reader import POSITION, LogReader
from brinell.connectors.outputs.sink import CHECKPOINT, ResultSink, ResultWriter
from brinell.core.errors import RestartError
from brinell.core.events import span_in_words
from brinell.core.records import Message, Packet
from brinell.core.settings.plant import Plant
from brinell.flows.chain import assess
from brinell.flows.execution import Cluster, execute
from brinell.models.profile import Profiles
from brinell.operators.keyed import SNAPSHOT
from brinell.operators.training import Trainer

_FORMATS = {"kafka": POSITION, "spool": POSITION, "results": CHECKPOINT}

log = logging.getLogger(__name__)


def check_snapshots(folder: Path) -> None:
    snapshots.check(folder, lambda step: _FORMATS.get(step, SNAPSHOT))


def monitor(
    plant: Plant,
    profiles: Profiles,
    recovery: Path,
    cluster: Cluster | None,
    reader: LogReader | None = None,
    writer: ResultWriter | None = None,
    on_packet: Callable[[Packet], None] = lambda _: None,
) -> None:
    """Only a cluster's first process has a reader and a writer."""
    source = UntilClockSteps(reader)
    interval = plant.snapshot_interval(next(iter(profiles.values())).line)
    if reader:
        snapshots.upgrade(recovery)

    def show_packets(batch: list[tuple[str, Message]]) -> list[tuple[str, Message]]:
        for _, message in batch:
            if type(message) is Packet:
                on_packet(message)
        return batch

    with ExitStack() as stack:
        trainer = stack.enter_context(closing(Trainer(patient=False)))
        if reader:
            stack.callback(reader.close)
        while True:
            flow = Dataflow("monitor")
            # Each kind of log has its own step, so a line can move to Kafka and keep its learning.
            messages = op.input("kafka" if plant.kafka else "spool", flow, source)
            if plant.kafka:
                messages = op.flat_map_batch("commands", messages, show_packets)
            outcomes = assess(messages, profiles, trainer, live=True)
            op.output("results", outcomes, ResultSink(writer))
            execute(flow, recovery, interval, cluster)
            if not source.stepped_back:
                return
            step = f"the system clock stepped back by {span_in_words(source.stepped_back)}"
            if cluster:
                raise RestartError(f"{step}, so the cluster must start again. Nothing is lost")
            log.warning("Resuming from a new snapshot, because %s", step)
