"""The stored windows as a labelled table, ready for a supervised model, or as a trend."""

import json
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from brinell.connectors.arrow_types import measure_types
from brinell.connectors.store.chunks.summaries import Summaries
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import Span, StoreReader, during
from brinell.connectors.store.retention.shares import SECONDS
from brinell.connectors.store.schema import Phase, Records, Shape, Tier
from brinell.core.actions import CallFalse, Label
from brinell.core.outcomes import expected_columns, expected_names
from brinell.core.records import SECOND, Bools
from brinell.models.analyses.registry import measures

_BATCH_BYTES = 2**23
_FORMULA = r"^[=+\-@\t\r]"
"""What a spreadsheet would run. An apostrophe in front makes it text."""
_TIME = pa.timestamp("ns", "UTC")
_FIXED = {
    "machine": pa.string(),
    "time": _TIME,
    "end": _TIME,
    "label": pa.string(),
    "class": pa.string(),
    "baseline": pa.int64(),
    "condition": pa.int32(),
    "warmup": pa.bool_(),
    "alarm": pa.bool_(),
    "sensor_fault": pa.bool_(),
    "score": pa.float32(),
}
_OF_SUMMARIES = {
    "machine": pa.string(),
    "time": _TIME,
    "windows": pa.int64(),
    "alarms": pa.int64(),
    "worst_score": pa.float32(),
}
_STATISTICS = "min", "mean", "max"


def export(store: StoreReader, machines: list[str], span: Span, path: Path, as_csv: bool) -> int:
    """Returns the number of windows."""
    shapes, types = store.shapes, _FIXED | measure_types()
    for shape in (shapes[n] for machine in machines for n in store.shapes_of(machine)):
        types |= {
            name: pa.float64() if at in shape.exact else pa.float32()
            for at, name in enumerate(shape.features)
        }
        types |= dict.fromkeys(expected_names(shape.series), pa.float32())
    return _write(path, as_csv, types, _windows(store, machines, span))


def export_summaries(
    store: StoreReader, machines: list[str], span: Span, path: Path, as_csv: bool, tier: Tier
) -> int:
    """A row for each minute or hour of running, from whole windows and summaries alike."""
    types = dict(_OF_SUMMARIES)
    for shape in (store.shapes[n] for machine in machines for n in store.shapes_of(machine)):
        names = (f"{shape.features[at]}_{each}" for at in shape.levels for each in _STATISTICS)
        types |= dict.fromkeys(names, pa.float32())
    batches = (each for machine in machines for each in _summaries(store, machine, span, tier))
    return _write(path, as_csv, types, batches)


def _write(
    path: Path, as_csv: bool, types: dict[str, pa.DataType], batches: Iterator[dict[str, Any]]
) -> int:
    schema, count = pa.schema(types, {"brinell_version": "1"}), 0
    if as_csv:
        schema = pa.schema(zip(_as_text(pa.array(types)).to_pylist(), types.values(), strict=True))
    with (pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter)(
        path, schema
    ) as writer:
        for values in batches:
            rows = len(values["time"])
            arrays = [
                pa.array(values[name], kind, from_pandas=True)
                if name in values
                else pa.nulls(rows, kind)
                for name, kind in types.items()
            ]
            arrays = [
                _as_text(each) if as_csv and each.type == pa.string() else each for each in arrays
            ]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
            count += rows
    return count


def _windows(store: StoreReader, machines: list[str], span: Span) -> Iterator[dict[str, Any]]:
    for machine in machines:
        labeller = _ExportLabels(store, machine)
        for shape, baseline_id, names, records in _runs(store, store.shapes, machine, span):
            labels = labeller.label(baseline_id, names, records)
            yield _columns(machine, shape, baseline_id, records) | labels


def _summaries(
    store: StoreReader, machine: str, span: Span, tier: Tier
) -> Iterator[dict[str, Any]]:
    seconds = SECONDS[tier]
    for number, chunks in groupby(store.chunks(machine, span, tier), itemgetter("shape")):
        shape, parts = store.shapes[number], []
        while page := list(islice(chunks, 256)):
            part = Summaries.read(shape, page)
            wanted = (part.last >= span[0]) & (part.first <= span[1])
            if (wanted := wanted & (part.worst["phase"] != Phase.IDLE)).any():
                parts.append(part[wanted].combine(seconds))
        if not parts:
            continue
        found = Summaries.join(parts).combine(seconds)
        yield {
            "machine": pa.repeat(machine, len(found.first)),
            "time": found.first - found.first % (seconds * SECOND),
            "windows": found.windows,
            "alarms": found.alarms,
            "worst_score": np.ascontiguousarray(found.worst["score"]),
            **{
                f"{shape.features[feature]}_{name}": np.ascontiguousarray(found.levels[:, row, at])
                for at, feature in enumerate(shape.levels)
                for row, name in enumerate(_STATISTICS, 1)
            },
        }


def _as_text(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, f"({_FORMULA})", r"'\1")


def _runs(
    store: StoreReader, shapes: dict[int, Shape], machine: str, span: Span
) -> Iterator[tuple[Shape, int, list[str], Records]]:
    alike = itemgetter("shape", "baseline_id", "labels")
    for (number, baseline_id, names), chunks in groupby(store.chunks(machine, span), alike):
        blobs = (row["records"] for row in chunks)
        while blob := _some(blobs):
            records = np.frombuffer(blob, shapes[number].dtype)
            wanted = during(records, span) & (records["phase"] != Phase.IDLE)
            yield shapes[number], baseline_id, json.loads(names), records[wanted]


def _some(blobs: Iterator[bytes]) -> bytearray:
    joined = bytearray()
    while len(joined) < _BATCH_BYTES and (blob := next(blobs, None)):
        joined += blob
    return joined


def _columns(machine: str, shape: Shape, baseline_id: int, records: Records) -> dict[str, object]:
    stored = shape.dtype.names or ()
    return {
        **{name: np.ascontiguousarray(records[name]) for name in ("time", "end", "alarm", "score")},
        "machine": pa.repeat(machine, len(records)),
        "baseline": np.full(len(records), baseline_id),
        "warmup": records["phase"] == Phase.WARMUP,
        "sensor_fault": records["faults"].any(axis=1),
        **{m.name: m.readable(records[m.name].copy()) for m in measures() if m.name in stored},
        **(expected_columns(shape.series, records["expected"]) if shape.series else {}),
        **dict(
            zip(shape.features, np.ascontiguousarray(shape.features_of(records).T), strict=True)
        ),
    }


class _ExportLabels:
    """A person's word comes first, then what the monitor recognised, and then its alarm."""

    def __init__(self, store: StoreReader, machine: str) -> None:
        self._commands, self._spans = store.commands(machine), []
        for action in label_history.in_force(self._commands):
            if isinstance(action, Label | CallFalse) and (story := store.story(action.incident)):
                label = (
                    (action.name, action.fault) if isinstance(action, Label) else ("normal", False)
                )
                self._spans.append((label_history.incident_span(story), *label))

    def label(self, baseline_id: int, recognised: list[str], records: Records) -> dict[str, object]:
        condition, judged = records["condition"].copy(), records["phase"] == Phase.JUDGED
        for gone, kept in label_history.merges(self._commands, baseline_id).items():
            condition[records["condition"] == gone] = kept
        names, kinds = (
            np.full(len(records), "normal", object),
            np.full(len(records), "normal", object),
        )

        def put(where: Bools, name: str, fault: bool | None) -> None:
            names[where], kinds[where] = (
                name,
                {True: "fault", False: "normal", None: "unnamed"}[fault],
            )

        for number in np.unique(condition[records["alarm"]]):
            put(records["alarm"] & (condition == number), f"condition {number}", None)
        for name, fault in label_history.kinds(self._commands, baseline_id).items():
            if name in recognised:
                put(records["label"] == recognised.index(name), name, fault)
        for number, (name, fault) in label_history.names(self._commands, baseline_id).items():
            put(judged & (condition == number), name, fault)
        for span, name, fault in self._spans:
            put(records["alarm"] & during(records, span), name, fault)
        return {"label": names, "class": kinds, "condition": condition}
