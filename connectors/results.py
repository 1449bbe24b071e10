"""windows.parquet and events.jsonl. They take their names only once they are complete."""

import json
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from brinell.connectors.evidence import keep_evidence
from brinell.core import events
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Activity, Assessed, Event, Outcome
from brinell.models.profile import Profile, Profiles

WINDOWS, EVENTS, REPORT = "windows.parquet", "events.jsonl", "report.html"
_GROUP_VALUES = 2**22
_GROUP_PARTS = 256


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
        "stage": pa.string(),
        "score": pa.float32(),
        "lstm_score": pa.float32(),
    }
    for profile in profiles.values():
        types |= {f"{name}_alarm": pa.bool_() for name in profile.machine.components}
    for profile in profiles.values():
        for column in profile.layout.columns:
            types[column.name] = pa.float64() if column.feature == "value" else pa.float32()
    for profile in profiles.values():
        for name in _forecast_names(profile):
            types |= {f"{name}_predicted": pa.float32(), f"{name}_flag": pa.bool_()}
    rates = {name: profile.machine.lead_sensor.rate for name, profile in profiles.items()}
    return pa.schema(types, {"brinell_version": "1", "sample_rates_hz": json.dumps(rates)})


class Results:
    def __init__(self, folder: Path, profiles: Profiles, dated: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._profiles, self._dated = profiles, dated
        self._paths = {folder / f"{name}.partial": folder / name for name in (WINDOWS, EVENTS)}
        self._evidence = folder / "evidence"
        windows, log = self._paths
        self._schema = _schema(profiles, dated)
        self._writer = pyarrow.parquet.ParquetWriter(
            windows,
            self._schema,
            use_dictionary=["machine", "stage", "condition"],
            write_statistics=["machine", "time"],
        )
        self._log = log.open("w", encoding="utf-8")
        self._batches: list[pa.RecordBatch] = []
        self._values = 0

    def write(self, outcomes: list[Outcome]) -> None:
        keep_evidence(self._evidence, self._profiles, outcomes)
        for outcome in outcomes:
            if isinstance(outcome, Assessed):
                self._batches.append(self._batch(outcome))
                self._values += len(outcome.rows) * len(self._schema)
            elif isinstance(outcome, Event):
                line = self._profiles[outcome.machine].line
                print(events.to_json(outcome, line, self._dated), file=self._log)
        if self._values > _GROUP_VALUES or len(self._batches) > _GROUP_PARTS:
            self._flush()

    def _batch(self, assessed: Assessed) -> pa.RecordBatch:
        profile, rows, verdicts = self._profiles[assessed.machine], assessed.rows, assessed.verdicts
        values: dict[str, Any] = {
            "time": rows.time if self._dated else rows.time / SECOND,
            "end": rows.end if self._dated else rows.end / SECOND,
            "warmup": assessed.warmup < 1,
            "condition": verdicts.condition,
            "alarm": verdicts.alarm,
            "sensor_fault": rows.faults.any(axis=1),
            "running": rows.activity != Activity.OFF,
            "context": assessed.context,
            "score": verdicts.score,
            **{f"{name}_alarm": alarm for name, alarm in assessed.components.items()},
        }
        names = (column.name for column in profile.layout.columns)
        values.update(zip(names, np.ascontiguousarray(rows.features.T), strict=True))
        if forecast := assessed.forecast:
            values["lstm_score"] = forecast.score
            predicted, flags = (a.reshape(len(rows), -1).T for a in (forecast.rwe, forecast.flags))
            for index, name in enumerate(_forecast_names(profile)):
                values[f"{name}_predicted"], values[f"{name}_flag"] = predicted[index], flags[index]
        arrays = [
            pa.array(values[field.name], field.type, from_pandas=True, safe=False)
            if field.name in values
            else pa.nulls(len(rows), field.type)
            for field in self._schema
        ]
        arrays[0] = pa.repeat(assessed.machine, len(rows))
        return pa.record_batch(arrays, schema=self._schema)

    def _flush(self) -> None:
        if self._batches:
            self._writer.write_table(pa.Table.from_batches(self._batches))
        self._batches, self._values = [], 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            with self._log, self._writer:
                self._flush()
            if error is None:
                for partial, complete in self._paths.items():
                    partial.replace(complete)
        finally:
            for partial in self._paths:
                partial.unlink(missing_ok=True)
