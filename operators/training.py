"""Training beside the flow. Only the machine that it is for waits for it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from brinell.core.commands import Command
from brinell.core.outcomes import Event, ModelFailure
from brinell.core.plain import from_plain, to_plain
from brinell.core.records import Forecasted, Receipt, Rows, State
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit
from brinell.operators.keyed import Step

MAX_WAITING = 1024
"""Windows of one machine that may wait for a late model before the whole flow does."""
WAITING_BYTES = 2**27
"""For the samples of all waiting windows, which serve only as evidence and for diagnosis."""
WAKE_SECONDS = 0.05
_URGENT = Receipt, ModelFailure


class Trainer:
    """A replay is `patient`: it simply waits. A person's command never queues behind LSTMs."""

    def __init__(self, patient: bool) -> None:
        self.patient = patient
        self._pools = {lane: ThreadPoolExecutor(1, lane) for lane in ("lstm", "detectors")}

    def start[T](self, lane: str, work: Callable[[], T]) -> Future[T]:
        return self._pools[lane].submit(work)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)


class TrainingStep(Step[Any, Any]):
    """A step whose items wait, in order, while its machine's model is being trained."""

    def __init__(self, profile: Profile, trainer: Trainer, machines: int) -> None:
        self.trainer, self._layout = trainer, profile.layout
        self._sample_room = WAITING_BYTES // machines
        self._queue: list[Any] = []

    def training_for(self, item: Any) -> Future[Any] | None:
        """The training that must end before this item is taken. It may start one."""
        raise NotImplementedError

    def take(self, item: Any) -> tuple[list[Any], Rows | None]:
        """The output, and any of the item's windows that are left for the next call."""
        raise NotImplementedError

    def process(self, items: list[Any]) -> list[Any]:
        out: list[Any] = []
        for item in items:  # These never wait. For a receipt, the whole line's reading would.
            (out if isinstance(item, _URGENT) else self._queue).append(item)
        while self._queue:
            try:
                training = self.training_for(self._queue[0])
                if training and not training.done() and self._can_wait():
                    break
                taken, rest = self.take(self._queue[0])
            except Exception as error:
                taken, rest = [self.failed(error), *self.skip(self._queue[0])], None
            self._queue[:1] = [rest] if rest else []
            out += taken
        return out

    def _can_wait(self) -> bool:
        """If not, `take` blocks the whole flow until the training ends."""
        if self.trainer.patient:
            return False
        held = [rows for item in self._queue if (rows := _rows_of(item))]
        if sum(rows.raw[0].nbytes for rows in held if rows.raw) > self._sample_room:
            self._queue = [_with_rows(item, Rows.bare) for item in self._queue]
        return sum(map(len, held)) <= MAX_WAITING

    def wake_in(self) -> float | None:
        return WAKE_SECONDS if self._queue else None

    def snapshot(self) -> State:
        return {"waiting": list(map(to_plain, self._queue))}

    def restore(self, state: State) -> None:
        self._queue = [
            _with_rows(from_plain(each), self._layout.widen) for each in state["waiting"]
        ]

    def outdated(self, state: State, edit: Edit | None) -> None:
        """Commands and events still wait, and so do windows if they can be converted."""
        self._queue = []
        for item in map(from_plain, state["waiting"]):
            if isinstance(item, Command | Event):
                self._queue.append(item)
            elif (rows := _rows_of(item)) and edit and not edit.obstacle:
                rows = edit.rows(rows)
                self._queue.append(Forecasted(rows, None) if isinstance(item, Forecasted) else rows)


def _rows_of(item: Any) -> Rows | None:
    return item.rows if isinstance(item, Forecasted) else item if isinstance(item, Rows) else None


def _with_rows(item: Any, change: Callable[[Rows], Rows]) -> Any:
    if isinstance(item, Forecasted):
        return replace(item, rows=change(item.rows))
    return change(item) if isinstance(item, Rows) else item
