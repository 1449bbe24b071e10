"""Rows that the store has yet to take.

Usually that is for a moment. But SQLite cannot reuse its write-ahead log while another program
holds a read open, and the line must not wait for that. So the rows stay here and go into each
snapshot. If they grow too many they are thinned, as those of a full store are.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter

from brinell.connectors.store.chunks.summaries import Summaries
from brinell.connectors.store.retention.shares import SECONDS
from brinell.connectors.store.schema import ROW_BYTES, Shape, Tier
from brinell.core.records import State

_SERIES = "machine", "shape", "baseline_id", "labels"


def chunk_bytes(chunk: State) -> int:
    return len(chunk["records"]) + len(chunk["levels"] or b"") + ROW_BYTES


def event_bytes(event: State) -> int:
    return len(event["body"]) + ROW_BYTES


class Backlog:
    """Each row is a mapping of its table's columns."""

    def __init__(self, limit: int, shapes: dict[int, Shape]) -> None:
        """`limit` is in bytes, for the chunks and again for the events."""
        self._limit, self._shapes = limit, shapes
        self.chunks, self.events = deque[State](), deque[State]()

    def thin_chunks(self) -> None:
        """The oldest calm windows become hours first, then those with alarms. Then hours go."""
        kept, spare = self._fit(self.chunks, chunk_bytes, _need_of_chunk)
        if spare:
            whole = [each for each in kept if each["tier"] == Tier.WHOLE]
            hours = self._hours([*spare, *(each for each in kept if each["tier"] == Tier.HOUR)])
            rows = [*sorted(hours, key=itemgetter("first")), *whole]
            self.chunks = deque(rows if whole else self._fit(rows, chunk_bytes, _need_of_chunk)[0])

    def thin_events(self) -> None:
        """The oldest go, and those of incidents last. All have already been sent on."""
        kept, _ = self._fit(self.events, event_bytes, lambda each: bool(each["incident"]))
        self.events = deque(kept)

    def _fit(
        self, rows: Sequence[State], size: Callable[[State], int], need: Callable[[State], int]
    ) -> tuple[list[State], list[State]]:
        """Those to keep, in their order, and the rest. It frees extra, so as to run seldom."""
        excess, spare = sum(map(size, rows)) - self._limit, dict[int, State]()
        if excess > 0:
            for row in sorted(rows, key=need):
                spare[id(row)] = row
                if (excess := excess - size(row)) < -self._limit // 8:
                    break
        return [each for each in rows if id(each) not in spare], [*spare.values()]

    def _hours(self, chunks: Iterable[State]) -> Iterator[State]:
        alike = defaultdict[tuple[object, ...], list[State]](list)
        for chunk in chunks:
            alike[*(chunk[key] for key in _SERIES)].append(chunk | {"source": 0})
        for first, *others in alike.values():
            found = Summaries.read(self._shapes[first["shape"]], [first, *others])
            hours = found.combine(
                SECONDS[Tier.HOUR], found.worst["condition"], found.worst["phase"]
            )
            shared = {key: first[key] for key in _SERIES} | {"tier": Tier.HOUR.value, "packed": 0}
            columns = hours.columns()
            for row in zip(*columns.values(), strict=True):
                yield shared | dict(zip(columns, row, strict=True))


def _need_of_chunk(chunk: State) -> int:
    return 2 if chunk["tier"] == Tier.HOUR else int(chunk["alarms"] > 0)
