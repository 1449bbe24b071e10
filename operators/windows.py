"""Messages to windows. Sequence numbers drop duplicates and expose losses here."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from brinell.core.commands import Command
from brinell.core.errors import InputError
from brinell.core.outcomes import Event, EventKind
from brinell.core.records import (
    BY_TIME,
    SECOND,
    Block,
    Features,
    Measured,
    Message,
    Packet,
    Receipt,
    Spectra,
    State,
    Windows,
)
from brinell.models.acquisition.sequences import Sequences
from brinell.models.acquisition.windows import Cutter
from brinell.models.profile import Profile, Profiles
from brinell.models.profile.edit import Edit
from brinell.operators.keyed import Keyed, PassThrough, Step, per_machine

Cut = Windows | Features | PassThrough


def windows(step_id: str, up: Keyed[Message], profiles: Profiles) -> Keyed[Cut]:
    """Cut blocks into windows, and pass on features that a gateway has already extracted.

    Within a batch the lead sensor comes last, after all that its windows may be joined with.
    """
    return per_machine(step_id, up, profiles, Windowing)


class Windowing(Step[Message, Cut]):
    LEARNS = False

    def __init__(self, profile: Profile) -> None:
        sensors = reversed(profile.machine.ordered_sensors.items())
        self.cutters = {name: Cutter(sensor) for name, sensor in sensors}
        self._sequences = {name: Sequences() for name in self.cutters}
        self._fresh: dict[str, list[tuple[Block | Features, int]]] = {n: [] for n in self.cutters}
        self._longest_steps = {n: 1.5 * SECOND / s.rate for n, s in profile.machine.sensors.items()}
        self._arrivals = 0
        self._times: dict[str, int] = {}
        self._stepped_back: set[str] = set()
        self._has_followers = len(self.cutters) > 1
        self._obeyed = Sequences()
        self._parts: dict[tuple[int, int, int], bytes] = {}

    def process(self, items: list[Message]) -> list[Cut]:
        out: list[Cut] = []
        for message in items:
            if isinstance(message, Receipt):
                out.append(message)
                continue
            if isinstance(message, Packet):
                out += [*self._flush(), *self._assemble(message)]
                continue
            if (lost := self._admit(message, out)) is None:
                continue
            if lost and isinstance(message, Block):
                message = replace(message, after_gap=True)
            if isinstance(message, Spectra):
                out += [*self._flush(), message]
                continue
            self._arrivals += 1
            if self._has_followers and self._follows_a_step_back(message):
                out += self._cut_alone(message)
            else:
                self._fresh[message.sensor].append((message, self._arrivals))
        return out + self._flush()

    def _admit(self, message: Measured, events: list[Any]) -> int | None:
        """As `Sequences.admit`. A loss is added to `events`."""
        if not message.origin:
            return 0
        time = int(message.time[0]) if isinstance(message, Features) else message.time
        lost = self._sequences[message.sensor].admit(message.origin, message.sequence, time)
        if lost and message.origin == BY_TIME:
            return -(lost < 0 or lost > self._longest_steps[message.sensor])
        if lost and lost > 0:
            events.append(_loss(message.machine, message.sensor, time, lost))
        return lost

    def admit_whole(self, messages: list[Any], events: list[Any]) -> list[Any]:
        """In place of `process`, for one sensor's messages that need no cutting. The new ones."""
        fresh = [each for each in messages if self._admit(each, events) is not None]
        self._arrivals += len(fresh)
        return fresh

    def most_windows(self, messages: list[Block | Features]) -> int:
        """No more than this many can come of them."""
        return sum(
            len(each.time) if isinstance(each, Features) else self.cutters[each.sensor].most(each)
            for each in messages
        )

    def _follows_a_step_back(self, message: Block | Features) -> bool:
        """True until the sensor's next window, and at first, when its last time is not known."""
        time = message.time if isinstance(message, Block) else int(message.time[0])
        if time < self._times.get(message.sensor, time + 1):
            self._stepped_back.add(message.sensor)
        self._times[message.sensor] = time
        return message.sensor in self._stepped_back

    def _cut_alone(self, message: Block | Features) -> list[Cut]:
        """Sensors are joined by time, so a batch across a step of the clock would join wrongly."""
        before = self._flush()
        self._fresh[message.sensor].append((message, self._arrivals))
        if cut := self._flush():
            self._stepped_back.remove(message.sensor)
        return before + cut

    def _flush(self) -> list[Cut]:
        out: list[Cut] = []
        for name, messages in self._fresh.items():
            if messages:
                try:
                    out += self._cut(self.cutters[name], messages)
                except Exception as error:
                    out.append(self.failed(error))
                messages.clear()
        return out

    def _assemble(self, packet: Packet) -> list[Cut]:
        """A command, once all of its parts have come, and only once."""
        which = packet.origin, packet.sequence
        self._parts = {key: data for key, data in self._parts.items() if key[:2] == which}
        self._parts[*which, packet.part] = packet.data
        if len(self._parts) < packet.parts:
            return []
        packed, self._parts = b"".join(data for _, data in sorted(self._parts.items())), {}
        try:
            command = Command.from_bytes(packet.machine, packet.sequence, packed)
        except InputError as error:
            details = {"command": packet.sequence}
            message = f"Command {packet.sequence} cannot be read: {error}"
            return [
                Event(packet.machine, 0, EventKind.COMMAND_FAILED, message, str(which), details)
            ]
        # A store that was restored from a backup uses its numbers again, for later commands.
        if self._obeyed.admit(packet.origin, packet.sequence, command.time) is None:
            return []
        return [command]

    @staticmethod
    def _cut(cutter: Cutter, messages: list[tuple[Block | Features, int]]) -> list[Cut]:
        out: list[Cut] = []
        # A sensor's messages change kind only when its gateway is set to publish the other.
        for raw, alike in groupby(messages, key=lambda each: isinstance(each[0], Block)):
            run: Any
            run, arrivals = zip(*alike, strict=True)
            if not raw:
                out.append(_concatenate(run, arrivals))
            elif cut := cutter.cut(run, arrivals):
                out.append(cut)
        return out

    def snapshot(self) -> State:
        return {
            "cutters": {name: each.snapshot() for name, each in self.cutters.items()},
            "sequences": {name: each.snapshot() for name, each in self._sequences.items()},
            "arrivals": self._arrivals,
            "commands": [self._obeyed.snapshot(), dict(self._parts)],
        }

    def restore(self, state: State) -> None:
        self.outdated(state, None)
        for name, cutter in self.cutters.items():
            cutter.restore(state["cutters"][name])

    def outdated(self, state: State, edit: Edit | None) -> None:
        self._arrivals = state["arrivals"]
        self._obeyed.restore(state["commands"][0])
        self._parts = dict(state["commands"][1])
        for name in self._sequences.keys() & state["sequences"].keys():
            self._sequences[name].restore(state["sequences"][name])


def _concatenate(run: Sequence[Features], arrivals: Sequence[int]) -> Features:
    return Features(
        run[0].machine,
        run[0].sensor,
        np.concatenate([each.time for each in run]),
        np.concatenate([each.end for each in run]),
        np.concatenate([each.values for each in run]),
        np.repeat(arrivals, [len(each.time) for each in run]),
    )


def _loss(machine: str, sensor: str, time: int, count: int) -> Event:
    message = f"{count} of sensor {sensor}'s messages never arrived"
    return Event(
        machine, time, EventKind.MESSAGES_LOST, message, sensor, {"sensor": sensor, "count": count}
    )
