"""Running a dataflow in this process."""

import gc
import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig
from bytewax.run import cli_main

from brinell.core.errors import InputError


@dataclass(frozen=True)
class Cluster:
    """Every process's address, and which of them this one is."""

    addresses: list[str]
    process: int


def execute(
    flow: Dataflow,
    recovery: Path | None = None,
    snapshot_seconds: int = 10,
    cluster: Cluster | None = None,
) -> None:
    """Run until the input ends. An error that a user can act on comes out unwrapped."""
    # Only the Kafka client makes cycles, and few. A search pauses the line, so it is made seldom,
    # and spares what is loaded by now.
    gc.freeze()
    gc.set_threshold(100_000, 10, 100)
    try:
        cli_main(
            flow,
            process_id=cluster and cluster.process,
            addresses=cluster and cluster.addresses,
            epoch_interval=timedelta(seconds=snapshot_seconds),
            recovery_config=RecoveryConfig(recovery) if recovery else None,
        )
    except RuntimeError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, InputError | OSError):
            cause = cause.__cause__
        if cause:
            raise cause from None
        if found := re.search(r'SqliteFailure.*Some\("(.*)"\)', str(error)):
            raise InputError(f"{recovery}: {found[1]}") from error
        raise
