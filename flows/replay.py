"""The monitor over recordings."""

from collections.abc import Callable
from contextlib import closing

import bytewax.operators as op
from bytewax.dataflow import Dataflow

from brinell.connectors.callback import CallbackSink
from brinell.connectors.recordings.playback import Batches
from brinell.core.outcomes import Outcome
from brinell.flows.chain import assess, describe
from brinell.flows.execution import execute
from brinell.models.profile import Profiles
from brinell.operators.bad_periods import Periods
from brinell.operators.join import Joined
from brinell.operators.training import Trainer


def replay(
    source: Batches,
    profiles: Profiles,
    bad_periods: Periods,
    sink: Callable[[list[Outcome]], None],
) -> None:
    flow, failures = Dataflow("replay"), list[OSError]()

    def write(outcomes: list[Outcome]) -> None:
        """An error that passed through Bytewax would come with pages of its own."""
        try:
            if not failures:
                sink(outcomes)
        except OSError as error:
            failures.append(error)
            source.stop.set()

    with closing(Trainer(patient=True)) as trainer:
        messages = op.input("recordings", flow, source)
        outcomes = assess(messages, profiles, trainer, bad_periods=bad_periods)
        op.output("results", outcomes, CallbackSink(write))
        execute(flow)
    if failures:
        raise failures[0]


def extract(source: Batches, profiles: Profiles, sink: Callable[[list[Joined]], None]) -> None:
    """Only as far as the feature rows, which is what training needs."""
    flow = Dataflow("extract")
    rows = describe(op.input("recordings", flow, source), profiles)
    op.output("rows", rows, CallbackSink(sink))
    execute(flow)
