"""The one-box monitor's input. Exactly once: a message is kept until a snapshot is past it."""

from collections import deque

from bytewax.inputs import FixedPartitionedSource

from brinell.connectors.intake import Intake, Reader
from brinell.connectors.spool import Spool
from brinell.core.records import Message, State


class SpoolSource(FixedPartitionedSource[tuple[str, Message], State]):
    def __init__(self, spool: Spool, intake: Intake) -> None:
        self._spool, self._intake = spool, intake

    def list_parts(self) -> list[str]:
        return ["spool"]

    def build_part(self, step_id: str, for_part: str, resume_state: State | None) -> Reader:
        same = resume_state and resume_state["origin"] == self._spool.origin
        position = resume_state["position"] if resume_state and same else 0
        return _SpoolReader(self._spool, self._intake, position)


class _SpoolReader(Reader):
    def __init__(self, spool: Spool, intake: Intake, position: int) -> None:
        super().__init__("the spool", intake)
        self._spool, self._position = spool, position
        # Bytewax does not say when a snapshot is on disk. It has read on only after finishing the
        # epoch before, so the third newest is safe with one to spare.
        self._snapshots = deque([position], maxlen=3)

    def fetch(self) -> list[tuple[int, bytes]]:
        entries = self._spool.read(self._position)
        if entries:
            self._position = entries[-1][0]
        self.intake.lag[self.name] = self._spool.newest() - self._position if entries else 0
        return [(position, payload) for position, _, payload in entries]

    def snapshot(self) -> State:
        self._snapshots.append(self._position)
        self._spool.discard_through(self._snapshots[0])
        return {"version": 1, "origin": self._spool.origin, "position": self._position}
