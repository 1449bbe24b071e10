"""CSV and Parquet files as streams of Arrow batches."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from brinell.core.errors import InputError

BATCH_VALUES = 2**20


class TableFile(Protocol):
    def head(self) -> pa.RecordBatch:
        """The first rows of every column, with the file's metadata."""
        ...

    def batches(self, types: dict[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        """These columns, which text is parsed as these types."""
        ...

    def count_rows(self) -> int: ...


def open_table(path: Path) -> TableFile:
    if path.is_dir():
        raise InputError("this is a folder. Name its files, or give --plant to map them to sensors")
    if not path.stat().st_size:
        raise InputError("the file is empty")
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return _Parquet(path)
        case ".csv" | ".tsv" | ".txt":
            return _Csv(path)
    raise InputError("expected a .csv, .tsv, .txt or .parquet file")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one message that names it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from error
    except (InputError, pa.ArrowException, OSError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


class _Parquet:
    def __init__(self, path: Path) -> None:
        self._path = path

    def _open(self) -> pyarrow.parquet.ParquetFile:
        return pyarrow.parquet.ParquetFile(self._path, buffer_size=2**18, pre_buffer=False)

    def head(self) -> pa.RecordBatch:
        file = self._open()
        rows = max(1024, 2**18 // max(1, file.metadata.num_columns))
        for batch in file.iter_batches(rows, use_threads=False):
            return batch.replace_schema_metadata(file.schema_arrow.metadata)
        raise InputError("the file has no rows")

    def batches(self, types: dict[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        rows = max(1024, BATCH_VALUES // len(types))
        yield from self._open().iter_batches(rows, columns=list(types), use_threads=False)

    def count_rows(self) -> int:
        return int(self._open().metadata.num_rows)


def _count_title_rows(rows: list[list[str]]) -> int:
    """The names are the first row that is mostly filled, or as wide as the numbers under it."""
    filled = [sum(map(bool, cells)) for cells in rows]
    for at, (cells, below) in enumerate(zip(rows, [*rows[1:], []], strict=True)):
        heads_numbers = len(cells) == len(below) and re.match(r"-?\d", "".join(below))
        if filled[at] >= min(max(filled), max(filled) // 2 + 2) or (filled[at] and heads_numbers):
            return at
    return 0


class _Csv:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open(encoding="utf-8-sig") as file:
            lines = file.read(2**16).splitlines()[:200]
        body = [line for line in lines if line.strip()][-20:]
        # A comma comes last, since beside any other delimiter it is a decimal one.
        delimiter = next(
            (each for each in ";\t|," if all(each in line for line in body[-2:-1])), ","
        )
        commas = delimiter != "," and any(re.search(r"\d,\d", line) for line in body[1:])
        self._title = _count_title_rows(list(csv.reader(lines, delimiter=delimiter)))
        self._parse = pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        self._decimal_point = "," if commas else "."

    def _open(self, types: dict[str, pa.DataType]) -> pyarrow.csv.CSVStreamingReader:
        convert = pyarrow.csv.ConvertOptions(
            column_types=types, include_columns=list(types), decimal_point=self._decimal_point
        )
        # Arrow reads up to 32 blocks ahead, so their size sets the memory.
        read = pyarrow.csv.ReadOptions(use_threads=False, block_size=2**20, skip_rows=self._title)
        return pyarrow.csv.open_csv(self._path, read, self._parse, convert)

    def head(self) -> pa.RecordBatch:
        for batch in self._open({}):
            return batch
        raise InputError("the file has no rows")

    def batches(self, types: dict[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        parts: list[pa.RecordBatch] = []
        for batch in self._parsed(types):
            parts.append(batch)
            if sum(map(len, parts)) * len(types) >= BATCH_VALUES:
                yield pa.concat_batches(parts)
                parts = []
        if parts:
            yield pa.concat_batches(parts)

    def _parsed(self, types: dict[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._open(types)
        except pa.ArrowInvalid as error:
            if found := re.match(r"In CSV column #(\d+): Row #(\d+): .*?value (.*)", str(error)):
                name = self._open({}).schema.names[int(found[1])]
                problem = f"row {found[2]}, column {name!r}: cannot read {found[3]}"
                raise InputError(f"{problem}. Correct it, or leave the cell empty") from error
            raise

    def count_rows(self) -> int:
        return sum(map(len, self._open({self._open({}).schema.names[0]: pa.binary()})))
