"""Records a machine's vibration when a page asks for it, and at intervals for its waterfall.

It is the tap of the line's `LogReader`. The flow's thread only hands messages over; all else
happens on the recorder's own. A record that a restart cuts short is simply taken again.
"""

import heapq
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event as Flag

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.spectra.archive import Archive
from brinell.connectors.spectra.record import Gathering, Record, recorded_channels
from brinell.core.errors import InputError, in_words
from brinell.core.records import SECOND, Message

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
    is_complete: bool = False


class Recorder:
    def __init__(self, live_status: LiveStatus, archive: Archive) -> None:
        self.wanted: set[str] = set()
        self.archive, self._live_status = archive, live_status
        self._orders: dict[str, dict[str, _Order]] = {}
        """By machine and sensor. Each sensor is finished apart, since one may take hours."""
        self._complete, self._lock = SimpleQueue[tuple[str, str]](), threading.Lock()
        self._recent: dict[str, dict[str, Record]] = {}
        """By machine and channel."""
        machines = {name: entry.profile.machine for name, entry in live_status.entries.items()}
        names = [name for name, machine in machines.items() if recorded_channels(machine)]
        self._interval = max(_INTERVAL, _SPACING * len(names))
        self._started = time.monotonic()
        first = self._started + _FIRST_AFTER
        self._due = [(first + _SPACING * place, name) for place, name in enumerate(names)]
        # A capture is taken at start-up, and the next may be hours away.
        sensors = {name: machines[name].sensors.values() for name in names}
        for name in [name for name in names if any(s.capture for s in sensors[name])][:_AT_START]:
            self.ask(name)

    def hear(self, message: Message) -> None:
        with self._lock:
            self._complete_those(message.machine, lambda order: order.gathering.add(message))

    def _complete_those(self, machine: str, ends: Callable[[_Order], bool]) -> None:
        orders = self._orders.get(machine, {})
        for sensor, order in orders.items():
            if not order.is_complete and ends(order):
                order.is_complete = True
                self._complete.put((machine, sensor))
        if all(order.is_complete for order in orders.values()):
            self.wanted.discard(machine)

    def ask(self, machine: str, for_waterfall: bool = False) -> None:
        """For all of its sensors, so that their records are of one time where they can be."""
        settings = self._live_status.profile(machine).machine
        with self._lock:
            orders = self._orders.setdefault(machine, {})
            for sensor in set(recorded_channels(settings).values()):
                if sensor not in orders:
                    gathering = Gathering(settings, sensor)
                    orders[sensor] = _Order(gathering, time.monotonic() + gathering.patience)
                    self.wanted.add(machine)
                orders[sensor].for_waterfall |= for_waterfall

    def is_recording(self, machine: str, sensor: str) -> bool:
        return sensor in self._orders.get(machine, {})

    def latest(self, machine: str, channel: str) -> Record | None:
        return self._recent.get(machine, {}).get(channel) or self.archive.record(machine, channel)

    def run(self, stop: Flag) -> None:
        expired = -_INTERVAL
        while not stop.is_set():
            with suppress(Empty):
                self._finish(*self._complete.get(timeout=0.5))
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
            for name in list(self.wanted):
                self._complete_those(name, lambda order: time.monotonic() > order.deadline)

    def _finish(self, name: str, sensor: str) -> None:
        """Nothing that goes wrong here may stop the monitor."""
        order, machine = self._orders[name][sensor], self._live_status.profile(name).machine
        try:
            if records := order.gathering.records():
                others = [each for each in self._recent.items() if each[0] != name]
                own = self._recent.get(name, {}) | records
                self._recent = dict([*others[1 - _IN_MEMORY :], (name, own)])
            channels = len(recorded_channels(machine))
            for channel, record in records.items():
                if machine.sensors[sensor].stale_after > _LONG_WAIT:
                    self.archive.keep_record(name, channel, record, channels)
                if order.for_waterfall:
                    self.archive.keep_spectra(name, channel, record)
        except Exception as error:
            log.warning("%s: its spectrum cannot be kept: %s", name, error)
        with self._lock:
            del self._orders[name][sensor]
