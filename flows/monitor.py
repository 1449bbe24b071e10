"""The live monitor of one line, with recovery."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import Source

from brinell.connectors.callback import CallbackSink
from brinell.connectors.spool_source import SpoolSource
from brinell.core.records import Message, Outcome
from brinell.flows.chain import assess
from brinell.flows.execution import execute
from brinell.models.profile import Profiles
from brinell.operators.lstm import Trainer


def monitor(
    source: Source[tuple[str, Message]],
    profiles: Profiles,
    sinks: Sequence[Callable[[list[Outcome]], None]],
    recovery: Path,
    snapshot_seconds: int,
) -> None:
    flow = Dataflow("monitor")
    # Each kind of source has its own step, so a line can move to Kafka and keep its learning.
    step = "spool" if isinstance(source, SpoolSource) else "kafka"
    with closing(Trainer(patient=False)) as trainer:
        outcomes = assess(op.input(step, flow, source), profiles, trainer)
        op.output("results", outcomes, CallbackSink(*sinks))
        execute(flow, recovery, snapshot_seconds)
