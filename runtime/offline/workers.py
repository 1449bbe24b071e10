"""Replaying machines side by side, each by itself, so that the cores cannot change a result.

This process reads the recordings and writes the results, in the machines' order. Forked workers do
the judging, and leave each machine's outcomes in a file until its turn comes.
"""

import multiprocessing
import pickle
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Event as Flag
from threading import Lock
from typing import Any, BinaryIO

from brinell.connectors.recordings.playback import Batches, Playback
from brinell.core.errors import InputError
from brinell.core.outcomes import Assessed, Outcome
from brinell.flows import replay as flow
from brinell.models.profile import Profile
from brinell.operators.bad_periods import Periods
from brinell.runtime import rehearsal
from brinell.runtime.compiling import usable_cores

Sink = Callable[[list[Outcome]], None]

_MOST_WORKERS = 6
"""Reading and writing are about a fifth of the work, so more would only wait for them."""


def replay_each(source: Playback, periods: Periods, scratch: Path, sink: Sink) -> None:
    """`sink` gets all of one machine's outcomes before any of the next."""
    count = min(usable_cores(), len(source.machines), _MOST_WORKERS)
    # Elsewhere a fork is not safe, and a fresh process would lack the user's extensions.
    if count > 1 and sys.platform == "linux":
        _in_workers(count, source, periods, scratch, sink)
        return
    for recorded in source.machines:
        batches = Batches(source.batches_of(recorded, source.on_error), source.stop)
        _judge(batches, recorded.profile, periods, sink)


def _judge(batches: Batches, profile: Profile, periods: Periods, sink: Sink) -> None:
    if not batches.stop.is_set():
        name = profile.name
        flow.replay(batches, {name: profile}, {name: periods.get(name, [])}, sink)


def _in_workers(count: int, source: Playback, periods: Periods, scratch: Path, sink: Sink) -> None:
    profiles = [recorded.profile for recorded in source.machines]
    # Kernels are loaded once for all the workers, and any compiling is shown.
    kinds = rehearsal.one_of_each_kind((each.name, each.machine) for each in profiles)
    for profile in (each for each in profiles if each.name in kinds):
        rehearsal.rehearse_replay(profile)

    with ExitStack() as stack:
        # Under one name, so that the next run clears what a killed one has left.
        (folder := scratch / "outcomes.partial").mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        feeders = stack.enter_context(ThreadPoolExecutor(count))
        idle, ends, reading = SimpleQueue[Connection](), list[Connection](), Lock()
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            ends.append(ours)
            worker = multiprocessing.get_context("fork").Process(
                target=_work, args=(theirs, ends, profiles, periods, folder)
            )
            worker.start()
            theirs.close()
            stack.callback(worker.join)
            stack.callback(worker.kill)
            idle.put(ours)
        stack.callback(feeders.shutdown, wait=False, cancel_futures=True)

        def feed(number: int) -> list[InputError]:
            worker, errors = idle.get(), list[InputError]()
            try:
                batches = source.batches_of(source.machines[number], errors.append)
                _hand_over(worker, number, _under(reading, batches, source.stop))
            finally:
                idle.put(worker)
            return errors

        fed = [feeders.submit(feed, n) for n in range(len(profiles))]
        for number, feeding in enumerate(fed):
            for error in feeding.result():
                source.on_error(error)
            if source.stop.is_set():
                return
            for outcomes in _stored(folder / str(number)):
                sink(outcomes)


def _under(lock: Lock, batches: Iterator[object], stop: Flag) -> Iterator[object]:
    """Machines of one export share a database, which takes one query at a time."""
    while not stop.is_set():
        with lock:
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def _hand_over(worker: Connection, number: int, batches: Iterator[object]) -> None:
    with suppress(ConnectionError):  # A worker that fails says why before it ends.
        worker.send(number)
        for batch in batches:
            worker.send(batch)
        worker.send(None)
    try:
        failure = worker.recv()
    except (EOFError, ConnectionError):
        raise OSError("a worker process was killed, perhaps for want of memory") from None
    if failure:
        raise failure


def _work(
    parent: Connection,
    others: list[Connection],
    profiles: list[Profile],
    periods: Periods,
    folder: Path,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for each in others:  # Or no worker would notice that the parent has gone.
        each.close()

    def received() -> Iterator[Any]:
        with suppress(EOFError, OSError):  # The parent has gone.
            yield from iter(parent.recv, None)

    with suppress(ConnectionError):
        try:
            for number in received():
                with (folder / str(number)).open("wb") as file:
                    batches = Batches(received(), Flag())
                    _judge(batches, profiles[number], periods, partial(_store, file))
                parent.send(None)
        except (InputError, OSError) as error:
            parent.send(error)
        except Exception:
            parent.send(RuntimeError(f"in a worker process:\n{traceback.format_exc()}"))


def _store(file: BinaryIO, outcomes: list[Outcome]) -> None:
    bare = [replace(o, rows=o.rows.bare()) if isinstance(o, Assessed) else o for o in outcomes]
    pickle.dump(bare, file, pickle.HIGHEST_PROTOCOL)


def _stored(path: Path) -> Iterator[list[Outcome]]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
    path.unlink()
