"""`brinell.replay`, for scripts and notebooks."""

import os
import re
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory, mkdtemp
from threading import Event
from typing import Literal, Protocol, TypedDict, Unpack

import pyarrow as pa
import pyarrow.parquet

from brinell.connectors.recordings.playback import MachineRecording, Playback
from brinell.core.errors import InputError
from brinell.runtime import compiling
from brinell.runtime.offline.flags import gather_flags
from brinell.runtime.offline.replay import OnError, run
from brinell.runtime.offline.result import Replay


class ArrowTable(Protocol):
    """A table of pandas, Polars, PyArrow or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


File = str | os.PathLike[str]
Data = File | ArrowTable


class Options(TypedDict, total=False):
    """The flags of `brinell replay`, under the same names."""

    plant: File
    line: str
    machine: str
    warmup: int | str
    running: str
    context: str | Sequence[str]
    window: int
    model: File
    stage_model: File
    rpm: float
    bearing: str
    rate: float | str
    channels: str | Sequence[str]
    unit: str
    time: str
    timezone: str
    decimal: Literal[".", ","]
    dates: Literal["dmy", "mdy", "ymd"]
    sheet: str
    tag: str | Sequence[str]
    good: str | Sequence[int | str]
    hold: str


def replay(
    data: Data | Sequence[File] | Mapping[str, ArrowTable],
    *,
    log: Data | None = None,
    out: File | None = None,
    join: bool = False,
    force: bool = False,
    **options: Unpack[Options],
) -> Replay:
    """Run the monitor over files, a table, or tables by their machines' names.

        result = brinell.replay("export.csv", log="log.csv", timezone="Europe/Berlin")
        result.incidents.to_pandas()

    With no `out`, the results' folder is removed with the result. Whatever cannot be read raises
    `brinell.InputError`.
    """
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"replay() has no option {min(unknown)!r}")
    flags, failures = gather_flags(dict(options)), list[InputError]()
    with TemporaryDirectory(prefix="brinell-") as scratch:
        folder = Path(out or mkdtemp(prefix="brinell-"))
        try:
            files = _files(data, Path(scratch, "data"))
            log_file = None if log is None else _file(log, Path(scratch, "log.parquet"))
            result = run(
                files,
                flags,
                folder,
                log_file,
                join=join,
                force=force,
                playing=_playing,
                on_error=failures.append,
            )
            if failures or not result:
                raise failures[0] if failures else InputError("name a file, or give a table")
        except BaseException as error:
            if not out:
                rmtree(folder)
            if isinstance(error, InputError) and scratch in str(error):
                named = re.sub(rf"{re.escape(scratch)}.(?:data.)?(.*?)\.parquet", r"\1", str(error))
                raise InputError(named) from None
            raise
    if not out:
        weakref.finalize(result, rmtree, folder, ignore_errors=True)
    return result


@contextmanager
def _playing(machines: list[MachineRecording], on_error: OnError) -> Iterator[Playback]:
    notify = compiling.once(lambda: print(compiling.NOTICE, file=sys.stderr))
    with compiling.in_parallel([each.profile for each in machines], notify):
        yield Playback(machines, Event(), lambda rows: None, on_error)


def _files(data: Data | Sequence[File] | Mapping[str, ArrowTable], scratch: Path) -> list[Path]:
    if isinstance(data, Mapping):
        if odd := [name for name in data if not name or Path(name).name != name]:
            raise InputError(f"a table's name may not be empty or hold a slash: {odd[0]!r}")
        return [_file(table, scratch / f"{name}.parquet") for name, table in data.items()]
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [Path(each) for each in data]
    return [_file(data, scratch / "table.parquet")]


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet cannot take Polars's categories as they are."""
    viewed = pa.types.is_dictionary(kind) and kind.value_type == pa.string_view()
    return pa.dictionary(pa.int32(), pa.string()) if viewed else kind


def _file(data: Data, scratch: Path) -> Path:
    """A table takes the way of any Parquet file, so that the two cannot give different results."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"expected a path, or a table of pandas, Polars or Arrow: {type(data)}")
    scratch.parent.mkdir(exist_ok=True)
    try:
        batches = pa.RecordBatchReader.from_stream(data)
        schema = pa.schema(each.with_type(_storable(each.type)) for each in batches.schema)
        schema = schema.with_metadata(batches.schema.metadata or {})
        with pyarrow.parquet.ParquetWriter(scratch, schema, compression="none") as writer:
            for batch in batches:
                writer.write_batch(batch.cast(schema))
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(
            f"Arrow cannot take this table: {error}. A column that mixes numbers and status "
            "words is read once it is all text, as from astype(str)"
        ) from error
    return scratch
