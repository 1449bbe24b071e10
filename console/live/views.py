"""Where the console's pages and its API read from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.store.reader import (
    StoreReader,
    reading_store,
)
from brinell.connectors.store.writer import StoreWriter


@dataclass(frozen=True)
class Views:
    live_status: LiveStatus
    store: StoreWriter
    evidence: Path

    @contextmanager
    def reading(self, *machines: str) -> Iterator[StoreReader]:
        """With the windows of these machines that were still held in memory."""
        if machines:
            self.store.flush(*(self.live_status.profile(each).name for each in machines))
        with reading_store(self.store.database.path) as store:
            yield store
