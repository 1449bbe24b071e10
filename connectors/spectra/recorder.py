"""Records a machine's vibration when a page asks for it, and at intervals for its waterfall.

It is the tap of the line's `LogReader`. The flow's thread only hands messages over; all else
happens on the recorder's own. A record that a restart cuts short is simply taken again.
"""

import heapq
import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event as Flag

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.spectra.archive import Archive
from brinell.connectors.spectra.record import Gathering, Record
from brinell.core.errors import InputError, in_words
from brinell.core.records import SECOND, Message
from brinell.models.analyses.diagnosis.records import vibration_channels

_INTERVAL, _SPACING = 3600.0, 2.0
"""Seconds between one machine's spectra, and at least between any two of the line's."""
_FIRST_AFTER = 10.0
_RETRY_SHARE = 1 / 60
"""Of the interval, after which a machine that was off is tried again."""
_LONG_WAIT = 600
"""Seconds. Only the record of a sensor this slow is worth writing: others soon give a new one."""
_IN_MEMORY, _AT_START = 16, 64

log = logging.getLogger(__name__)


@dataclass
class _Order:
    gathering: Gathering
    deadline: float
    for_waterfall: bool = False


class Recorder:
    def __init__(self, live_status: LiveStatus, archive: Archive) -> None:
        self.wanted: set[str] = set()
        self.archive, self._live_status = archive, live_status
        self._orders: dict[str, _Order] = {}
        self._complete, self._lock = SimpleQueue[str](), threading.Lock()
        self._recent: dict[str, Record] = {}
        machines = {name: entry.profile.machine for name, entry in live_status.entries.items()}
        names = [name for name, machine in machines.items() if vibration_channels(machine)]
        self._interval = max(_INTERVAL, _SPACING * len(names))
        self._started = time.monotonic()
        first = self._started + _FIRST_AFTER
        self._due = [(first + _SPACING * place, name) for place, name in enumerate(names)]
        # A capture is taken at start-up, and the next may be hours away.
        for name in [name for name in names if machines[name].lead_sensor.capture][:_AT_START]:
            self.ask(name)

    def hear(self, message: Message) -> None:
        with self._lock:
            name = message.machine
            if name in self.wanted and self._orders[name].gathering.add(message):
                self.wanted.discard(name)
                self._complete.put(name)

    def ask(self, machine: str, for_waterfall: bool = False) -> None:
        with self._lock:
            if machine not in self._orders:
                gathering = Gathering(self._live_status.profile(machine))
                self._orders[machine] = _Order(gathering, time.monotonic() + gathering.patience)
                self.wanted.add(machine)
            self._orders[machine].for_waterfall |= for_waterfall

    def is_recording(self, machine: str) -> bool:
        return machine in self._orders

    def latest(self, machine: str) -> Record | None:
        return self._recent.get(machine) or self.archive.record(machine)

    def run(self, stop: Flag) -> None:
        expired = -_INTERVAL
        while not stop.is_set():
            with suppress(Empty):
                self._finish(self._complete.get(timeout=0.5))
            if not self._complete.empty():
                continue
            self._give_up_overdue()
            try:
                self.ask_for_those_due()
                if time.monotonic() > expired + _INTERVAL:
                    expired = time.monotonic()
                    self.archive.expire()
            except InputError as error:
                log.warning("Spectra cannot be kept: %s", in_words(error))

    def ask_for_those_due(self) -> None:
        now = time.monotonic()
        while self._due and self._due[0][0] <= now:
            name = self._due[0][1]
            is_off = (state := self._live_status.state(name)) and not state.running
            wait = self._interval * _RETRY_SHARE if is_off else self._interval
            heapq.heapreplace(self._due, (now + wait, name))
            if not (is_off or self._was_kept_just_before_restart(name)):
                self.ask(name, for_waterfall=True)

    def _was_kept_just_before_restart(self, name: str) -> bool:
        if time.monotonic() > self._started + self._interval:
            return False
        return abs(time.time_ns() - self.archive.newest(name)) < self._interval / 2 * SECOND

    def _give_up_overdue(self) -> None:
        with self._lock:
            for name, order in self._orders.items():
                if name in self.wanted and time.monotonic() > order.deadline:
                    self.wanted.discard(name)
                    self._complete.put(name)

    def _finish(self, name: str) -> None:
        """Nothing that goes wrong here may stop the monitor."""
        order = self._orders[name]
        try:
            if record := order.gathering.record():
                others = [each for each in self._recent.items() if each[0] != name]
                self._recent = dict([*others[1 - _IN_MEMORY :], (name, record)])
                if self._live_status.profile(name).machine.lead_sensor.stale_after > _LONG_WAIT:
                    self.archive.keep_record(name, record)
                if order.for_waterfall:
                    self.archive.keep_spectra(name, record)
        except Exception as error:
            log.warning("%s: its spectrum cannot be kept: %s", name, error)
        with self._lock:
            del self._orders[name]
