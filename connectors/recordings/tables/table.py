"""Any file as a stream of Arrow batches whose cells are numbers, times or text."""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brinell.connectors.recordings.cells import arrow, moments, numbers
from brinell.connectors.recordings.cells.numbers import NUMBER, STATES, STATUS, CellError
from brinell.connectors.recordings.formats import source
from brinell.connectors.recordings.formats.registry import open_source
from brinell.connectors.recordings.formats.text import TextSource
from brinell.connectors.recordings.hints import Hints
from brinell.connectors.recordings.tables.names import told_apart, units_by_name
from brinell.core.errors import InputError

_SAMPLE_CELLS = 200
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f]+")

Convert = Callable[[pa.Array], pa.Array]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one message that names it."""
    try:
        yield
    except (InputError, pa.ArrowException, OSError, csv.Error) as error:
        # Arrow's messages quote a damaged file's bytes.
        cause = _UNPRINTABLE.sub(" ", getattr(error, "strerror", None) or str(error)).strip()
        raise InputError(f"{path}: {cause}") from error


class Table:
    def __init__(self, path: Path, hints: Hints) -> None:
        self._source, self._hints = open_source(path, hints), hints
        self.named, self.notes = self._source.named, self._source.notes
        self.is_text = isinstance(self._source, TextSource)
        self.written = told_apart(self._source.names)
        self.units = units_by_name(self.written, self._source.units)
        self.names = list(self.units)
        self._places = {name: at for at, name in enumerate(self.names)}

        with closing(self._source.batches(list(range(len(self.names))))) as batches:  # type: ignore[type-var]
            first = next((columns for columns in batches if len(columns[0])), None)
        if first is None:
            raise InputError("the file has no rows")
        self.least_rows = len(first[0])
        """Known without reading the whole file."""
        self._head = dict(zip(self.names, map(arrow.decoded, first), strict=True))
        self._samples = {
            name: _sample(cells) for name, cells in self._head.items() if _is_text(cells)
        }
        self._suffixes: dict[str, str] = {}
        self._zone_names = {
            n for n, cells in self._samples.items() if any(map(moments.ZONE_NAME.search, cells[:3]))
        }
        for name in self._zone_names:
            self._samples[name] = moments.with_offsets(pa.array(self._samples[name])).to_pylist()
        for name, cells in self._samples.items():
            suffixes = Counter(map(numbers.suffix_of, cells[:20])).most_common(1)
            if suffixes and (suffix := suffixes[0][0]):
                self._suffixes[name], self.units[name] = suffix, suffix.strip()
                self._samples[name] = [cell.removesuffix(suffix) for cell in cells]
        self._converters: dict[str, Convert] = {}
        self._converted: dict[str, pa.Array] = {}
        self.words: Counter[str] = Counter()
        """What stood in place of numbers, in the last pass over the file."""
        self.order: str | None = None
        """Of its dates, once they have been read."""
        self.kinds = {name: self._kind(name) for name in self.names}
        """Each is number, date, clock (a time of day), state (on or off), empty or text."""

    def find(self, name: str) -> str | None:
        """The column that a person means by this name."""
        for fold in (str, str.casefold):
            for names in (self.names, self.written):
                if (wanted := fold(" ".join(name.split()))) in (folded := list(map(fold, names))):
                    return self.names[folded.index(wanted)]
        return None

    def _kind(self, name: str) -> str:
        """A signal may hold more status words than numbers, but only a few different ones."""
        kind = self._head[name].type
        if (cells := self._samples.get(name)) is not None:
            times = [cell for cell in cells if moments.MOMENT.fullmatch(cell)]
            values = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
            words = {c.lower() for c in cells if not (NUMBER.fullmatch(c) or STATUS.fullmatch(c))}
            if 2 * len(times) > len(cells) and not all(
                re.fullmatch(r"\d{1,3}(\.\d{3})+", t) for t in times
            ):
                return "clock" if re.match(r"\d+:", times[0]) else "date"
            if values > len(words):
                return "number"
            return "empty" if not words else "state" if words <= STATES.keys() else "text"
        if pa.types.is_temporal(kind):
            return "date" if pa.types.is_timestamp(kind) or pa.types.is_date(kind) else "clock"
        numeric = (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        )
        return "number" if numeric else "empty" if pa.types.is_null(kind) else "text"

    def _converter(self, name: str) -> Convert:
        if name not in self._converters:
            kind = self.kinds[name]
            convert: Convert = arrow.widen
            if name in self._samples and kind in ("date", "clock"):
                convert = partial(
                    moments.to_times, order=self._order(name) if kind == "date" else None
                )
            elif name in self._samples:
                states = {word: float(on) for word, on in STATES.items() if kind == "state"}
                convert = self._to_numbers(name, states)
            self._converters[name] = convert
        return self._converters[name]

    def _to_numbers(self, name: str, states: dict[str, float]) -> Convert:
        return partial(
            numbers.to_numbers, decimal=self._decimal(name), states=states, words=self.words
        )

    def allow_states(self, name: str) -> None:
        """For a column with the values of many tags. On and off become plus and minus infinity."""
        if name in self._samples:
            states = {word: math.inf if on else -math.inf for word, on in STATES.items()}
            self._converters[name] = self._to_numbers(name, states)

    def has_zone(self, name: str) -> bool:
        if name in self._samples:
            return any(map(moments.has_zone, self._samples[name][:20]))
        return bool(getattr(self._head[name].type, "tz", None))

    def _decimal(self, name: str) -> str:
        """As the column's own cells show, or else the other columns', or else the delimiter."""
        if self._hints.decimal:
            return self._hints.decimal
        own = [cell for cell in self._samples[name] if NUMBER.fullmatch(cell)]
        others = (
            self._samples[n]
            for n, kind in self.kinds.items()
            if kind == "number" and n in self._samples
        )
        for cells in (own, *others):
            if marks := numbers.decimal_marks(cells):
                return max(marks, key=lambda mark: (sum(mark in cell for cell in cells), mark))
        delimiter = self._source.delimiter if isinstance(self._source, TextSource) else ""
        commas = next((cell for cell in own if "," in cell), None)
        if commas and delimiter not in (";", ","):
            raise InputError(
                f"column {name!r} holds {commas!r}, where the comma may be decimal or may mark "
                "thousands: give --decimal , or --decimal ."
            )
        return "," if delimiter == ";" and not any("." in cell for cell in own) else "."

    def _order(self, name: str) -> str:
        # The flag may be meant for another file of the same command.
        if self._hints.dates and not re.match(r"\d{4}-", self._samples[name][0]):
            return self._hints.dates
        dates: dict[str, None] = {}
        # A thirteenth of the month may be a long way down.
        for (stored,) in self._source.batches([self._places[name]]):
            cells = arrow.decoded(stored)
            cells = moments.with_offsets(cells) if name in self._zone_names else cells
            dates |= dict.fromkeys(
                moments.dates_in(
                    cells if dates or len(cells) < 1000 else cells.take([0, len(cells) - 1])
                )
            )
            orders = moments.possible_orders([date for date in dates if re.search(r"\d", date)])
            if len(orders) == 1:
                self.order = orders[0]
                return orders[0]
        raise moments.AmbiguousDateError(next(iter(dates)), orders)

    def head(self, name: str) -> pa.Array:
        """The first rows of a column."""
        if name not in self._converted:
            self._converted[name] = self._convert(name, self._head[name], 0)
        return self._converted[name]

    def head_text(self, name: str, rows: int | None = None) -> pa.Array:
        return self._without_header(name, self._head[name][:rows].cast(pa.string()))

    def _without_header(self, name: str, cells: pa.Array) -> pa.Array:
        """Exports that were joined end to end repeat their header."""
        header = self._source.names[self._places[name]]
        if self.is_text and self.named and header:
            repeats = pc.equal(cells, header)
            return pc.if_else(repeats, None, cells) if pc.any(repeats).as_py() else cells
        return cells

    def _convert(self, name: str, cells: pa.Array, done: int) -> pa.Array:
        cells = self._without_header(name, arrow.decoded(cells))
        if name in self._zone_names:
            cells = moments.with_offsets(cells)
        if name in self._suffixes:
            cells = pc.replace_substring_regex(cells, rf"(\d)\Q{self._suffixes[name]}\E$", r"\1")
        try:
            return self._converter(name)(cells)
        except CellError as error:
            first = self._source.first_row if isinstance(self._source, TextSource) else 1
            raise InputError(f"row {first + done + error.row}, column {name!r}: {error}") from error

    def batches(
        self,
        names: Sequence[str],
        as_text: Sequence[str] = (),
        as_codes: Sequence[str] = (),
        ahead: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        """`as_codes` are columns of few different cells, and come as dictionaries of text.

        With `ahead`, another thread reads the file while this one converts its cells.
        """
        self.words.clear()
        parts: list[pa.RecordBatch] = []
        done, both = 0, [*names, *as_text, *as_codes]
        read = self._source.batches([self._places[name] for name in both])
        for columns in _read_ahead(read) if ahead else read:
            arrays = [
                self._convert(name, cells, done)
                for name, cells in zip(names, columns, strict=False)
            ]
            coded = len(names) + len(as_text)
            arrays += [cells.cast(pa.string()) for cells in columns[len(names) : coded]]
            arrays += map(arrow.encoded, columns[coded:])
            parts.append(pa.record_batch(arrays, names=both))
            done += len(parts[-1])
            if 2 * sum(map(len, parts)) * len(both) >= source.BATCH_VALUES:
                yield pa.concat_batches(parts) if len(parts) > 1 else parts[0]
                parts = []
        if parts:
            yield pa.concat_batches(parts)

    def count_rows(self) -> int:
        return self._source.count_rows()


def _read_ahead(batches: Iterator[list[pa.Array]]) -> Iterator[list[pa.Array]]:
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, batches, None) for _ in range(8))
        while batch := coming.popleft().result():
            coming.append(thread.submit(next, batches, None))
            yield batch


def _is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type))


def _sample(cells: pa.Array) -> list[str]:
    """In pairs, since even steps through a long table could all land on one of its tags."""
    firsts = np.arange(0, len(cells), 1 + 2 * len(cells) // _SAMPLE_CELLS)
    spread = cells.take(np.unique(np.minimum([firsts, firsts + 1], len(cells) - 1)))
    found: list[str] = numbers.blank_to_null(spread).drop_null().to_pylist()
    return found or numbers.blank_to_null(cells).drop_null()[:_SAMPLE_CELLS].to_pylist()
