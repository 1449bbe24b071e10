"""Where stored messages enter the monitor. A bad one is counted, kept aside and skipped."""

import json
import logging
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from logging.handlers import RotatingFileHandler
from pathlib import Path
from threading import Event as Flag

from bytewax.inputs import StatefulSourcePartition

from brinell.connectors.wire import REASONS, Codec, RejectedError
from brinell.core.records import Message, State

IDLE = timedelta(milliseconds=20)
_KEPT_BYTES = 32 * 2**20
_QUIET_SECONDS = 60

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, codec: Codec, rejects: Path, stop: Flag) -> None:
        self.stop = stop
        self.rejected = Counter(dict.fromkeys(REASONS, 0))
        self.lag: dict[str, int] = {}
        """Messages still to be read, by partition."""
        self._codec, self._path = codec, rejects
        self._rejects = RotatingFileHandler(rejects, "a", _KEPT_BYTES, 1, "utf-8", delay=True)
        self._logged: dict[str, float] = {}

    def admit(
        self, partition: str, entries: Iterable[tuple[int, bytes]]
    ) -> list[tuple[str, Message]]:
        admitted = []
        for position, payload in entries:
            try:
                message = self._codec.decode(payload)
                admitted.append((message.machine, message))
            except RejectedError as error:
                self.reject(f"{partition} at {position}", payload, error)
        return admitted

    def reject(self, where: str, payload: bytes, error: RejectedError) -> None:
        self.rejected[error.reason] += 1
        record = {"version": 1, "where": where, "reason": error.reason, "detail": str(error)}
        line = json.dumps(record | {"payload": b64encode(payload).decode()})
        self._rejects.emit(logging.makeLogRecord({"msg": line}))
        now = time.monotonic()
        if now - self._logged.get(error.reason, -_QUIET_SECONDS) >= _QUIET_SECONDS:
            self._logged[error.reason] = now
            log.warning("Skipped the message in %s: %s. It is kept in %s", where, error, self._path)


class Reader(StatefulSourcePartition[tuple[str, Message], State]):
    """One partition of a log. Its position is in the snapshot, so each message counts once."""

    def __init__(self, name: str, intake: Intake) -> None:
        self.name, self.intake = name, intake
        self._idle = False

    def fetch(self) -> list[tuple[int, bytes]]:
        raise NotImplementedError

    def next_batch(self) -> list[tuple[str, Message]]:
        if self.intake.stop.is_set():
            raise StopIteration
        entries = self.fetch()
        self._idle = not self.intake.lag.get(self.name) or not entries
        return self.intake.admit(self.name, entries)

    def next_awake(self) -> datetime | None:
        return datetime.now(UTC) + IDLE if self._idle else None
