"""A sink that hands each batch to a function. At least once: it keeps no state to resume."""

from collections.abc import Callable
from typing import Any

from bytewax.outputs import DynamicSink, StatelessSinkPartition


class CallbackSink[T](DynamicSink[tuple[str, T]], StatelessSinkPartition[tuple[str, T]]):
    def __init__(self, *receivers: Callable[[list[T]], Any]) -> None:
        self._receivers = receivers

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "CallbackSink[T]":
        return self

    def write_batch(self, items: list[tuple[str, T]]) -> None:
        values = [value for _, value in items]
        for receive in self._receivers:
            receive(values)
