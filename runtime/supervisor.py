"""Keeping each line's processes running. One line's failure never stops another."""

import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event as Flag

from brinell.core.errors import InputError

_LONGEST_PAUSE = 30
_SETTLED_SECONDS = 60
_REFUSED_SECONDS = 15
"""Counted from when a line has compiled and loaded all that it needs, which may take minutes."""
_GRACE_SECONDS = 120

Commands = Callable[[], list[list[str]]]
"""The arguments of each of a line's processes, worked out anew for each start."""

log = logging.getLogger(__name__)


class _Line:
    def __init__(self, name: str, commands: Commands) -> None:
        self.name, self._commands = name, commands
        self.processes: list[subprocess.Popen[bytes]] = []
        self.refused = self._has_run = False
        self._pause = self._due = self._began = 0.0
        self._prepared = math.inf

    def tend(self) -> None:
        now = time.monotonic()
        codes = [code for each in self.processes if (code := each.poll()) is not None]
        if self.processes and not codes:
            assert self.processes[0].stdout
            if self.processes[0].stdout.read():
                self._prepared = now
            self._has_run |= now - self._prepared > _REFUSED_SECONDS
        self.refused &= not self._has_run
        if codes:
            self.end(0)  # The rest of a cluster cannot go on, and may not notice.
            lasted = now - self._began
            self._has_run |= codes[0] != 1
            self.refused = not self._has_run
            self._pause = (
                0.5 if lasted > _SETTLED_SECONDS else min(2 * self._pause or 0.5, _LONGEST_PAUSE)
            )
            self._due = now + self._pause
            how = f"signal {-codes[0]}" if codes[0] < 0 else f"status {codes[0]}"
            log.error("Line %s ended with %s. It starts again in %g s", self.name, how, self._pause)
        elif not self.processes and now >= self._due:
            # Each reads its input to learn if this process dies, and is out of reach of Ctrl-C.
            self.processes = [
                subprocess.Popen(
                    [sys.executable, "-P", "-m", "brinell.cli", *arguments, "--supervised"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,
                )
                for arguments in self._commands()
            ]
            assert self.processes[0].stdout
            os.set_blocking(self.processes[0].stdout.fileno(), False)
            self._began, self._prepared = now, math.inf
            numbers = ", ".join(str(each.pid) for each in self.processes)
            log.info("Line %s runs as process %s", self.name, numbers)

    def ask_to_stop(self) -> None:
        for process in self.processes:
            assert process.stdin
            process.stdin.close()

    def end(self, seconds: float) -> None:
        self.ask_to_stop()
        deadline = time.monotonic() + seconds
        for process in self.processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            with process:  # Closes its pipes, and waits for it.
                process.kill()
        self.processes = []


def supervise(commands: dict[str, Commands], stop: Flag) -> None:
    lines = [_Line(name, each) for name, each in commands.items()]
    try:
        while not stop.is_set():
            for line in lines:
                line.tend()
            if all(line.refused for line in lines):
                raise InputError("no line could start: see why above")
            stop.wait(0.2)
    finally:
        for line in lines:
            line.ask_to_stop()
        for line in lines:
            line.end(_GRACE_SECONDS)
