"""Making a salvaged store consistent: rows that were readable may still hold damaged bytes."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from brinell.connectors.database import Database
from brinell.connectors.store import migrations
from brinell.connectors.store.schema import STORE, TABLES, Shape


def tidy(path: Path, lost_identity: bool) -> str:
    """Returns what is left, in words."""
    with closing(Database(path, STORE, TABLES)) as database, database.transaction() as db:
        for table, column in (("shapes", "shape"), ("events", "body"), ("commands", "arguments")):
            db.execute(f"DELETE FROM {table} WHERE NOT coalesce(json_valid({column}), 0)")
        db.execute("DELETE FROM chunks WHERE shape NOT IN (SELECT id FROM shapes)")
        for number, text in db.execute("SELECT id, shape FROM shapes").fetchall():
            db.execute(
                "DELETE FROM chunks WHERE shape = ?"
                " AND NOT coalesce((packed OR length(records) % ? = 0) AND json_valid(labels), 0)",
                [number, Shape(**json.loads(text)).dtype.itemsize],
            )
        if lost_identity or not database.value("SELECT count(*) FROM base"):
            _keep_all(db)
        migrations.count_usage(db)
        counts = {
            "windows": database.value("SELECT sum(windows) FROM chunks"),
            "events": database.value("SELECT count(*) FROM events"),
            "commands": database.value("SELECT count(*) FROM commands"),
        }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _keep_all(db: sqlite3.Connection) -> None:
    """No snapshot may know this store any more, and a resume then cuts it back to `base.chunk`."""
    db.execute("DELETE FROM base")
    db.execute(
        "INSERT INTO base SELECT coalesce(max(id), 0), 0, coalesce(max(written), 0) FROM chunks"
    )
