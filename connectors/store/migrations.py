"""Bringing an older store up to date. Each function describes a past format, so none changes."""

import json
import sqlite3

_CHUNK_BYTES = "length({0}.records) + length({0}.labels) + coalesce(length({0}.levels), 0) + 150"
_EVENT_BYTES = "length({0}.body) + 150"


def _count(row: str, tier: str, size: str) -> str:
    sign = "-" if row == "old" else "+"
    return (
        f"INSERT INTO usage VALUES ({row}.machine, {tier.format(row)}, {sign}({size.format(row)}))"
        " ON CONFLICT (machine, tier) DO UPDATE SET bytes = bytes + excluded.bytes;"
    )


_ADD_CHUNK, _REMOVE_CHUNK = (_count(row, "{0}.tier", _CHUNK_BYTES) for row in ("new", "old"))
_ADD_EVENT, _REMOVE_EVENT = (_count(row, "4", _EVENT_BYTES) for row in ("new", "old"))
USAGE = (
    "CREATE TABLE usage (machine TEXT, tier INTEGER, bytes INTEGER, PRIMARY KEY (machine, tier))",
    f"CREATE TRIGGER chunk_added AFTER INSERT ON chunks BEGIN {_ADD_CHUNK} END",
    f"CREATE TRIGGER chunk_removed AFTER DELETE ON chunks BEGIN {_REMOVE_CHUNK} END",
    f"CREATE TRIGGER chunk_moved AFTER UPDATE ON chunks BEGIN {_REMOVE_CHUNK} {_ADD_CHUNK} END",
    f"CREATE TRIGGER event_added AFTER INSERT ON events BEGIN {_ADD_EVENT} END",
    f"CREATE TRIGGER event_removed AFTER DELETE ON events BEGIN {_REMOVE_EVENT} END",
)
"""Since version 2: each machine's bytes in each tier. A new store is made with these too."""


def count_usage(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM usage")
    for table, tier, size in (("chunks", "tier", _CHUNK_BYTES), ("events", "4", _EVENT_BYTES)):
        counts = f"SELECT machine, {tier}, sum({size.format(table)}) FROM {table} GROUP BY 1, 2"
        db.execute(f"INSERT INTO usage {counts}")


def to_version_2(db: sqlite3.Connection) -> sqlite3.Connection:
    db.execute("DROP TABLE models")
    for table in ("chunks", "commands"):
        db.execute(f"ALTER TABLE {table} RENAME COLUMN era TO baseline_id")
    for number, text in db.execute("SELECT id, shape FROM shapes").fetchall():
        shape = json.loads(text)
        exact, channels, sensors = len(shape["exact"]), shape.pop("channels"), shape.pop("sensors")
        shape["fields"] = [
            *([name, "<i8"] for name in ("time", "end")),
            ["exact", "<f8", exact],
            ["rounded", "<f4", len(shape["features"]) - exact],
            *([name, "<f4"] for name in ("score", "lstm_score", "wear")),
            *([name, "<i4"] for name in ("condition", "context")),
            *([name, "i1"] for name in ("label", "stage", "zone", "activity", "phase")),
            ["alarm", "?"],
            ["faults", "u1", channels],
            ["fresh", "?", sensors],
        ]
        db.execute("UPDATE shapes SET shape = ? WHERE id = ?", [json.dumps(shape), number])
    db.execute("ALTER TABLE commands ADD COLUMN key TEXT")
    _add_tiers(db)
    return db


def _add_tiers(db: sqlite3.Connection) -> None:
    for column in (
        "tier INTEGER DEFAULT 0",
        "source INTEGER",
        "levels BLOB",
        "packed INTEGER DEFAULT 0",
    ):
        db.execute(f"ALTER TABLE chunks ADD COLUMN {column}")
    db.execute("DROP INDEX chunks_in_time")
    db.execute(
        "CREATE INDEX chunks_in_time ON chunks (machine, first,"
        " shape, baseline_id, condition, phase, last, windows, alarms, worst, tier)"
    )
    db.execute("CREATE INDEX chunks_in_tiers ON chunks (machine, tier)")
    # `written` was the system's time, so the count of running time goes on from there.
    db.execute("ALTER TABLE base ADD COLUMN clock INTEGER")
    last = "(SELECT written FROM {} ORDER BY rowid DESC LIMIT 1)".format
    db.execute(f"UPDATE base SET clock = coalesce({last('chunks')}, {last('events')}, 0)")
    for statement in USAGE:
        db.execute(statement)
    count_usage(db)
