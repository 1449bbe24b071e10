"""Reading the store, beside a running monitor or without one."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from brinell.connectors.database import read_only
from brinell.connectors.store.chunks import packing, summaries
from brinell.connectors.store.schema import STORE, Phase, Records, Shape, Tier
from brinell.core.actions import Action, parse_action
from brinell.core.errors import InputError
from brinell.core.outcomes import EventKind
from brinell.core.records import SECOND, Bools, State, spaced
from brinell.models.numerics.thinning import worst_of_each

EVER = (-(2**63), 2**63 - 1)
Span = tuple[int, int]

_CHUNK_REACH = "(SELECT coalesce(max(first), ?2) FROM chunks WHERE machine = ?1 AND first <= ?2)"
_IN_SPAN = f"machine = ?1 AND first BETWEEN {_CHUNK_REACH} AND ?3"
"""With the chunk that the span begins in."""
_ALL_BELOW = 20_000
"""Windows. A longer span is drawn from each stretch's worst chunk."""
_FAR_AHEAD = 86_400 * SECOND
_PAGE_CHUNKS = 256
_COMMANDS = """
    SELECT number, machine, baseline_id, action, who, time, arguments, state, outcome, window,
        (SELECT number FROM commands AS later WHERE later.machine = commands.machine
            AND undoes = commands.number AND state != 'failed') AS undone_by
    FROM commands
"""


@contextmanager
def reading_store(path: Path) -> Iterator["StoreReader"]:
    if not path.exists():
        raise InputError(f"{path}: no store is there. Has this line run on this computer?")
    with read_only(path, STORE) as db:
        db.row_factory = sqlite3.Row
        yield StoreReader(db)


@dataclass(frozen=True)
class LoggedCommand:
    number: int
    machine: str
    baseline_id: int
    action: Action
    who: str
    time: int
    state: str = "pending"
    """Then applied or failed."""
    outcome: str = ""
    window: str | None = None
    undone_by: int | None = None

    @property
    def in_force(self) -> bool:
        """Whether it has neither failed nor been taken back."""
        return self.state != "failed" and not self.undone_by

    def shown(self) -> State:
        """As the API gives it."""
        shown = vars(self) | {"action": self.action.NAME, "arguments": self.action.arguments}
        shown["era"] = shown.pop("baseline_id")
        return shown


class StoreReader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _rows(self, query: str, *arguments: object) -> list[State]:
        return [dict(row) for row in self._db.execute(query, arguments)]

    @cached_property
    def shapes(self) -> dict[int, Shape]:
        found = self._db.execute("SELECT id, shape FROM shapes")
        return {number: Shape(**json.loads(text)) for number, text in found}

    def _readable(self, shape: Shape) -> str:
        """An SQL test for the chunks that can be read in this shape."""
        numbers = (number for number, stored in self.shapes.items() if shape.reads(stored))
        return f"shape IN ({', '.join(map(str, numbers))})"

    def _load(self, shape: Shape, chunks: Sequence[int], span: Span) -> Records:
        found = self._db.execute(
            f"SELECT shape, {packing.COLUMNS} FROM chunks"
            " WHERE id IN (SELECT value FROM json_each(?)) ORDER BY first",
            [json.dumps(list(chunks))],
        )
        parts = [shape.blank(0)]
        for number, alike in groupby(found, itemgetter("shape")):
            stored = self.shapes[number]
            blob = b"".join(packing.records_of(stored, row) for row in alike)
            parts.append(shape.convert(np.frombuffer(blob, stored.dtype), stored))
        records = np.concatenate(parts)
        return records[during(records, span)]

    def span(self, machine: str) -> Span | None:
        """From the earliest window to the one that came last, whatever its stamp."""
        query = "SELECT first, last FROM chunks WHERE machine = ? ORDER BY first {} LIMIT 1"
        first, last = (self._rows(query.format(order), machine) for order in ("ASC", "DESC"))
        if not first:
            return None
        recent = self._rows(
            "SELECT last FROM chunks WHERE machine = ? AND tier = ? ORDER BY id DESC LIMIT 16",
            *(machine, Tier.WHOLE),
        )
        ends = [each["last"] for each in recent or last]
        # The last few may be strays, stamped far in the future. If all are, that clock is ahead.
        sane = (end for end in ends if end < time.time_ns() + _FAR_AHEAD)
        return first[0]["first"], next(sane, ends[0])

    def timeline(self, machine: str, shape: Shape, span: Span, points: int) -> Records:
        """The worst window of each of `points` stretches, so that thinning hides no alarm."""
        step = max(1, (span[1] - span[0]) // points)
        where = f"FROM chunks WHERE {_IN_SPAN} AND {self._readable(shape)}"
        few = self._rows(f"SELECT id, windows {where} LIMIT {_ALL_BELOW}", machine, *span)
        if sum(each["windows"] for each in few) >= _ALL_BELOW:
            worst = f"SELECT id, max(worst) {where} GROUP BY (first - ?2) / ?4"
            few = self._rows(worst, machine, *span, step)
        records = self._load(shape, [each["id"] for each in few], span)
        stretch = (records["time"] - span[0]) // step
        return records[worst_of_each(stretch, records["alarm"], records["score"])]

    def conditions(self, machine: str, baseline_id: int, span: Span = EVER) -> list[State]:
        return self._rows(
            "SELECT condition, sum(windows) AS windows, sum(alarms) AS alarms, min(first) AS first,"
            f" max(last) AS last FROM chunks WHERE {_IN_SPAN} AND last >= ?2 AND baseline_id = ?4"
            " AND phase = ?5 GROUP BY condition",
            *(machine, *span, baseline_id, Phase.JUDGED.value),
        )

    def baseline_at(self, machine: str, moment: int) -> int | None:
        found = self._rows(
            f"SELECT baseline_id FROM chunks WHERE {_IN_SPAN}", machine, moment, moment
        )
        return int(found[0]["baseline_id"]) if found else None

    def sample(
        self,
        machine: str,
        shape: Shape,
        baseline_id: int,
        condition: int,
        most: int,
        *,
        span: Span = EVER,
        alarm: bool | None = None,
        latest: bool = False,
        phase: Phase = Phase.JUDGED,
    ) -> Records:
        """Up to `most` windows of a condition, in time order: the latest, or from all over."""
        only = {None: "", True: "AND alarms > 0", False: "AND alarms = 0"}[alarm]
        query = (
            f"SELECT id, windows FROM chunks WHERE {_IN_SPAN} AND {self._readable(shape)}"
            f" AND baseline_id = ?4 AND condition = ?5 AND phase = ?6 AND +tier <= {Tier.KEPT}"
            f" {only} ORDER BY first DESC"
        )
        arguments = machine, *span, baseline_id, condition, phase.value
        found = np.array(list(map(tuple, self._db.execute(query, arguments))), int).reshape(-1, 2)
        if latest:
            found = found[: np.searchsorted(np.cumsum(found[:, 1]), 2 * most) + 1]
        else:
            found = spaced(found, most)
        records = self._load(shape, found[:, 0].tolist(), span)
        if alarm is not None:  # Before an alarm is raised, its first windows are already abnormal.
            records = records[records["alarm"] if alarm else ~(records["score"] > 1)]
        records = _without_tails(records) if alarm is not False else records
        return records[-most:] if latest else spaced(records, most)

    def chunks(
        self, machine: str, span: Span = EVER, coarsest: Tier = Tier.KEPT
    ) -> Iterator[State]:
        """In time order, and by default only whole windows. Their `records` are unpacked.

        Each page is read in a transaction of its own. One long one would stop SQLite from reusing
        its write-ahead log, which would then outgrow the store's limit.
        """
        (start,) = self._db.execute(f"SELECT {_CHUNK_REACH}", (machine, span[0])).fetchone()
        query = (
            f"SELECT shape, baseline_id, labels, {summaries.COLUMNS} FROM chunks"
            " WHERE machine = ?1 AND first BETWEEN ?2 AND ?4 AND (first > ?2 OR id > ?3)"
            f" AND +tier <= ?5 AND shape <= ?6 ORDER BY first, id LIMIT {_PAGE_CHUNKS}"
        )
        after, known = (start, 0), max(self.shapes, default=0)
        self._db.commit()
        while page := self._db.execute(
            query, (machine, *after, span[1], coarsest, known)
        ).fetchall():
            for row in page:
                if records := packing.records_of(self.shapes[row["shape"]], row):
                    yield dict(row) | {"records": records, "packed": False}
            after = page[-1]["first"], page[-1]["id"]

    def shapes_of(self, machine: str) -> list[int]:
        query = "SELECT DISTINCT shape FROM chunks WHERE machine = ?"
        return [row[0] for row in self._db.execute(query, [machine])]

    def events(self, machine: str, kinds: Sequence[str], most: int) -> list[State]:
        """Newest first."""
        query = "SELECT time, body FROM events WHERE machine = ? AND kind = ? ORDER BY time DESC"
        found = [
            row for kind in kinds for row in self._rows(f"{query} LIMIT ?", machine, kind, most)
        ]
        return [_event(row) for row in sorted(found, key=lambda row: -row["time"])[:most]]

    def incidents_since(self, machines: list[str], since: int, most: int) -> list[str]:
        """The ids of those that opened since then, newest first."""
        query = (
            "SELECT id FROM events WHERE machine IN (SELECT value FROM json_each(?))"
            " AND kind = ? AND time >= ? ORDER BY time DESC LIMIT ?"
        )
        found = self._rows(query, json.dumps(machines), EventKind.INCIDENT_OPENED, since, most)
        return [row["id"] for row in found]

    def machines_in(self, begins: str, ends: str) -> set[str]:
        """Those whose last event of these two kinds is of the first."""
        query = "SELECT machine, kind, max(rowid) FROM events WHERE kind IN (?, ?) GROUP BY machine"
        return {row["machine"] for row in self._rows(query, begins, ends) if row["kind"] == begins}

    def events_by_id(self, ids: list[str]) -> dict[str, State]:
        """The machine and the incident of each that is stored."""
        query = (
            "SELECT id, machine, incident FROM events WHERE id IN (SELECT value FROM json_each(?))"
        )
        return {row["id"]: row for row in self._rows(query, json.dumps(ids))}

    def story(self, incident: str) -> list[State]:
        """An incident's events, the one that opened it first."""
        query = "SELECT time, body FROM events WHERE incident = ? ORDER BY id != incident, rowid"
        found = [_event(row) for row in self._rows(query, incident)]
        return found if found and found[0]["kind"] == EventKind.INCIDENT_OPENED else []

    def open_incident(self, machine: str) -> State | None:
        """The event that opened it."""
        found = self._rows(
            "SELECT incident FROM events WHERE machine = ? AND kind IN (?, ?)"
            " ORDER BY rowid DESC LIMIT 1",
            *(machine, EventKind.INCIDENT_OPENED, EventKind.INCIDENT_REOPENED),
        )
        story = self.story(found[0]["incident"]) if found else []
        return story[0] if story and not resolution(story) else None

    def commands(self, machine: str) -> list[LoggedCommand]:
        """Oldest first."""
        return list(map(_command, self._rows(f"{_COMMANDS} WHERE machine = ?", machine)))

    def commands_since(self, action: str, since: int) -> list[LoggedCommand]:
        """Of every machine, oldest first."""
        found = self._rows(f"{_COMMANDS} WHERE action = ? AND time >= ?", action, since)
        return list(map(_command, found))

    def command(self, number: int) -> LoggedCommand | None:
        return next(map(_command, self._rows(f"{_COMMANDS} WHERE number = ?", number)), None)

    def command_with_key(self, machine: str, key: str) -> LoggedCommand | None:
        found = self._rows(f"{_COMMANDS} WHERE machine = ? AND key = ?", machine, key)
        return next(map(_command, found), None)

    def examples(self, number: int) -> bytes | None:
        """The packed examples that a command taught."""
        (row,) = self._rows("SELECT lessons FROM commands WHERE number = ?", number)
        packed: bytes | None = row["lessons"]
        return packed


def resolution(story: list[State]) -> State | None:
    """The event that ended an incident, unless an undo has since reopened it."""
    turns = EventKind.INCIDENT_RESOLVED, EventKind.INCIDENT_REOPENED
    last = next((each for each in reversed(story) if each["kind"] in turns), None)
    return last if last and last["kind"] == EventKind.INCIDENT_RESOLVED else None


def _event(row: State) -> State:
    return {**json.loads(row["body"]), "nanoseconds": row["time"]}


def _command(row: State) -> LoggedCommand:
    action = parse_action(row.pop("action"), json.loads(row.pop("arguments")))
    return LoggedCommand(action=action, **row)


def during(records: Records, span: Span) -> Bools:
    return (records["time"] >= span[0]) & (records["time"] <= span[1])


def _without_tails(records: Records) -> Records:
    """A condition and an alarm end a few windows late, and those belong to what came next."""
    if len(records) < 2:
        return records
    steps = np.diff(records["time"])
    visits: list[Any] = np.split(records, np.flatnonzero(steps > 3 * np.median(steps)) + 1)
    return np.concatenate([each[: len(each) - min(8, len(each) // 4)] for each in visits])
