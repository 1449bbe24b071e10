"""What the long-running commands share."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Event as Flag
from threading import Thread

from brinell.runtime.signals import stop_on_signal


def start_service(supervised_line: str | bool | None = None) -> Flag:
    """A supervised process names its line in the log, and stops if its supervisor dies."""
    line = f"[{supervised_line}] " if supervised_line else ""
    logging.basicConfig(
        format=f"%(asctime)s %(levelname)s {line}%(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z"
    )
    logging.getLogger("brinell").setLevel(logging.INFO)
    # Both repeat every retry, some with tracebacks. Their errors reach the log once, in our words.
    for library in ("kafka", "pymodbus"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    stop = stop_on_signal()

    def follow_supervisor() -> None:
        os.read(0, 1)
        stop.set()

    if supervised_line:
        Thread(target=follow_supervisor, daemon=True).start()
    return stop


def tell_supervisor_prepared() -> None:
    """It reads one line of our standard output, so any more goes to the log."""
    with suppress(BrokenPipeError):  # It has died, and this process is about to stop.
        os.write(1, b"\n")
    os.dup2(2, 1)


@contextmanager
def in_thread(work: Callable[[], None], stop: Flag) -> Iterator[None]:
    """Run `work` on a thread until `stop`. If either side ends, both do; errors are raised."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        running.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            stop.set()
        running.result()


@contextmanager
def in_thread_until_done(work: Callable[[], None], finished: Flag, stop: Flag) -> Iterator[None]:
    """Run `work` until the block ends and sets `finished`, so that what feeds it can end first."""

    def work_then_stop() -> None:
        try:
            work()
        finally:
            stop.set()

    with in_thread(work_then_stop, finished):
        yield


def spare_ports(count: int) -> list[int]:
    """On loopback. All are held at once, so that none is given twice."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
