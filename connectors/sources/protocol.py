"""What every source is. tests/test_sources.py holds each one in the registry to it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from brinell.connectors.inputs.wire import RejectedError
from brinell.core.records import Block
from brinell.core.settings.plant import Plant
from brinell.core.settings.sensors import Bus, Sensor


@dataclass
class Feed[S: Sensor]:
    """One sensor to read, and where its samples go."""

    machine: str
    name: str
    sensor: S
    emit: Callable[[Block], None]
    counts: Counter[str]
    """The machine's, by the names in its source's `COUNTERS`."""
    pending: Callable[[], int | None] = lambda: None
    """The time of the earliest sample that is taken but not yet emitted. A source that holds
    samples back sets this, so that the lead sensor's windows wait for them."""
    when_spooled: Callable[[Callable[[], None]], None] = lambda then: then()
    """Calls its argument, from any thread, once all that was emitted so far is on disk."""
    reject: Callable[[str, bytes, RejectedError], None] = lambda where, payload, error: None
    """Keeps aside what cannot be used, and says so once."""
    origin: int = 0
    """The spool's own number. It outlasts a restart, so it can name a session on a server."""


class Source[B: Bus, S: Sensor]:
    """Reads the sensors of one bus."""

    NAME: ClassVar[str]
    KEYS: ClassVar[tuple[str, ...]]
    """A bus that has any of these keys is of this source."""
    BUS: type[B]
    SENSOR: type[S]
    """The plant file's tables, with this source's keys added."""
    COUNTERS: ClassVar[dict[str, str]] = {}
    """Each becomes the metric `<NAME>_<key>_total`, with this help text."""

    def __init__(self, bus: B) -> None:
        self.bus = bus

    async def load_credentials(self) -> None:
        """Called before `read`. Raise `InputError` for a secret or certificate that is unusable."""

    async def read(self, feeds: list[Feed[S]]) -> None:
        """Emit each sensor's blocks in time order until cancelled, and then close the connection.

        A device that fails is logged once and tried again. It raises nothing and delays no other,
        and the first block after any missing samples is marked `after_gap`.
        """
        raise NotImplementedError

    @classmethod
    def check_plant(cls, plant: Plant) -> None:
        """Raise `InputError` for what no single table shows, whenever a plant file is loaded."""

    def check_capacity(self, name: str, sensors: dict[str, S]) -> None:
        """Raise `InputError` if this bus cannot carry its sensors. No device is asked."""

    def describe(self, name: str, sensors: dict[str, S]) -> Iterator[str]:
        """What `brinell check` prints of this bus."""
        yield f"Bus {name} ({self.NAME}): {', '.join(sensors)}"
