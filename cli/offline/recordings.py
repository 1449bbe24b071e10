"""What the commands that read recordings share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress

from brinell.connectors.outputs import claims
from brinell.connectors.recordings.playback import MachineRecording, Playback
from brinell.core.errors import InputError
from brinell.flows.replay import extract
from brinell.models.profile import Profile
from brinell.operators.join import Joined
from brinell.runtime import compiling
from brinell.runtime.offline.flags import gather_flags as gather_flags
from brinell.runtime.signals import deferring_signals

INTERRUPTED = 130


def read_all(machines: list[MachineRecording], receive: Callable[[list[Joined]], None]) -> None:
    """As far as the feature rows, which is what training needs."""
    for recorded in machines:
        failures: list[InputError] = []
        with playing([recorded], failures.append) as source:
            extract(source, {recorded.profile.name: recorded.profile}, receive)
        if failures:
            raise failures[0]


def claim(out: Path, force: bool) -> None:
    claims.claim([out], [], force)


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def compiling_shown(profiles: list[Profile], progress: Progress) -> AbstractContextManager[None]:
    """A terminal shows each kernel's name, and anything else gets one line."""
    task = progress.add_task("", total=None, visible=False)
    notify = compiling.once(lambda: progress.console.print(compiling.NOTICE, soft_wrap=True))

    def show(kernel: str) -> None:
        notify(kernel)
        progress.update(task, description=f"Compiling {kernel.strip('_')}", visible=True)

    return compiling.in_parallel(profiles, show)


@contextmanager
def playing(
    machines: list[MachineRecording], on_error: Callable[[InputError], None]
) -> Iterator[Playback]:
    with (
        deferring_signals() as stop,
        progress_bar() as progress,
        compiling_shown([each.profile for each in machines], progress),
    ):
        rows = None if progress.disable else sum(_count(recorded) for recorded in machines)
        task = progress.add_task("Reading", total=rows)
        yield Playback(machines, stop, lambda count: progress.advance(task, count), on_error)
    if stop.is_set():
        raise typer.Exit(INTERRUPTED)


def _count(recorded: MachineRecording) -> int:
    try:
        return recorded.lead.rows
    except InputError:
        return 0  # Reported when the recording is played.
