"""Reading back the windows and the incidents that a run wrote."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from brinell.connectors.outputs.results import EVENTS, WINDOWS
from brinell.core.errors import InputError
from brinell.core.outcomes import EventKind
from brinell.core.records import Floats, Ints


def sample_rates(path: Path) -> dict[str, float]:
    """By machine, from a windows.parquet."""
    try:
        with path.open("rb") as file:
            notes = pyarrow.parquet.read_schema(file).metadata or {}
    except pa.ArrowInvalid:
        notes = {}
    if notes.get(b"brinell_version") != b"1" or b"sample_rates_hz" not in notes:
        raise InputError(f"{path}: not a windows.parquet that this Brinell wrote")
    return dict(json.loads(notes[b"sample_rates_hz"]))


def is_dated(folder: Path) -> bool:
    time = pyarrow.parquet.read_schema(folder / WINDOWS).field("time")
    return bool(pa.types.is_timestamp(time.type))


def features_at(folder: Path, machine: str, columns: list[str], places: Ints) -> Floats:
    """[column, place]: some of a machine's windows, by their places among all of its own."""
    found, passed = np.full((len(columns), len(places)), np.nan), 0
    if not columns:
        return found
    windows = pyarrow.dataset.dataset(folder / WINDOWS)
    for batch in windows.to_batches(columns, pyarrow.dataset.field("machine") == machine):
        inside = (places >= passed) & (places < passed + len(batch))
        for row, column in zip(found, batch.columns, strict=True):
            row[inside] = column.to_numpy(zero_copy_only=False)[places[inside] - passed]
        passed += len(batch)
    return found


def read_events(folder: Path) -> list[dict[str, Any]]:
    try:
        with (folder / EVENTS).open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]
    except ValueError as error:
        raise InputError(f"{folder / EVENTS}: not as Brinell wrote it: {error}") from error


def _moment(time: str | float) -> datetime:
    """An undated machine's seconds count from 1970, as its windows' do."""
    return (
        datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time, UTC)
    )


def incidents_in(events: list[dict[str, Any]], dated: bool) -> pa.Table:
    """A row for each, in the order in which they opened. `resolved` is null while it is open."""
    rows: dict[str, dict[str, Any]] = {}
    for event in events:
        time = _moment(event["time"]) if dated else event["time"]
        if event["kind"] == EventKind.INCIDENT_OPENED:
            channel = next((reason["channel"] for reason in event["reasons"]), None)
            rows[event["incident"]] = event | {"opened": time, "channel": channel}
        elif event.get("incident") in rows:
            row = rows[event["incident"]]
            row["level"] = event.get("level", row["level"])
            row |= {"resolved": time} if event["kind"] == EventKind.INCIDENT_RESOLVED else {}
    moment = pa.timestamp("us", "UTC") if dated else pa.float64()
    types = {
        "machine": pa.string(),
        "incident": pa.string(),
        "opened": moment,
        "resolved": moment,
        "level": pa.int32(),
        "channel": pa.string(),
        "message": pa.string(),
    }
    return pa.Table.from_pylist(list(rows.values()), pa.schema(types))
