"""Keeping a store within its limits of size and age."""

import heapq
import logging
import time
from collections import deque

from brinell.connectors.database import Database, StorageError
from brinell.connectors.store.retention.shares import SHARES, Budget
from brinell.connectors.store.retention.thinning import Thinning
from brinell.connectors.store.schema import Shape, Tier
from brinell.core.quantities import DAY
from brinell.models.profile import Profiles

_BATCHES_AT_ONCE = 200
"""Of expired history at each snapshot, so that a shortened retention holds up no new windows."""
_CANDIDATES = 64
_OVER_SHARE = f"bytes / CASE tier {' '.join(f'WHEN {t} THEN {s}' for t, s in SHARES.items())} END"

log = logging.getLogger(__name__)


class Retainer:
    """Age is time for which the monitor has run, so no step of the system clock can expire data."""

    def __init__(
        self, database: Database, profiles: Profiles, budget: Budget, shapes: dict[int, Shape]
    ) -> None:
        self._database, self._profiles, self._budget = database, profiles, budget
        self._zero = time.monotonic() - database.value("SELECT clock FROM base")
        self._shapes, self._stuck = shapes, False
        # Bytewax has read on only once the snapshot before is on disk, so this leaves a margin.
        self.snapshots = deque[int](maxlen=4)

    @property
    def clock(self) -> int:
        """Seconds of running, over all runs."""
        return int(time.monotonic() - self._zero)

    def _thin(self, machine: str, tier: int, size: int, written_before: float) -> bool:
        profile = self._profiles.get(machine)  # None if it has left the plant file.
        period = profile.machine.lead_sensor.period if profile else 1
        if not self._database.has_room_in_log():
            return False
        with self._database.transaction(durable=False) as db:
            thinning = Thinning(db, self._shapes, machine, period, list(self.snapshots))
            return thinning.thin(Tier(tier), min(size, self._budget.transaction), written_before)

    def expire(self) -> None:
        batches = _BATCHES_AT_ONCE
        for tier in Tier:
            lifetime = self._budget.lifetime(tier)
            # Some slack, so that each machine is thinned now and then and not at every snapshot.
            limit, slack = self.clock - lifetime, min(lifetime / 20, DAY)
            for machine in self._written_before(tier, limit - slack):
                while batches and self._thin(machine, tier, self._budget.transaction, limit):
                    batches -= 1

    def _written_before(self, tier: Tier, limit: float) -> list[str]:
        if tier == Tier.EVENTS:
            oldest = "SELECT machine, written FROM events ORDER BY rowid LIMIT 1000"
        else:
            oldest = (
                "SELECT machine, (SELECT written FROM chunks WHERE machine = usage.machine AND tier"
                f" = usage.tier ORDER BY id LIMIT 1) AS written FROM usage WHERE tier = {tier}"
            )
        with self._database.transaction(durable=False) as db:
            found = db.execute(
                f"SELECT DISTINCT machine FROM ({oldest}) WHERE written < ?", [limit]
            )
            return [machine for (machine,) in found]

    def make_room(self, size: int = 0) -> None:
        """For `size` more bytes. It frees a little extra, so that it runs only now and then."""
        room = self._budget.data - size
        if self._database.used <= room:
            return
        while self._database.used > (goal := room - self._budget.transaction):
            if not self._thin_the_largest(goal):
                if not self._stuck and self._database.has_room_in_log():
                    log.warning(
                        "%s: commands and open incidents alone fill retention.megabytes, so no "
                        "windows are kept. Raise it",
                        self._database.path,
                    )
                    self._stuck = True
                return

    def _thin_the_largest(self, goal: int) -> bool:
        with self._database.transaction(durable=False) as db:
            query = f"SELECT -{_OVER_SHARE}, machine, tier, bytes FROM usage WHERE bytes > 0"
            heap = list(map(tuple, db.execute(f"{query} ORDER BY 1 LIMIT {_CANDIDATES}")))
        thinned = 0
        while heap and thinned < _CANDIDATES and self._database.used > goal:
            _, machine, tier, size = heapq.heappop(heap)
            if self._thin(machine, tier, 1 + size // 8, float("inf")):
                left = "SELECT bytes FROM usage WHERE machine = ? AND tier = ?"
                size, thinned = self._database.value(left, machine, tier), thinned + 1
                heapq.heappush(heap, (-size / SHARES[tier], machine, tier, size))
        return thinned > 0

    def shrink_file(self) -> None:
        """After the limit has been lowered. Otherwise freed pages are only used again."""
        path = self._database.path
        if path.stat().st_size > 1.1 * self._budget.limit:
            log.info("Thinning %s to fit retention.megabytes", path)
            self.make_room()
            try:
                self._database.vacuum()
            except StorageError as error:
                log.warning("%s. It keeps its size, and does not grow", error)
