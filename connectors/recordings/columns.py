"""Which of a table's columns are the time and the signals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from brinell.connectors.recordings import clock
from brinell.connectors.recordings.tables import Table
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Floats, Ints

_UNITS = {
    "s": SECOND,
    "ms": 10**6,
    "us": 1000,
    "µs": 1000,
    "ns": 1,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
}
_TIME = re.compile(
    r"(?:time|date[ _/]?time|time[ _]?stamp|date"
    r"|zeit|datum|uhrzeit|elapsed[ _]?(?:time)?|epoch|unix[ _]?time)"
    rf"(?:[ _]({'|'.join(_UNITS)}|utc))?",
    re.IGNORECASE,
)
_NOT_SIGNAL = re.compile(
    r"(is[ _]?)?anomal(y|ous)|change[ _]?point|class|cycle|fault[ _]?(number|type|code|id)?|id|idx"
    r"|index|labels?|snapshot|target|row|sample|no\.?|nr\.?|#|simulation[ _]?run|attack"
    r"|unnamed: \d+|__index_level_\d+__|\(column \d+\)",
    re.IGNORECASE,
)
_DAY = 86_400 * SECOND


@dataclass(frozen=True)
class Timing:
    """A row's time is the sum of these columns, each in its own unit."""

    units: dict[str, int]
    """Nanoseconds."""
    dated: bool = False
    of_day: bool = False

    def times(self, columns: dict[str, pa.Array] | pa.RecordBatch, last: int | None = None) -> Ints:
        """`last` is the time before these. A time of day goes on counting past midnight."""
        first, *others = (
            clock.nanoseconds(columns[name], unit) for name, unit in self.units.items()
        )
        times: Ints = sum(others, first)
        if self.of_day and len(times):
            steps = np.diff(times, prepend=times[0] if last is None else last % _DAY)
            times = times + _DAY * (np.cumsum(steps < -_DAY / 2) + (last or 0) // _DAY)
        return times


def find_timing(table: Table, wanted: str | None) -> Timing | None:
    kinds = table.kinds
    if wanted:
        named = [find(table, wanted)]
    else:
        named = [name for name in table.names if _TIME.fullmatch(name) and kinds[name] != "empty"]
        stamped = [name for name in table.names if kinds[name] in ("date", "clock")]
        dates, clocks = ([name for name in stamped if kinds[name] == k] for k in ("date", "clock"))
        if (
            dates
            and clocks
            and not (clock.nanoseconds(table.head(dates[0]).drop_null()) % _DAY).any()
        ):
            return Timing({dates[0]: 1, clocks[0]: 1}, dated=True)
        named.sort(key=lambda name: name.casefold() != "time")
        named = (
            named[:1] if len(named) == 1 else [n for n in named if n in dates] or named or stamped
        )
    if not named:
        return None if table.named else _unnamed_timing(table)
    return timing_of(table, named[0])


def timing_of(table: Table, name: str) -> Timing:
    if (kind := table.kinds[name]) in ("date", "clock"):
        return Timing({name: 1}, dated=kind == "date", of_day=kind == "clock")
    size = np.abs(_values(table, name)).max(initial=0)
    # From 2001 to 2286, the digits of a count since 1970 show its unit.
    since_1970 = [unit for unit in (SECOND, 10**6, 1000, 1) if 1e18 <= size * unit < 9e18]
    suffix = (found := _TIME.fullmatch(name)) and found[1]
    given = _UNITS.get((table.units[name] or suffix or "").lower())
    unit = given or next(iter(since_1970), SECOND)
    return Timing({name: unit}, dated=unit in since_1970)


def _values(table: Table, name: str) -> Floats:
    return np.asarray(table.head(name).drop_null(), np.float64)


def _unnamed_timing(table: Table) -> Timing | None:
    """Hour, minute, second and its fraction, as loggers write them; or evenly rising seconds."""
    names = [name for name in table.names if table.kinds[name] == "number"]
    parts = [_values(table, name) for name in names[:4]]
    if (
        len(names) > 4
        and len(set(map(len, parts))) == 1
        and all((p == p.round()).all() and p.min() >= 0 for p in parts)
    ):
        fraction = 10 ** next(digits for digits in (1, 2, 3, 6, 99) if parts[3].max() <= 10**digits)
        seconds = np.dot([3600, 60, 1, 1 / fraction], parts)
        if all(
            p.max() < most for p, most in zip(parts, (24, 60, 61, 10**6 + 1), strict=True)
        ) and _rises(seconds):
            units = 3600 * SECOND, 60 * SECOND, SECOND, SECOND // fraction
            return Timing(dict(zip(names, units, strict=False)), of_day=True)
    if len(names) > 1 and _rises(parts[0]) and not _counts(parts[0]):
        steps = np.diff(parts[0])
        if np.mean(np.abs(steps / np.median(steps) - 1) < 0.1) > 0.9:
            return timing_of(table, names[0])
    return None


def _rises(values: Floats) -> bool:
    return len(values) > 10 and bool(np.mean(np.diff(values) > 0) > 0.9)


def _counts(values: Floats) -> bool:
    """Whether it only numbers the rows."""
    return len(values) > 10 and bool((np.diff(values[:1000]) == 1).all()) and values[0] % 1 == 0


def find(table: Table, name: str) -> str:
    if found := table.find(name):
        return found
    raise InputError(f"no column {name!r}. The columns are {', '.join(table.names):.1000}")


def signal_columns(table: Table, timing: Timing | None, wanted: Sequence[str]) -> list[str]:
    """The wanted columns, or else every column of numbers that is not an index or a label.

    Where a file has no names, as many wanted names as it has signals name those in order.
    """
    if wanted and (table.named or all(map(table.find, wanted))):
        return [find(table, name) for name in wanted]
    signals = [
        name
        for name in table.names
        if table.kinds[name] in ("number", "empty")
        and name not in (timing.units if timing else ())
        and not (_NOT_SIGNAL.fullmatch(name) or _TIME.fullmatch(name))
        and (table.named or table.kinds[name] == "number")
    ]
    # Only a first column: elsewhere a count may be a machine's own.
    if len(signals) > 1 and signals[0] == table.names[0] and _counts(_values(table, signals[0])):
        del signals[0]
    if not signals:
        raise InputError(f"no column of numbers to watch among: {', '.join(table.names):.1000}")
    if wanted and len(wanted) != len(signals):
        raise InputError(
            f"the file has no names, and its signals are {', '.join(signals):.1000}: choose among "
            f"those, or give {len(signals)} names for them"
        )
    return signals
