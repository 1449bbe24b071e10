"""Doing a step for many machines in one compiled call.

A live machine brings a window or two at a time, and calling NumPy or a kernel costs more than the
work on so few. So the windows of many machines are stacked, and a kernel goes through a list of
each machine's arrays. One machine alone is a stack of one, and runs the very same code.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numba.typed import List

from brinell.core.outcomes import Assessed
from brinell.core.records import Bools, Floats, Ints, Raw, Rows
from brinell.models.numerics.compiled import compiled

Listed = Any
"""A Numba list with an array, or a tuple of them, for each machine. They are not copies, so what a
kernel changes is the machine's own state."""


@compiled
def listed(arrays: Any) -> Listed:
    """Of one machine. It must be made again whenever one of the arrays is replaced."""
    one = List()
    one.append(arrays)
    return one


@compiled
def _put(many: Listed, place: int, one: Listed) -> None:
    while len(many) <= place:
        many.append(one[0])
    many[place] = one[0]


@compiled
def _copy(one: Listed) -> Listed:
    return listed(one[0])


class Stack:
    """Where each machine's windows lie, in arrays that hold one machine's after another's.

    `places` say where each machine is in the lists of a `SideBySide`. `own_rows` gives a machine's
    name and samples, which stacked rows lack, by its position in the stack.
    """

    def __init__(
        self,
        places: Sequence[int],
        counts: Sequence[int],
        own_rows: Callable[[int], tuple[str, Raw | None]] | None = None,
    ) -> None:
        self.places, self.counts, self._own_rows = places, np.array(counts), own_rows
        self.stops = self.counts.cumsum()
        self.starts = self.stops - self.counts
        self.spans: Ints = np.column_stack([places, self.starts, self.stops])
        """What a kernel goes through: each machine's place, first row and end."""
        self.failures: dict[int, Exception] = {}

    def span(self, at: int) -> slice:
        return slice(self.spans.item(at, 1), self.spans.item(at, 2))

    def owner(self, row: int) -> int:
        return int(self.stops.searchsorted(row, side="right"))

    def any(self, flags: Bools) -> Bools:
        """For each machine, whether any of its rows is flagged."""
        return np.asarray(np.logical_or.reduceat(flags, self.starts))

    def split(self, values: Floats, kept: Bools) -> list[Floats]:
        """Each machine's rows of those that are kept."""
        values, stops = values[kept], kept.cumsum()[self.stops - 1].tolist()
        return [values[start:stop] for start, stop in pairwise([0, *stops])]

    def rows_of(self, rows: Rows, at: int) -> Rows:
        if not self._own_rows:
            return rows
        name, raw = self._own_rows(at)
        span = self.span(at)
        return Rows(
            name, **{key: each[span].copy() for key, each in rows.arrays().items()}, raw=raw
        )

    def assessed_of(self, assessed: Assessed, at: int) -> Assessed:
        if not self._own_rows:
            return assessed
        return assessed.take(np.arange(*self.spans[at, 1:]), self.rows_of(assessed.rows, at))

    @property
    def is_shared(self) -> bool:
        return self._own_rows is not None

    @contextmanager
    def isolating(self, at: int) -> Iterator[None]:
        """For work on one machine, whose exception must not cost the others their windows."""
        try:
            yield
        except Exception as error:
            if not self.is_shared:
                raise
            self.failures.setdefault(at, error)


@lru_cache(maxsize=64)
def stack_of_one(count: int) -> Stack:
    return Stack([0], [count])


class Part(Protocol):
    @property
    def arrays(self) -> Listed:
        """`listed`, or None if no kernel takes this one's windows."""


@dataclass
class Each[P: Part]:
    """The same part of each machine in a stack. They have the same settings."""

    by_place: Any
    arrays: Listed
    stack: Stack

    @cached_property
    def parts(self) -> list[P]:
        """In the order of the stack."""
        return [self.by_place[place] for place in self.stack.places]


def alone[P: Part](part: P, count: int) -> Each[P]:
    return Each([part], part.arrays, stack_of_one(count))


class SideBySide[P: Part]:
    """The same part of every machine in a cohort, by its place."""

    def __init__(self) -> None:
        self._parts: dict[int, P] = {}
        self.arrays: Listed = None
        self.unlisted: set[int] = set()
        """The places of parts that have no arrays. What `arrays` holds there is another's."""

    def put(self, place: int, part: P) -> None:
        self._parts[place] = part
        if (own := part.arrays) is None:
            self.unlisted.add(place)
        else:
            self.unlisted.discard(place)
            self.arrays = _copy(own) if self.arrays is None else self.arrays
            _put(self.arrays, place, own)

    def each(self, stack: Stack) -> Each[P]:
        return Each(self._parts, self.arrays, stack)
