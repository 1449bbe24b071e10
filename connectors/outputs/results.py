"""windows.parquet and events.jsonl. They take their names only once they are complete."""

import json
from collections import defaultdict
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from brinell.connectors.arrow_types import measure_types
from brinell.connectors.outputs.evidence import keep_evidence
from brinell.core import events
from brinell.core.errors import InputError
from brinell.core.outcomes import Assessed, Event, Outcome, expected_columns, expected_names
from brinell.core.records import SECOND, Activity
from brinell.models.analyses.registry import measures
from brinell.models.profile import Profile, Profiles

WINDOWS, EVENTS, REPORT = "windows.parquet", "events.jsonl", "report.html"
EVIDENCE = "evidence"
_GROUP_VALUES = 2**21
_TRANSPOSED_ROWS = 256
_PART_OVERHEAD = 4
"""In rows, since a live run writes many parts of one row."""

Columns = dict[str, Any]


def refuse_to_replace(folder: Path, advice: str) -> None:
    if taken := [name for name in (WINDOWS, EVENTS, REPORT) if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}: {advice}")


def _forecast_names(profile: Profile) -> list[str]:
    columns = profile.layout.columns
    return [columns[index].name for index in profile.layout.rwe.ravel() if profile.forecasts]


def _schema(profiles: Profiles, dated: bool) -> pa.Schema:
    types = {
        "machine": pa.string(),
        "time": pa.timestamp("ns", "UTC") if dated else pa.float64(),
        "end": pa.timestamp("ns", "UTC") if dated else pa.float64(),
        "warmup": pa.bool_(),
        "condition": pa.int32(),
        "alarm": pa.bool_(),
        "sensor_fault": pa.bool_(),
        "running": pa.bool_(),
        "context": pa.int32(),
        **measure_types(),
        "label": pa.string(),
        "score": pa.float32(),
        "lstm_score": pa.float32(),
    }
    for profile in profiles.values():
        types |= {f"{name}_alarm": pa.bool_() for name in profile.machine.components}
    for profile in profiles.values():
        for column in profile.layout.columns:
            types[column.name] = pa.float64() if column.feature == "value" else pa.float32()
    for profile in profiles.values():
        types |= dict.fromkeys(expected_names(profile.judged_series), pa.float32())
    for profile in profiles.values():
        for name in _forecast_names(profile):
            types |= {f"{name}_predicted": pa.float32(), f"{name}_flag": pa.bool_()}
    rates = {name: profile.machine.lead_sensor.rate for name, profile in profiles.items()}
    return pa.schema(types, {"brinell_version": "1", "sample_rates_hz": json.dumps(rates)})


def _by_column(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """From parts of [row, column] to [column, row], a few rows at a time to stay in the cache."""
    out, done = (
        np.empty(
            (parts[0].shape[1], sum(map(len, parts))),
            np.result_type(*{part.dtype for part in parts}),
        ),
        0,
    )
    for part in parts:
        for start in range(0, len(part), _TRANSPOSED_ROWS):
            rows = part[start : start + _TRANSPOSED_ROWS]
            out[:, done : done + len(rows)] = rows.T
            done += len(rows)
    return out


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """NaN becomes null. Arrow looks for it slowly, and casts slowly, so NumPy does both."""
    if not pa.types.is_floating(kind):
        return pa.array(values, kind, from_pandas=True, safe=False)
    with np.errstate(over="ignore"):
        floats = np.ascontiguousarray(values, f"f{kind.byte_width}")
    known = np.packbits(floats == floats, bitorder="little")
    return pa.Array.from_buffers(kind, len(floats), [pa.py_buffer(known), pa.py_buffer(floats)])


class Results:
    def __init__(self, folder: Path, profiles: Profiles, dated: bool | set[str]) -> None:
        """`dated` is said of all the machines, or names those that are.

        A column has one type, so beside dated machines the seconds of others count from 1970.
        """
        folder.mkdir(parents=True, exist_ok=True)
        self._profiles = profiles
        self._dated = dated if isinstance(dated, set) else set(profiles if dated else ())
        self._paths = {folder / f"{name}.partial": folder / name for name in (WINDOWS, EVENTS)}
        self._evidence = folder / EVIDENCE
        windows, log = self._paths
        self._schema = _schema(profiles, bool(self._dated))
        self._writer = pyarrow.parquet.ParquetWriter(
            windows,
            self._schema,
            use_dictionary=["condition", *(f.name for f in self._schema if f.type == pa.string())],
            write_statistics=["machine", "time"],
        )
        self._log = log.open("w", encoding="utf-8")
        self._waiting: dict[str, list[Columns]] = defaultdict(list)
        self._values = 0

    def write(self, outcomes: list[Outcome]) -> None:
        keep_evidence(self._evidence, self._profiles, [e for e in outcomes if isinstance(e, Event)])
        for outcome in outcomes:
            if isinstance(outcome, Assessed):
                self._waiting[outcome.machine].append(self._columns(outcome))
                self._values += (len(outcome.rows) + _PART_OVERHEAD) * len(self._schema)
            elif isinstance(outcome, Event):
                line = self._profiles[outcome.machine].line
                print(events.to_json(outcome, line, outcome.machine in self._dated), file=self._log)
            if self._values > _GROUP_VALUES:
                self._flush()

    def _columns(self, assessed: Assessed) -> Columns:
        rows, verdicts, forecast = assessed.rows, assessed.verdicts, assessed.forecast
        shape = len(rows), self._profiles[assessed.machine].layout.rwe.size
        return assessed.measures | {
            "label": np.array([*assessed.status.labels, None])[assessed.label],
            "time": rows.time if self._dated else rows.time / SECOND,
            "end": rows.end if self._dated else rows.end / SECOND,
            "warmup": assessed.warmup < 1,
            "condition": verdicts.condition,
            "alarm": verdicts.alarm,
            "sensor_fault": rows.faults.any(axis=1),
            "running": rows.activity != Activity.OFF.value,
            "context": assessed.context,
            "score": verdicts.score,
            "lstm_score": forecast.score if forecast else np.full(len(rows), np.nan),
            **{f"{name}_alarm": alarm for name, alarm in assessed.components.items()},
            "features": rows.features,
            "expected": assessed.expected,
            "predicted": forecast.rwe.reshape(shape) if forecast else np.full(shape, np.nan),
            "flags": forecast.flags.reshape(shape) if forecast else np.zeros(shape, bool),
        }

    def _batch(self, machine: str, parts: list[Columns]) -> pa.RecordBatch:
        profile = self._profiles[machine]
        wide = "features", "predicted", "flags"
        features, predicted, flags = (_by_column([part.pop(key) for part in parts]) for key in wide)
        values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        values.update(
            zip((column.name for column in profile.layout.columns), features, strict=True)
        )
        values |= expected_columns(profile.judged_series, values.pop("expected"))
        for index, name in enumerate(_forecast_names(profile)):
            values[f"{name}_predicted"], values[f"{name}_flag"] = predicted[index], flags[index]
        values |= {m.name: m.readable(values[m.name]) for m in measures() if m.name in values}
        count = len(values["time"])
        arrays = [
            _array(values[field.name], field.type)
            if field.name in values
            else pa.nulls(count, field.type)
            for field in self._schema
        ]
        return pa.record_batch([pa.repeat(machine, count), *arrays[1:]], schema=self._schema)

    def _flush(self) -> None:
        if batches := [self._batch(machine, parts) for machine, parts in self._waiting.items()]:
            self._writer.write_table(pa.Table.from_batches(batches))
        self._waiting.clear()
        self._values = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            with self._log, self._writer:
                if error is None:
                    self._flush()
            if error is None:
                for partial, complete in self._paths.items():
                    partial.replace(complete)
        finally:
            for partial in self._paths:
                partial.unlink(missing_ok=True)
