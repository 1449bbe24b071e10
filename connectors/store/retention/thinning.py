"""Making room in one machine's history: windows become minutes, minutes hours, and hours go."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brinell.connectors.store.chunks import summaries
from brinell.connectors.store.chunks.summaries import Summaries
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import EVER, Span, StoreReader
from brinell.connectors.store.retention.shares import SECONDS, first_summary
from brinell.connectors.store.schema import ROW_BYTES, Phase, Shape, Tier
from brinell.core.actions import Label
from brinell.core.outcomes import EventKind
from brinell.core.records import SECOND

KEPT_BEFORE, KEPT_AFTER = 256, 512
"""Windows that stay whole around the opening of an incident, and around each escalation."""
KEPT_OF_CONDITION = 512
"""Windows of each condition that stay whole, so that it can still be named and taught."""

_BY_ID = "id IN (SELECT value FROM json_each(?))"
_FACTS = (
    "id, shape, baseline_id, condition, phase, first, last, windows, written, packed,"
    " length(records) AS size"
)
_MOST_PACKED = 16
"""A chunk counts as no smaller than its records over this, which bounds the memory to thin it."""


@dataclass(frozen=True)
class Thinning:
    """To be used within one transaction."""

    db: sqlite3.Connection
    shapes: dict[int, Shape]
    machine: str
    period: float
    snapshots: Sequence[int]
    """The newest chunk at each snapshot that a resume may go back to."""

    def thin(self, tier: Tier, size: int, written_before: float = np.inf) -> bool:
        """Move on about `size` bytes of a tier, oldest first. False if there were none."""
        if tier == Tier.EVENTS:
            return self._drop_events(size, written_before)
        cursor = self.db.execute(
            f"SELECT {_FACTS} FROM chunks WHERE machine = ? AND tier = ? ORDER BY id",
            [self.machine, tier],
        )
        chosen = []
        by_worth = tier == Tier.KEPT and written_before == np.inf
        for row in self._least_needed_first(cursor.fetchall()) if by_worth else cursor:
            if size <= 0 or row["written"] >= written_before:
                break
            chosen.append(row)
            unpacked = row["packed"] * row["windows"] * self.shapes[row["shape"]].dtype.itemsize
            size -= max(row["size"], unpacked // _MOST_PACKED) + ROW_BYTES
        cursor.close()
        if not chosen:
            return False
        if tier == Tier.HOUR:
            self._delete(chosen)
        elif spare := self._keep_needed(chosen) if tier == Tier.WHOLE else chosen:
            self._summarise(spare, Tier.HOUR if tier == Tier.MINUTE else first_summary(self.period))
        return True

    def _delete(self, rows: list[sqlite3.Row]) -> None:
        self.db.execute(f"DELETE FROM chunks WHERE {_BY_ID}", [_ids(rows)])

    def _around(self, first: int, last: int) -> Span:
        before, after = (round(n * self.period * SECOND) for n in (KEPT_BEFORE, KEPT_AFTER))
        return max(EVER[0], first - before), min(EVER[1], last + after)

    def _keep_needed(self, rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
        """Set aside the chunks that incidents and names need whole, and return the others."""
        before, after = self._around(0, 0)
        reach = min(row["first"] for row in rows) - after, max(row["last"] for row in rows) - before
        marks = self.db.execute(
            "SELECT time FROM events WHERE machine = ? AND kind IN (?, ?) AND time BETWEEN ? AND ?",
            [self.machine, EventKind.INCIDENT_OPENED, EventKind.INCIDENT_ESCALATED]
            + [min(max(each, EVER[0]), EVER[1]) for each in reach],
        )
        spans = [self._around(time, time) for (time,) in marks]
        counted = self.db.execute(
            "SELECT baseline_id, condition, phase, sum(windows) FROM chunks INDEXED BY"
            " chunks_in_tiers WHERE machine = ? AND tier = ? GROUP BY 1, 2, 3",
            [self.machine, Tier.KEPT],
        )
        counts, kept, spare = Counter({tuple(row[:3]): row[3] for row in counted}), [], []
        for row in rows:
            kind = row["baseline_id"], row["condition"], row["phase"]
            rare = row["phase"] != Phase.IDLE and counts[kind] < KEPT_OF_CONDITION
            if rare or _overlaps(row, spans):
                counts[kind] += row["windows"]
                kept.append(row)
            else:
                spare.append(row)
        self.db.execute(f"UPDATE chunks SET tier = ? WHERE {_BY_ID}", [Tier.KEPT, _ids(kept)])
        return spare

    def _least_needed_first(self, rows: list[sqlite3.Row]) -> list[sqlite3.Row]:
        """Those of an open incident go last, and those that a person has named just before."""
        store = StoreReader(self.db)
        commands, incident = store.commands(self.machine), store.open_incident(self.machine)
        labels = [each for each in label_history.in_force(commands) if isinstance(each, Label)]
        stories = filter(None, (store.story(each.incident) for each in labels if each.incident))
        named_spans = [self._around(*label_history.incident_span(each)) for each in stories]
        named = {(each.baseline_id, number) for each in labels for number in each.conditions}
        open_spans = [self._around(incident["nanoseconds"], EVER[1])] if incident else []

        def need(row: sqlite3.Row) -> tuple[int, int]:
            if _overlaps(row, open_spans):
                return 2, -row["id"]  # How it began says most.
            is_named = (row["baseline_id"], row["condition"]) in named
            return is_named or _overlaps(row, named_spans), row["id"]

        return sorted(rows, key=need)

    def _summarise(self, chosen: list[sqlite3.Row], tier: Tier) -> None:
        seconds, columns = SECONDS[tier], f"shape, baseline_id, labels, {summaries.COLUMNS}"
        rows = self.db.execute(f"SELECT {columns} FROM chunks WHERE {_BY_ID}", [_ids(chosen)])
        # The last batch may have ended within the first interval, whose summary is then extended.
        start = min(row["first"] for row in chosen) // (seconds * SECOND) * seconds * SECOND
        begun = self.db.execute(
            f"SELECT {columns} FROM chunks INDEXED BY chunks_in_time"
            " WHERE machine = ? AND first BETWEEN ? AND ? AND tier = ?",
            [self.machine, start, start + seconds * SECOND - 1, tier],
        )
        alike = defaultdict[tuple[int, int, str], list[sqlite3.Row]](list)
        for row in [*rows, *begun]:
            alike[row["shape"], row["baseline_id"], row["labels"]].append(row)
        for (shape, baseline_id, labels), group in alike.items():
            self._delete(group)
            if not len((found := Summaries.read(self.shapes[shape], group)).first):
                continue  # All were damaged.
            # A resume deletes what came after its snapshot, so no summary may span one.
            epoch = np.searchsorted(self.snapshots, found.source)
            new = found.combine(seconds, found.worst["condition"], found.worst["phase"], epoch)
            values, shared = new.columns(), (self.machine, shape, baseline_id, labels, tier)
            self.db.executemany(
                "INSERT INTO chunks (machine, shape, baseline_id, labels, tier,"
                f" {', '.join(values)}) VALUES (?, ?, ?, ?, ?{', ?' * len(values)})",
                (shared + row for row in zip(*values.values(), strict=True)),
            )

    def _drop_events(self, size: int, written_before: float) -> bool:
        """Those of incidents go last, and those of an open one never."""
        incident = StoreReader(self.db).open_incident(self.machine)
        oldest = (
            "SELECT rowid FROM events WHERE machine = ? AND written < ?"
            " AND coalesce(incident, '') IS NOT ? ORDER BY incident IS NOT NULL, rowid LIMIT ?"
        )
        arguments = self.machine, written_before, incident and incident["id"], 1 + size // 1000
        dropped = self.db.execute(f"DELETE FROM events WHERE rowid IN ({oldest})", arguments)
        return dropped.rowcount > 0


def _ids(rows: list[sqlite3.Row]) -> str:
    return json.dumps([row["id"] for row in rows])


def _overlaps(row: sqlite3.Row, spans: list[Span]) -> bool:
    return any(row["first"] <= last and row["last"] >= first for first, last in spans)
