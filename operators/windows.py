"""Messages to windows. Sequence numbers drop duplicates and expose losses here."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from brinell.core.records import Block, Event, Features, Message, State, Windows
from brinell.models.profile import Profile, Profiles
from brinell.models.windows import Cutter
from brinell.operators.keyed import Keyed, Step, per_machine

Cut = Windows | Features | Event


def windows(step_id: str, up: Keyed[Message], profiles: Profiles) -> Keyed[Cut]:
    """Cut blocks into windows, and pass on features that a gateway has already extracted.

    Within a batch the lead sensor comes last, after all that its windows may be joined with.
    """
    return per_machine(step_id, up, profiles, _Windowing)


class _Windowing(Step[Message, Cut]):
    def __init__(self, profile: Profile) -> None:
        sensors = reversed(profile.machine.ordered_sensors.items())
        self._cutters = {name: Cutter(sensor) for name, sensor in sensors}
        self._last: dict[str, tuple[int, int]] = {}
        self._arrivals = 0

    def process(self, items: list[Message]) -> list[Cut]:
        out: list[Cut] = []
        fresh: dict[str, list[tuple[Message, int]]] = {name: [] for name in self._cutters}
        for message in items:
            if message.origin:
                origin, sequence = self._last.get(message.sensor, (0, 0))
                if origin == message.origin and message.sequence <= sequence:
                    continue
                self._last[message.sensor] = message.origin, message.sequence
                if origin != message.origin or message.sequence > sequence + 1:
                    if origin == message.origin:
                        out.append(_loss(message, message.sequence - sequence - 1))
                    if isinstance(message, Block):
                        message = replace(message, after_gap=True)
            self._arrivals += 1
            fresh[message.sensor].append((message, self._arrivals))
        for name, messages in fresh.items():
            out += self._cut(self._cutters[name], messages)
        return out

    @staticmethod
    def _cut(cutter: Cutter, messages: list[tuple[Message, int]]) -> list[Cut]:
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
        cutters = {name: cutter.snapshot() for name, cutter in self._cutters.items()}
        return {"cutters": cutters, "last": dict(self._last), "arrivals": self._arrivals}

    def restore(self, state: State) -> None:
        self._last, self._arrivals = dict(state["last"]), state["arrivals"]
        for name, cutter in self._cutters.items():
            cutter.restore(state["cutters"][name])


def _concatenate(run: Sequence[Features], arrivals: Sequence[int]) -> Features:
    return Features(
        run[0].machine,
        run[0].sensor,
        np.concatenate([each.time for each in run]),
        np.concatenate([each.end for each in run]),
        np.concatenate([each.values for each in run]),
        np.repeat(arrivals, [len(each.time) for each in run]),
    )


def _loss(following: Message, count: int) -> Event:
    time = following.time if isinstance(following, Block) else int(following.time[0])
    message = f"{count} of sensor {following.sensor}'s messages never arrived"
    details = {"sensor": following.sensor, "count": count}
    return Event(following.machine, time, "messages_lost", message, following.sensor, details)
