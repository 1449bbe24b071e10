"""Recordings as a flow's input, one machine after another. A replay is never resumed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from threading import Event as Flag

import numpy as np
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from brinell.connectors.recordings.formats.source import BATCH_VALUES
from brinell.connectors.recordings.track import Track
from brinell.core.actions import Reset
from brinell.core.commands import Command
from brinell.core.errors import InputError
from brinell.core.records import Block, Ints, Message, Packet
from brinell.models.acquisition.join import MAX_WAITING
from brinell.models.profile import Profile

Batch = list[tuple[str, Message]]

_ENOUGH_WINDOWS, _MOST_GATHERED = 2048, 4 * BATCH_VALUES
"""A batch costs about as much as 200 windows do, so those of a waveform are gathered."""


@dataclass(frozen=True)
class MachineRecording:
    """One machine's recordings, by sensor."""

    profile: Profile
    recordings: dict[str, Track]
    inferred: tuple[str, ...] = ()
    """Which of `running` and `contexts` came from the data, and not from the user."""
    repairs: tuple[int, ...] = ()
    """The times at which `reset` would have been given, in order."""

    @property
    def lead(self) -> Track:
        return self.recordings[self.profile.machine.lead_name]

    def batches(self) -> Iterator[list[Block]]:
        """In the gateway's order: what a lead window may be joined with comes before it."""
        lead, *others = self.profile.machine.ordered_sensors
        if not others:
            step = self.profile.machine.lead_sensor.step
            yield from _gathered(self._blocks(lead), _ENOUGH_WINDOWS * step)
            return
        followers = [_pieces(self._stamped(sensor)) for sensor in others]
        through = [-(2**63)] * len(followers)
        out: list[Block] = []
        for block, stamps in self._stamped(lead):
            reached, done = np.maximum.accumulate(stamps), 0
            while done < len(stamps):
                behind = int(np.argmin(through))
                if (covered := int(np.searchsorted(reached, through[behind]))) > done:
                    out.append(_part(block, stamps, slice(done, covered)))
                    done = covered
                    continue
                piece, through[behind] = next(followers[behind], (None, 2**63 - 1))
                if piece:
                    yield [*out, piece]
                    out = []
            if sum(each.samples.size for each in out) >= BATCH_VALUES // 2:
                yield out
                out = []
        yield out

    def _blocks(self, name: str) -> Iterator[list[Block]]:
        sensor = self.profile.machine.sensors[name]
        gaps_matter = sensor.length > 1 or sensor.step > 1
        return self.recordings[name].blocks(self.profile.name, name, split=gaps_matter)

    def _stamped(self, name: str) -> Iterator[tuple[Block, Ints]]:
        rate = self.recordings[name].rate
        return ((block, block.times(rate)) for batch in self._blocks(name) for block in batch)


def _gathered(batches: Iterable[list[Block]], enough: int) -> Iterator[list[Block]]:
    """Joined until they hold `enough` samples of each channel, or as much as memory should."""
    out, values = list[Block](), 0
    try:
        for batch in batches:
            out += batch
            values += sum(block.samples.size for block in batch)
            if out and values >= min(enough * len(out[0].samples), _MOST_GATHERED):
                yield out
                out, values = [], 0
    except InputError:
        yield out
        raise
    yield out


def _part(block: Block, stamps: Ints, span: slice) -> Block:
    after_gap = block.after_gap and not span.start
    return replace(block, samples=block.samples[:, span], stamps=stamps[span], after_gap=after_gap)


def _pieces(blocks: Iterable[tuple[Block, Ints]]) -> Iterator[tuple[Block, int]]:
    """Blocks small enough for the join to hold, each with the time that it reaches."""
    size = MAX_WAITING // 4
    for block, stamps in blocks:
        for start in range(0, len(stamps), size):
            span = slice(start, start + size)
            yield _part(block, stamps, span), int(stamps[span][-1])


class _Resets:
    """Sends each logged repair as the command that a person would have given, at its time."""

    def __init__(self, recorded: MachineRecording) -> None:
        self._due = deque(enumerate(recorded.repairs, 1))
        self._lead, self._rate = recorded.profile.machine.lead_name, recorded.lead.rate
        self._begun = False

    def around(self, block: Block) -> Iterator[Message]:
        if not self._due or block.sensor != self._lead:
            yield block
            return
        stamps, done = block.times(self._rate), 0
        while self._due and (later := np.flatnonzero(stamps[done:] >= self._due[0][1])).size:
            (number, time), stop = self._due.popleft(), done + int(later[0])
            if stop > done:
                yield _part(block, stamps, slice(done, stop))
            if self._begun or stop:
                command = Command(block.machine, number, Reset(), "The log", time)
                yield Packet(block.machine, 1, number, 0, 1, command.to_bytes())
            done = stop
        self._begun = True
        yield _part(block, stamps, slice(done, None)) if done else block


class Batches(DynamicSource[tuple[str, Message]], StatelessSourcePartition[tuple[str, Message]]):
    def __init__(self, batches: Iterator[Batch], stop: Flag) -> None:
        self._batches, self.stop = batches, stop

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "Batches":
        return self

    def next_batch(self) -> Batch:
        if self.stop.is_set():
            raise StopIteration
        return next(self._batches)


class Playback(Batches):
    """A recording that cannot be read to its end is reported, and the others carry on."""

    def __init__(
        self,
        machines: list[MachineRecording],
        stop: Flag,
        on_rows: Callable[[int], None],
        on_error: Callable[[InputError], None],
    ) -> None:
        self.machines, self._on_rows, self.on_error = machines, on_rows, on_error
        super().__init__((b for each in machines for b in self.batches_of(each, on_error)), stop)

    def batches_of(
        self, recorded: MachineRecording, on_error: Callable[[InputError], None]
    ) -> Iterator[Batch]:
        lead = recorded.profile.machine.lead_name
        try:
            resets = _Resets(recorded)
            for batch in recorded.batches():
                self._on_rows(sum(b.samples.shape[1] for b in batch if b.sensor == lead))
                yield [(each.machine, each) for block in batch for each in resets.around(block)]
        except InputError as error:
            on_error(error)
