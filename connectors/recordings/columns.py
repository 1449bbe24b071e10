"""Which of a table's columns are the time and the signals."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from brinell.core.errors import InputError

_TIME = re.compile(r"(time|date[ _]?time|time[ _]?stamp|date)( ?[(\[]s[)\]]|_s)?", re.IGNORECASE)
_NOT_SIGNAL = re.compile(
    r"|anomaly|changepoint|class|cycle|fault|id|index|label|snapshot|target"
    r"|unnamed: \d+|__index_level_\d+__",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\s*[-+\u2212(]?[\d.,' \xa0]*\d([eE][-+]?\d+)?\s*[-)%]?\s*")


def check_header(head: pa.RecordBatch) -> None:
    names = [name.strip() for name in head.schema.names if name.strip()]
    if sum(bool(_NUMBER.fullmatch(name)) for name in names) * 2 > len(names) and names != [
        str(number) for number in range(len(names))
    ]:
        raise InputError("the first row holds numbers: add a row of column names above it")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two columns are called {repeated[0]!r}: rename one")


def time_column(head: pa.RecordBatch) -> str | None:
    named = [each for each in head.schema if _TIME.fullmatch(each.name.strip())]
    stamped = [each for each in head.schema if pa.types.is_timestamp(each.type)]
    if len(named) > 1 and not stamped and any(pa.types.is_date(each.type) for each in named):
        raise InputError("the date and the time are in two columns: join them into one")
    for each in [*(named if len(named) == 1 else []), *stamped, *reversed(named)]:
        check_times(head, each.name)
        return str(each.name)
    return None


def check_times(head: pa.RecordBatch, name: str) -> None:
    if pa.types.is_temporal(head[name].type) or _is_number(head[name].type):
        return
    cells = head[name].drop_null().to_pylist() or [""]
    odd = next((cell for cell in cells if not _is_time(cell)), cells[0])
    raise InputError(
        f"column {name!r} holds {odd!r}: write every time alike, as seconds or as ISO 8601 such "
        "as 2024-03-01 14:30:00"
    )


def signal_columns(head: pa.RecordBatch, time: str | None, wanted: Sequence[str]) -> list[str]:
    """The wanted columns, or else every column of numbers that is not an index or a label."""
    names = head.schema.names
    if wanted:
        exact = {name.strip(): name for name in names}
        loose = {name.strip().casefold(): name for name in names}
        found = [exact.get(name) or loose.get(name.casefold()) for name in wanted]
        if None in found:
            missing = wanted[found.index(None)]
            raise InputError(f"no column {missing!r}. The columns are {', '.join(names)}")
        return [str(name) for name in found]
    signals = [
        name
        for name in names
        if name != time
        and not _NOT_SIGNAL.fullmatch(name.strip())
        and not _TIME.fullmatch(name.strip())
        and _holds_numbers(head[name])
    ]
    if not signals:
        raise InputError(f"no column of numbers to watch among: {', '.join(names)}")
    return signals


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _is_time(text: object) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d[T ][\d:.]+.*|-?[\d.]+", str(text)))


def _holds_numbers(column: pa.Array) -> bool:
    """Mostly numbers counts, so that one bad cell gets an error and not a dropped channel."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        cells = [cell for cell in column[:200].to_pylist() if cell]
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) * 2 > len(cells)
    return _is_number(column.type) or bool(pa.types.is_null(column.type))
