"""The gateway's way into its spool, which outlasts a full disk."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from brinell.connectors.database import StorageError
from brinell.connectors.inputs.wire import Codec
from brinell.connectors.spool.queue import Spool
from brinell.core.records import Block, Measured, Receipt

MAX_HELD = 64 * 2**20
_OVERHEAD = 400
"""Bytes of memory that a message takes besides its values."""

log = logging.getLogger(__name__)


class SpoolWriter:
    """While the disk takes nothing, messages wait in memory. Beyond `MAX_HELD`, the oldest go."""

    def __init__(self, spool: Spool, codec: Codec) -> None:
        self._spool, self._codec = spool, codec
        self._held: list[Measured] = []
        self._size = 0
        self._broken: set[tuple[str, str]] = set()
        self.failing, self.origin = False, spool.origin
        self.receipts = self._receipts_seen = 0
        """How many receipts have come after messages that are now all on disk."""

    def write(self, batch: Sequence[Measured | Receipt]) -> None:
        messages = [each for each in batch if not isinstance(each, Receipt)]
        self._receipts_seen += len(batch) - len(messages)
        self._held += messages
        self._size += sum(map(_size, messages))
        self._shed()
        try:
            # One message is enough to learn whether the disk is still full.
            for count in (1, len(self._held)) if self.failing else (len(self._held),):
                self._spool.publish(self._held[:count], self._codec)
                self._size -= sum(map(_size, self._held[:count]))
                del self._held[:count]
            if self.failing or self.receipts < self._receipts_seen:
                self._spool.sync()  # The sender forgets what is acknowledged.
        except StorageError as error:
            if not self.failing:
                log.error("%s. Samples wait in memory until it can be written", error)
            self.failing = True
        else:
            if self.failing:
                log.info("%s can be written again", self._spool.database.path)
            self.failing, self.receipts = False, self._receipts_seen

    def _shed(self) -> None:
        count = 0
        while self.failing and self._size > MAX_HELD:
            message, count = self._held[count], count + 1
            self._size -= _size(message)
            self._broken.add((message.machine, message.sensor))
        del self._held[:count]
        self._spool.dropped += count
        for at, message in enumerate(self._held):
            if not self._broken:
                break
            if (message.machine, message.sensor) in self._broken:
                self._broken.remove((message.machine, message.sensor))
                if isinstance(message, Block):
                    self._held[at] = replace(message, after_gap=True)


def _size(message: Measured) -> int:
    return _OVERHEAD + (message.samples if isinstance(message, Block) else message.values).nbytes
