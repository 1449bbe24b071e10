"""Records as dicts and back, for snapshots: a class's path must never be stored."""

from dataclasses import fields, is_dataclass
from enum import StrEnum
from typing import Any

from brinell.core.commands import Command
from brinell.core.outcomes import Event, MachineState, Status
from brinell.core.records import Forecast, Forecasted, Rows, Segment, Spectra

# These names and the records' fields are stored, so changing one takes a migration.
_KINDS: dict[str, Any] = {
    "event": Event,
    "forecast": Forecast,
    "forecasted": Forecasted,
    "rows": Rows,
    "segment": Segment,
    "spectra": Spectra,
    "standing": MachineState,
    "status": Status,
}
_ALREADY_PLAIN = {str, int, float, bool, list, tuple, dict}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def to_plain(record: Any) -> Any:
    """Without its samples, which serve only as evidence."""
    if type(record) in _ALREADY_PLAIN:
        return record
    if isinstance(record, StrEnum):
        return record.value
    if isinstance(record, Command):
        return {
            "$record": "command",
            "machine": record.machine,
            "number": record.number,
        } | record.stored()
    if not is_dataclass(record):
        return record
    if isinstance(record, Rows):
        record = record.bare()
    values = {each.name: to_plain(getattr(record, each.name)) for each in fields(record)}
    return {"$record": _NAMES[type(record)], **values}


def from_plain(plain: Any) -> Any:
    if not (isinstance(plain, dict) and "$record" in plain):
        return plain
    if plain["$record"] == "command":
        return Command.from_stored(plain["machine"], plain["number"], plain)
    values = {name: from_plain(value) for name, value in plain.items() if name != "$record"}
    return _KINDS[plain["$record"]](**values)
