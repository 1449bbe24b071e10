"""Gives a line of the demo some weeks of history.

Its simulated sensors are read for those weeks, as fast as the monitor's own flow can judge them.
Only the signals and the technician's commands are made up. Every incident and diagnosis is found.
"""

import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event as Flag
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from brinell.connectors.command_service import CommandService
from brinell.connectors.files import replacing
from brinell.connectors.inputs.log_reader import LogReader
from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.inputs.wire import Codec
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.model_file import load_line
from brinell.connectors.outputs.evidence import keep_evidence
from brinell.connectors.outputs.sink import ResultWriter
from brinell.connectors.simulator.model import ModelledSignal
from brinell.connectors.spectra.archive import Archive
from brinell.connectors.spectra.record import Gathering, recorded_channels
from brinell.connectors.spool.log import SpoolLog
from brinell.connectors.spool.queue import Spool
from brinell.connectors.state_folder import StateFolder
from brinell.connectors.store.writer import StoreWriter
from brinell.core.outcomes import Event, Outcome
from brinell.core.records import SECOND, Block
from brinell.core.requests import Request
from brinell.core.settings.plant import Plant
from brinell.flows.monitor import monitor
from brinell.models.profile import Profile
from brinell.runtime.service import in_thread

DAYS = 21
_HOUR = 3600
_WHO = "Simulated technician"
_COMMANDS: list[tuple[int, str, dict[str, Any]]] = [
    (8 * 24 + 14, "compressor", {"action": "ack"}),
    (9 * 24, "compressor", {"action": "note", "text": "Bearing ordered.", "work_order": "WO-1042"}),
    (9 * 24 + 22, "compressor", {"action": "label", "name": "Outer race wear", "kind": "fault"}),
    (
        10 * 24,
        "compressor",
        {"action": "reset", "found": "A pitted outer race", "done": "Bearing replaced"},
    ),
    (15 * 24 + 9, "blower", {"action": "ack"}),
    (16 * 24, "blower", {"action": "label", "name": "Both dampers open", "kind": "normal"}),
]
"""Each with the hour before which it is given."""
_OUTAGE = "cooling-2", range(12 * 24, 15 * 24)


class _StoppedError(Exception):
    pass


def make_history(plant: Plant, line: str, stop: Flag) -> None:
    """It ends now. A line that has run before is left as it is, and so is one that is stopped."""
    if (plant.state / line).exists():
        return
    plant.state.mkdir(parents=True, exist_ok=True)
    try:
        with replacing(plant.state / line) as folder, ExitStack() as stack:
            past = _Past(stack, plant, line, folder, stop)
            for hour, machine, command in _COMMANDS:
                past.play_until(hour)
                past.give(machine, command)
            past.play_until(DAYS * 24)
    except _StoppedError:
        pass


class _Past:
    def __init__(self, stack: ExitStack, plant: Plant, line: str, folder: Path, stop: Flag) -> None:
        profiles, state = load_line(plant, line), StateFolder(folder)
        self._profiles, self._codec = profiles, Codec(profiles)
        self._began, self._hour = (int(time.time()) - DAYS * 24 * _HOUR) * SECOND, 0
        self._signals = {
            (name, key): ModelledSignal(name, sensor, profile.machine.simulate)
            for name, profile in profiles.items()
            for key, sensor in profile.machine.sensors.items()
        }
        self._status, self._stop, self._ended = LiveStatus(line, profiles), stop, Flag()
        self._spool = stack.enter_context(
            closing(Spool(state.spool("signals"), plant.spool_megabytes))
        )
        self._archive = stack.enter_context(
            closing(Archive(folder, plant.retention, len(profiles)))
        )
        store = stack.enter_context(closing(StoreWriter(state.store, profiles, plant.retention)))
        state.ensure_snapshots(False)
        self._commands = CommandService(self._status, store, self._spool, lambda: self._now)
        rejects = Rejects(state.rejects("monitor"))
        reader = LogReader(SpoolLog(self._spool), profiles, rejects, self._ended, False)

        def keep(outcomes: list[Outcome]) -> None:
            """The status comes last, since a command is given as soon as it has caught up."""
            events = [each for each in outcomes if isinstance(each, Event)]
            keep_evidence(state.evidence, profiles, events)
            store.keep_events(events)
            self._status.write(outcomes)

        writer = ResultWriter(store, [keep], [])
        flow = partial(monitor, plant, profiles, state.snapshots, None, reader, writer)
        stack.enter_context(in_thread(flow, self._ended))

    @property
    def _now(self) -> int:
        return self._began + self._hour * _HOUR * SECOND

    def play_until(self, last: int) -> None:
        """And wait until the flow has judged it all."""
        blocks: list[Block] = []
        while self._hour < last:
            for name, profile in self._profiles.items():
                capture = profile.machine.lead_sensor.capture
                is_due = capture and not self._hour * _HOUR % capture.every
                if is_due and not (name == _OUTAGE[0] and self._hour in _OUTAGE[1]):
                    blocks += (own := self._read(profile))
                    self._record(profile, own)
            self._hour += 1
        self._spool.publish(blocks, self._codec)
        for name, began in {block.machine: block.time for block in blocks}.items():
            while not ((state := self._status.state(name)) and state.end >= began):
                if self._stop.wait(0.01) or self._ended.is_set():
                    raise _StoppedError

    def _read(self, profile: Profile) -> list[Block]:
        """One reading of each sensor as its registers would give it, the lead sensor's last."""
        blocks = []
        for key, sensor in reversed(profile.machine.ordered_sensors.items()):
            first = round(self._hour * _HOUR * sensor.rate)
            count = sensor.capture.samples if sensor.capture else 1
            scales = [[channel.scale] for channel in sensor.channels.values()]
            counts = np.rint(self._signals[profile.name, key].read(first, count) / scales)
            samples = counts.astype(np.int16)
            blocks.append(Block(profile.name, key, self._now, samples, bool(sensor.capture)))
        return blocks

    def _record(self, profile: Profile, blocks: list[Block]) -> None:
        channels = recorded_channels(profile.machine)
        for sensor in set(channels.values()):
            gathering = Gathering(profile.machine, sensor)
            for block in blocks:
                gathering.add(block)
            for channel, record in gathering.records().items():
                self._archive.keep_spectra(profile.name, channel, record)
                self._archive.keep_record(profile.name, channel, record, len(channels))

    def give(self, machine: str, command: dict[str, Any]) -> None:
        """A technician cannot act on an incident that the monitor did not find."""
        state = self._status.state(machine)
        if command["action"] == "reset" or (state and state.status.incident):
            request = command | {"machine": machine, "who": _WHO}
            self._commands.take(TypeAdapter(Request).validate_python(request))
