"""Stopping cleanly."""

import signal
import threading


def stop_on_signal() -> threading.Event:
    """A flag that SIGTERM or Ctrl-C sets. Left alone, either would end Bytewax with no snapshot."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # A handler may interrupt a wait on this very flag, so another thread takes its lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
