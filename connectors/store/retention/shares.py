"""How a store's room is divided, and the spans of history that follow from that.

When the store is full, the machine and tier that use most for their share give way. So every
machine is sure of an equal part, and what one leaves unused goes to the others.
"""

from dataclasses import dataclass

import numpy as np

from brinell.connectors.store.chunks.held import HELD_SECONDS
from brinell.connectors.store.chunks.rounding import FEWEST_WINDOWS
from brinell.connectors.store.schema import CHUNK_WINDOWS, ROW_BYTES, Shape, Tier
from brinell.core.quantities import DAY
from brinell.core.settings.retention import Retention
from brinell.models.profile import Profiles

SHARES = {Tier.WHOLE: 0.35, Tier.KEPT: 0.1, Tier.MINUTE: 0.1, Tier.HOUR: 0.4, Tier.EVENTS: 0.05}
SECONDS = {Tier.MINUTE: 60, Tier.HOUR: 3600}
_MINUTES_DAYS = 365
"""Beyond this, minutes would slow a machine's page and show nothing that hours do not."""
_PAGE_FILL = 0.9


@dataclass(frozen=True)
class Budget:
    retention: Retention

    @property
    def limit(self) -> int:
        return self.retention.megabytes * 2**20

    @property
    def log(self) -> int:
        """Bytes set aside for SQLite's write-ahead log, which grows during a long read."""
        return max(self.limit // 20, min(self.limit // 3, 2**24))

    @property
    def data(self) -> int:
        """A twentieth of the limit is the archive of spectra's, which has a file of its own."""
        return self.limit - self.log - self.limit // 20

    @property
    def transaction(self) -> int:
        """Bytes to change at once. Each change also logs the index pages that it touches."""
        return min(self.log // 16, 2**20)

    @property
    def backlog(self) -> int:
        """Bytes of rows that may wait in memory while the log is full."""
        return min(self.log, 2**25)

    def lifetime(self, tier: Tier) -> float:
        """Seconds in a tier, from when the windows were stored, if there is room."""
        days, event_days = self.retention.days, self.retention.event_days
        by_tier = {Tier.WHOLE: days, Tier.MINUTE: min(_MINUTES_DAYS, event_days)}
        return DAY * max(by_tier.get(tier, event_days), days * (tier != Tier.EVENTS))


def first_summary(period: float) -> Tier:
    """A minute of only a few windows would be no smaller as a summary."""
    return Tier.MINUTE if period < 15 else Tier.HOUR


def _window_bytes(shape: Shape, in_chunk: float, retention: Retention) -> float:
    """As measured on calm, noisy signals. A chunk's first window hardly compresses."""
    feature = 0.5 if retention.round_features and in_chunk >= FEWEST_WINDOWS else 3.2
    later = 7 + 4 * len(shape.exact) + feature * len(shape.rounded)
    return (ROW_BYTES + shape.dtype.itemsize + later * (in_chunk - 1)) / in_chunk


def expected_spans(
    profiles: Profiles, retention: Retention, snapshot_seconds: float
) -> dict[str, dict[Tier, float]]:
    """For each machine, how many seconds back each tier reaches once the store has filled.

    It assumes steady running in one condition, with the shares of events and incidents used up.
    """
    budget, rates, keys = Budget(retention), [], []
    for name, profile in profiles.items():
        shape, period = Shape.of(profile), profile.machine.lead_sensor.period
        in_chunk = np.clip(min(snapshot_seconds, HELD_SECONDS) / period, 1, CHUNK_WINDOWS * 0.75)
        summary = shape.dtype.itemsize + 16 * len(shape.levels) + ROW_BYTES
        by_tier = {Tier.WHOLE: _window_bytes(shape, in_chunk, retention) / period}
        for tier, seconds in SECONDS.items():
            if tier >= first_summary(period):
                by_tier[tier] = summary / max(seconds, period)
        keys += [(name, tier) for tier in by_tier]
        rates += [rate / _PAGE_FILL for rate in by_tier.values()]
    shares = np.array([SHARES[tier] for _, tier in keys])
    wanted = np.array([budget.lifetime(tier) for _, tier in keys]) * rates
    room, low, high = budget.data * (1 - SHARES[Tier.KEPT] - SHARES[Tier.EVENTS]), 0.0, 2.0**60
    for _ in range(80):  # Bisect for the bytes that one whole share comes to.
        level = (low + high) / 2
        low, high = (
            (level, high) if np.minimum(wanted, level * shares).sum() < room else (low, level)
        )
    spans: dict[str, dict[Tier, float]] = {name: {} for name in profiles}
    for (name, tier), seconds in zip(keys, np.minimum(wanted, low * shares) / rates, strict=True):
        newer = max(spans[name].values(), default=0)
        spans[name][tier] = min(newer + float(seconds), budget.lifetime(tier))
    return spans
