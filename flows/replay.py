"""The monitor over recordings."""

from collections.abc import Callable
from contextlib import closing

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import Source

from brinell.connectors.callback import CallbackSink
from brinell.core.records import Message, Outcome, Rows
from brinell.flows.chain import assess, describe
from brinell.flows.execution import execute
from brinell.models.profile import Profiles
from brinell.operators.lstm import Trainer

Messages = Source[tuple[str, Message]]


def replay(source: Messages, profiles: Profiles, *sinks: Callable[[list[Outcome]], None]) -> None:
    flow = Dataflow("replay")
    with closing(Trainer(patient=True)) as trainer:
        outcomes = assess(op.input("recordings", flow, source), profiles, trainer)
        op.output("results", outcomes, CallbackSink(*sinks))
        execute(flow)


def extract(source: Messages, profiles: Profiles, sink: Callable[[list[Rows]], None]) -> None:
    """Only as far as the feature rows, which is what training needs."""
    flow = Dataflow("extract")
    rows, _ = describe(op.input("recordings", flow, source), profiles)
    op.output("rows", rows, CallbackSink(sink))
    execute(flow)
