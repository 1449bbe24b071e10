"""What the commands that read recordings share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress

from brinell.cli.signals import deferring_signals
from brinell.connectors.recordings.source import Tape, TapeSource
from brinell.connectors.recordings.tapes import Flags
from brinell.core.errors import InputError
from brinell.core.plant_file import load_plant

INTERRUPTED = 130


def gather_flags(
    rate: float | None,
    window: int | None,
    channels: str,
    plant: Path | None,
    line: str | None,
    machine: str | None,
    warmup: int | None = None,
    model: Path | None = None,
) -> Flags:
    if plant and (rate or window or channels):
        raise InputError("the plant file sets the rate, window and channels: drop those flags")
    if not plant and (line or machine):
        raise InputError("--line and --machine choose from a plant file: give --plant")
    names = tuple(dict.fromkeys(name.strip() for name in channels.split(",") if name.strip()))
    loaded = load_plant(plant) if plant else None
    return Flags(rate, window, warmup, names, model, loaded, line, machine)


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def playing(tapes: list[Tape], on_error: Callable[[InputError], None]) -> Iterator[TapeSource]:
    with deferring_signals() as stop, progress_bar() as progress:
        rows = None if progress.disable else sum(_count(tape) for tape in tapes)
        task = progress.add_task("Reading", total=rows)
        yield TapeSource(tapes, stop, lambda count: progress.advance(task, count), on_error)
    if stop.is_set():
        raise typer.Exit(INTERRUPTED)


def _count(tape: Tape) -> int:
    try:
        return tape.lead.rows
    except InputError:
        return 0  # Reported once the tape plays.
