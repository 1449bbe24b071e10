"""Where stored messages enter the monitor. A bad one is counted, kept aside and skipped.

Only a line's first process reads. Its place in the log is in the snapshot, so each message counts
once.
"""

import time
from threading import Event as Flag
from typing import Protocol

from bytewax.inputs import FixedPartitionedSource, StatefulSourcePartition

from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.inputs.telegraf import TelegrafCodec
from brinell.connectors.inputs.wire import Codec, RejectedError
from brinell.core.formats import Format
from brinell.core.outcomes import Outcome
from brinell.core.records import Message, Receipt, State
from brinell.models.profile import Profiles

POSITION = Format[State, []]("input position")
BATCH_BYTES = 2**25
"""A backlog is read in batches this large, so that each machine has many windows in one."""
GATHER_SECONDS = 0.3
"""From one batch to the next, unless there is a backlog. Many windows cost little more than one."""
_WAIT_SECONDS, _CLUSTER_WAIT_SECONDS = 0.05, 0.01
"""At a time, since the flow's timers and its results from other processes wait meanwhile."""
_OVERHEAD = 400
"""Bytes of memory that a message takes besides its payload."""


class Log(Protocol):
    lag: int
    """Messages still to be read."""
    expired: int
    """Messages that were gone before they were read."""

    def resume(self, state: State | None) -> None: ...

    def fetch(self, size: int, wait: float) -> list[bytes]:
        """The next payloads, to about `size` bytes. It may wait `wait` seconds for the first."""
        ...

    def locate(self, index: int) -> str:
        """Where one of the payloads last fetched came from."""
        ...

    def snapshot(self) -> State: ...

    def close(self) -> None: ...


class Tap(Protocol):
    """Sees some machines' messages as they are read. It is called on the flow's thread."""

    wanted: set[str]
    """Another thread may change it at any time, so never iterate over it."""

    def hear(self, message: Message) -> None: ...


class LogReader(StatefulSourcePartition[tuple[str, Message], State]):
    """Queues between processes have no bound, so in a cluster it reads only so far ahead."""

    def __init__(
        self, log: Log, profiles: Profiles, rejects: Rejects, stop: Flag, cluster: bool
    ) -> None:
        self.log, self.rejects = log, rejects
        self.messages = 0
        self.heard: float | None = None
        """When the flow last asked for input."""
        self.tap: Tap | None = None
        self._codec, self._telegraf = Codec(profiles), TelegrafCodec(profiles)
        self._stop, self._cluster = stop, cluster
        self._in_flight, self._due = 0, 0.0

    def next_batch(self) -> list[tuple[str, Message]]:
        if self._stop.is_set():
            raise StopIteration
        if self._in_flight > BATCH_BYTES // 2:
            return []
        self.heard = now = time.monotonic()
        wait = _CLUSTER_WAIT_SECONDS if self._cluster else _WAIT_SECONDS
        if now < self._due:
            self._stop.wait(min(wait, self._due - now))
            return []
        payloads = self.log.fetch(BATCH_BYTES // (1 + self._cluster), wait)
        self._due = now if self.log.lag > len(payloads) // 4 else now + GATHER_SECONDS
        admitted = self._decode(payloads)
        if not self._cluster:
            return admitted
        machines = dict.fromkeys(machine for machine, _ in admitted)
        share = (sum(map(len, payloads)) + _OVERHEAD * len(payloads)) // max(1, len(machines))
        self._in_flight += share * len(machines)
        return admitted + [(machine, Receipt(machine, share)) for machine in machines]

    def _decode(self, payloads: list[bytes]) -> list[tuple[str, Message]]:
        admitted: list[tuple[str, Message]] = []
        for index, payload in enumerate(payloads):
            try:
                if payload[:1] == b"{":
                    blocks, problem = self._telegraf.decode(payload)
                    admitted += [(each.machine, each) for each in blocks]
                    if problem:
                        raise problem
                    continue
                message = self._codec.decode(payload)
                admitted.append((message.machine, message))
            except RejectedError as error:
                self.rejects.keep(self.log.locate(index), payload, error)
        self.messages += len(payloads)
        admitted += [(each.machine, each) for each in self._telegraf.overdue()]
        if self.tap and (wanted := self.tap.wanted):
            for machine, each in admitted:
                if machine in wanted:
                    self.tap.hear(each)
        return admitted

    def take_receipts(self, outcomes: list[Outcome]) -> None:
        if self._cluster:
            self._in_flight -= sum(each.size for each in outcomes if isinstance(each, Receipt))

    def resume(self, state: State | None) -> None:
        state = state and POSITION.migrate(state, state["version"])
        self._telegraf.restore((state or {}).get("telegraf", {}))
        self.log.resume(state)

    def snapshot(self) -> State:
        own = {"version": POSITION.version, "telegraf": self._telegraf.snapshot()}
        return own | self.log.snapshot()

    def close(self) -> None:
        self.log.close()


class LogSource(FixedPartitionedSource[tuple[str, Message], State]):
    def __init__(self, reader: LogReader | None) -> None:
        self._reader = reader

    def list_parts(self) -> list[str]:
        return ["log"] if self._reader else []

    def build_part(self, step_id: str, for_part: str, resume_state: State | None) -> LogReader:
        assert self._reader
        self._reader.resume(resume_state)
        return self._reader
