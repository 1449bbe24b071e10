"""The live monitor of one line, with recovery."""

from contextlib import closing
from pathlib import Path

import bytewax.operators as op
from bytewax.dataflow import Dataflow

from brinell.connectors.intake import Intake, IntakeSource
from brinell.connectors.outlet import Outlet, OutletSink
from brinell.core.plant import Plant
from brinell.flows.chain import assess
from brinell.flows.execution import Cluster, execute
from brinell.models.profile import Profiles
from brinell.operators.training import Trainer


def monitor(
    plant: Plant,
    profiles: Profiles,
    recovery: Path,
    cluster: Cluster | None,
    intake: Intake | None = None,
    outlet: Outlet | None = None,
) -> None:
    """Only a cluster's first process has an intake and an outlet."""
    flow = Dataflow("monitor")
    # Each kind of log has its own step, so a line can move to Kafka and keep its learning.
    messages = op.input("kafka" if plant.kafka else "spool", flow, IntakeSource(intake))
    with closing(Trainer(patient=False)) as trainer:
        op.output("results", assess(messages, profiles, trainer), OutletSink(outlet))
        execute(flow, recovery, plant.snapshot_seconds, cluster)
