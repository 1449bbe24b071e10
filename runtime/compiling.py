"""Compiling kernels ahead of need, and on every core.

Numba compiles one kernel at a time in a process. So when a run first meets a kernel that is not on
disk, other processes rehearse simple machines, beginning with the stages that the run reaches last.
Each takes from the disk what another has compiled.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Event as Flag
from typing import Any

from brinell.connectors.model_file import load_profile
from brinell.core.settings.plant import Machine, Plant
from brinell.core.settings.validation import validate
from brinell.models.numerics import kernel_cache
from brinell.models.profile import Profile
from brinell.runtime import rehearsal

NOTICE = "Compiling the numerical kernels. That is done once, and takes up to a minute"

_VALUES = {"channels": {"oil": {"unit": "degC"}, "current": {"unit": "A"}}}
_CONTEXTS = {"channels": {"speed": {"unit": "rpm", "context": True}, "load": {"context": True}}}
_WAVEFORM = {"rate": 8192, "window": {"length": 1024}, "channels": {"x": {"unit": "g"}, "y": {}}}
_SIMPLE: dict[str, dict[str, Any]] = {
    "values": {"values": _VALUES},
    "contexts": {"values": _VALUES, "contexts": _CONTEXTS},
    "waveform": {"waveform": _WAVEFORM},
    "everything": {"waveform": _WAVEFORM, "values": _VALUES, "contexts": _CONTEXTS},
}

log = logging.getLogger(__name__)


def simple_profile(name: str) -> Profile:
    return load_profile("rehearsal", name, validate(Machine, {"sensors": _SIMPLE[name]}, name))


def usual_profiles() -> list[Profile]:
    """Between them they need every kernel that machines with the default settings do."""
    return [simple_profile(name) for name in reversed(_SIMPLE)]


def profiles_of(plant: Plant, line: str) -> list[Profile]:
    """Enough of a line's machines to need every kernel that it does."""
    machines = rehearsal.one_of_each_kind(plant.lines[line].machines.items())
    return [load_profile(line, name, machine) for name, machine in machines.items()]


def prepare_monitor(plant: Plant, line: str, stop: Flag) -> None:
    """Before it reads anything, since compiling or importing would hold up the whole process."""
    profiles = profiles_of(plant, line)
    with in_parallel(profiles, once(lambda: log.info(NOTICE))):
        for profile in profiles:
            try:
                rehearsal.rehearse_monitor(profile, stop)
            except Exception as error:  # Made-up data must never keep a real line from starting.
                log.warning("Machine %s may be slow at first: %r", profile.name, error)


def prepare_gateway(plant: Plant, line: str) -> None:
    if plant.lines[line].publish == "features":
        with kernel_cache.telling(once(lambda: log.info(NOTICE))):
            for profile in profiles_of(plant, line):
                rehearsal.rehearse_gateway(profile)


def once(tell: Callable[[], None]) -> Callable[[str], None]:
    """A listener for `in_parallel` that acts on the first kernel only."""
    first = cache(tell)
    return lambda kernel: first()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def in_parallel(profiles: list[Profile], on_compile: Callable[[str], None]) -> Iterator[None]:
    """Within it, kernels that these machines lack are compiled on the other cores too.

    `on_compile` hears the name of each that this process has to wait for.
    """
    with ExitStack() as stack:

        def start_helpers() -> None:
            for names in _shares(profiles, usable_cores() - 1):
                stack.enter_context(_rehearsing(names))

        with kernel_cache.telling(once(start_helpers)), kernel_cache.telling(on_compile):
            yield


def _shares(profiles: list[Profile], helpers: int) -> list[list[str]]:
    wanted = ["values"]
    wanted += ["contexts"] if any(each.machine.contexts for each in profiles) else []
    return [wanted[first::helpers] for first in range(min(helpers, len(wanted)))]


@contextmanager
def _rehearsing(names: list[str]) -> Iterator[None]:
    """If it fails, the run compiles those kernels itself, and reports what goes wrong."""
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", __name__, *names]
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    for simple in sys.argv[1:]:
        rehearsal.rehearse_replay(simple_profile(simple))
