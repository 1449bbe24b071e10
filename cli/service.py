"""What the long-running commands share."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event as Flag

from brinell.cli.signals import stop_on_signal


def begin() -> Flag:
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z"
    )
    logging.getLogger("brinell").setLevel(logging.INFO)
    # Both repeat every retry, some with tracebacks. Their errors reach the log once, in our words.
    for library in ("kafka", "pymodbus"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    return stop_on_signal()


@contextmanager
def beside(work: Callable[[], None], stop: Flag) -> Iterator[None]:
    """Run `work` on a thread until `stop`. If either side ends, both do; errors are raised."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        running.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            stop.set()
        running.result()
