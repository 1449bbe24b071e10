"""Running a dataflow in this process."""

import re
from datetime import timedelta
from pathlib import Path

from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig
from bytewax.run import cli_main

from brinell.core.errors import InputError


def execute(flow: Dataflow, recovery: Path | None = None, snapshot_seconds: int = 10) -> None:
    """Run until the input ends. An error that a user can act on comes out unwrapped."""
    try:
        cli_main(
            flow,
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
