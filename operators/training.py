"""Training beside the flow. Only the machine that it is for waits for it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from brinell.core.plain import from_plain, to_plain
from brinell.core.records import Forecasted, Receipt, Rows

T = TypeVar("T")

MAX_WAITING = 1024
"""Windows of one machine that may wait for a late model before the whole flow does."""
WAITING_BYTES = 2**27
"""For the samples of all waiting windows, which serve only as evidence and for diagnosis."""
WAKE_SECONDS = 0.05


class Trainer:
    """A replay is `patient`: it simply waits. A person's command never queues behind LSTMs."""

    def __init__(self, patient: bool) -> None:
        self.patient = patient
        self._pools = {lane: ThreadPoolExecutor(1, lane) for lane in ("lstm", "detectors")}

    def start(self, lane: str, work: Callable[[], T]) -> Future[T]:
        return self._pools[lane].submit(work)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)


class Waiting(list[Any]):
    """A machine's items, in order, that wait for its training."""

    def __init__(self, trainer: Trainer, sample_room: int) -> None:
        self._trainer, self._sample_room = trainer, sample_room

    def admit(self, items: list[Any]) -> list[Receipt]:
        """Returns the receipts, which never wait: the whole line's reading would."""
        receipts: list[Receipt] = []
        for item in items:
            (receipts if isinstance(item, Receipt) else self).append(item)
        return receipts

    def is_over(self, training: Future[Any]) -> bool:
        """True also when nothing more may wait, so that the flow must."""
        if self._trainer.patient or training.done():
            return True
        held = [rows for item in self if (rows := _rows_of(item))]
        if sum(rows.raw[0].nbytes for rows in held if rows.raw) > self._sample_room:
            self[:] = map(_without_samples, self)
        return sum(map(len, held)) > MAX_WAITING

    def snapshot(self) -> list[Any]:
        return list(map(to_plain, self))

    def restore(self, plain: list[Any]) -> None:
        self[:] = map(from_plain, plain)


def _rows_of(item: Any) -> Rows | None:
    return item.rows if isinstance(item, Forecasted) else item if isinstance(item, Rows) else None


def _without_samples(item: Any) -> Any:
    if isinstance(item, Forecasted):
        return replace(item, rows=_without_samples(item.rows))
    return item.bare() if isinstance(item, Rows) else item
