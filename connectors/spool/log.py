"""The one-box monitor's input. Exactly once: a message is kept until a snapshot is past it."""

from collections import deque
from contextlib import suppress

from brinell.connectors.database import StorageError
from brinell.connectors.spool.queue import Entry, Spool
from brinell.core.records import State


class SpoolLog:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        spool.defer_syncs()
        self._position = self.lag = self.expired = 0
        self._entries: list[Entry] = []
        # Bytewax does not say when a snapshot is on disk. It has read on only after finishing the
        # epoch before, so the third newest is safe with one to spare.
        self._snapshots = deque([0], maxlen=3)

    def resume(self, state: State | None) -> None:
        if state and state["origin"] == self._spool.origin:
            self._position = self._snapshots[0] = state["position"]

    def fetch(self, size: int, wait: float) -> list[bytes]:
        with suppress(StorageError):  # The publisher reports it.
            self._spool.sync_overdue()
        self._entries = self._spool.read(self._position, size, wait)
        if self._entries:
            self._position = self._entries[-1][0]
        self.lag = self._spool.newest() - self._position if self._entries else 0
        return [payload for _, _, payload in self._entries]

    def locate(self, index: int) -> str:
        return f"the spool at {self._entries[index][0]}"

    def snapshot(self) -> State:
        self._spool.sync()  # Or a power cut could leave the spool behind the snapshot.
        self._snapshots.append(self._position)
        with suppress(StorageError):  # They go next time.
            self._spool.discard_through(self._snapshots[0])
        return {"origin": self._spool.origin, "position": self._position}

    def close(self) -> None:
        self._entries = []
