"""Recordings as a flow's input, one machine after another. A replay is never resumed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from threading import Event as Flag

import numpy as np
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from brinell.connectors.recordings.recording import Recording
from brinell.core.errors import InputError
from brinell.core.records import Block, Message
from brinell.models.join import MAX_WAITING
from brinell.models.profile import Profile


@dataclass(frozen=True)
class Tape:
    """One machine's recordings, by sensor."""

    profile: Profile
    recordings: dict[str, Recording]

    @property
    def lead(self) -> Recording:
        return self.recordings[self.profile.machine.lead_name]

    def batches(self) -> Iterator[list[Block]]:
        """In the gateway's order: what a lead window may be joined with comes before it."""
        name, sensors = self.profile.name, self.profile.machine.ordered_sensors
        lead, *others = (
            self.recordings[key].blocks(name, key, split=sensor.length > 1 or sensor.step > 1)
            for key, sensor in sensors.items()
        )
        if not others:
            yield from lead
            return
        followers = [_pieces(batches) for batches in others]
        through = [-(2**63)] * len(followers)
        for batch in lead:
            out: list[Block] = []
            for block in batch:
                while block.stamps is not None and len(block.stamps):
                    behind = int(np.argmin(through))
                    early = np.maximum.accumulate(block.stamps) < through[behind]
                    if covered := int(early.sum()):
                        out.append(_part(block, slice(covered)))
                        block = _part(block, slice(covered, None))
                        continue
                    piece, through[behind] = next(followers[behind], (None, 2**63 - 1))
                    if piece:
                        yield [*out, piece]
                        out = []
            yield out


def _part(block: Block, span: slice) -> Block:
    assert block.stamps is not None
    after_gap = block.after_gap and not span.start
    return replace(
        block, samples=block.samples[:, span], stamps=block.stamps[span], after_gap=after_gap
    )


def _pieces(batches: Iterable[list[Block]]) -> Iterator[tuple[Block, int]]:
    """Blocks small enough for the join to hold, each with the time that it reaches."""
    size = MAX_WAITING // 4
    for batch in batches:
        for block in batch:
            assert block.stamps is not None
            for start in range(0, len(block.stamps), size):
                span = slice(start, start + size)
                yield _part(block, span), int(block.stamps[span][-1])


class TapeSource(DynamicSource[tuple[str, Message]], StatelessSourcePartition[tuple[str, Message]]):
    """A tape that cannot be read to its end is reported, and the others carry on."""

    def __init__(
        self,
        tapes: list[Tape],
        stop: Flag,
        on_rows: Callable[[int], None],
        on_error: Callable[[InputError], None],
    ) -> None:
        self._stop = stop
        self._batches = self._play(tapes, on_rows, on_error)

    @staticmethod
    def _play(
        tapes: list[Tape],
        on_rows: Callable[[int], None],
        on_error: Callable[[InputError], None],
    ) -> Iterator[list[tuple[str, Message]]]:
        for tape in tapes:
            lead = tape.profile.machine.lead_name
            try:
                for batch in tape.batches():
                    on_rows(sum(b.samples.shape[1] for b in batch if b.sensor == lead))
                    yield [(block.machine, block) for block in batch]
            except InputError as error:
                on_error(error)

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "TapeSource":
        return self

    def next_batch(self) -> list[tuple[str, Message]]:
        if self._stop.is_set():
            raise StopIteration
        return next(self._batches)
