"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import gc
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from brinell.cli import compile_command
from brinell.cli.live import commands as live_commands
from brinell.cli.offline import commands as file_commands
from brinell.cli.people import commands as people_commands
from brinell.cli.people import state_commands
from brinell.core.errors import InputError, RestartError, in_words

_TRY_AGAIN = 75
"""EX_TEMPFAIL. The supervisor takes an early status 1 for a refusal to start."""


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """`train` takes files, so `train stages` cannot be an ordinary subcommand."""
        if args[:2] == ["train", "stages"]:
            args = ["train stages", *args[2:]]
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands,
    help="Brinell learns how each machine normally runs, and raises one incident when it changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for heading, module in (
    ("Running live", live_commands),
    ("Recordings", file_commands),
    ("Telling a running monitor", people_commands),
    ("The state folder", state_commands),
    ("After installing", compile_command),
):
    for command in module.COMMANDS:
        app.command(command.__name__.replace("_", " "), rich_help_panel=heading)(command)


def main() -> None:
    # Every matrix here is small, and a line is meant to use one core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Importing makes many objects and no garbage. A flow sets its own thresholds later.
    gc.set_threshold(100_000)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {in_words(error)}")
    except RestartError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(_TRY_AGAIN)
