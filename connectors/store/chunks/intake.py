"""Turning what the flow found into the store's records."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from brinell.connectors.store.chunks.series import SeriesIndex
from brinell.connectors.store.schema import Phase, Records, Shape
from brinell.core.outcomes import Assessed, AssessedTogether, Outcome
from brinell.core.records import Forecast, Ints


def batches(outcomes: list[Outcome], index: SeriesIndex) -> Iterator[tuple[Ints, Records]]:
    """For each shape among them: each window's series, and its record."""
    alone = defaultdict[int, list[Assessed]](list)
    for outcome in outcomes:
        if isinstance(outcome, Assessed):
            alone[id(index.shapes[outcome.machine])].append(outcome)
        elif isinstance(outcome, AssessedTogether):
            yield from _of_single_machines(alone, index)  # They may be earlier windows of the same.
            named = zip(outcome.machines, outcome.statuses, strict=True)
            series = [index.number(name, each.baseline_id, each.labels) for name, each in named]
            records = _records(index.shapes[outcome.machines[0]], [outcome.assessed])
            yield np.repeat(series, outcome.counts), records
    yield from _of_single_machines(alone, index)


def _of_single_machines(
    by_shape: dict[int, list[Assessed]], index: SeriesIndex
) -> Iterator[tuple[Ints, Records]]:
    """It empties `by_shape`."""
    while by_shape:
        _, parts = by_shape.popitem()
        series = [index.number(p.machine, p.status.baseline_id, p.status.labels) for p in parts]
        records = _records(index.shapes[parts[0].machine], parts)
        yield np.repeat(series, [len(part.rows) for part in parts]), records


def _records(shape: Shape, parts: list[Assessed]) -> Records:
    arrays = [_arrays(part) for part in parts]
    joined = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    features, warmup = joined.pop("features"), joined.pop("warmup")
    records = np.empty(len(features), shape.dtype)
    records["lstm_score"] = np.nan
    with np.errstate(over="ignore"):
        for name, values in joined.items():
            records[name] = values
    shape.put_features(records, features)
    judged = np.where(warmup < 1, Phase.WARMUP, Phase.JUDGED)
    records["phase"] = np.where(joined["context"] < 0, Phase.IDLE, judged)
    if sigmas := [part.forecast.sigmas for part in parts if part.forecast]:
        forecast = np.repeat([bool(part.forecast) for part in parts], [len(p.rows) for p in parts])
        records["lstm_score"][forecast] = Forecast.score_of(np.concatenate(sigmas))
    return records


def _arrays(part: Assessed) -> dict[str, Any]:
    rows, verdicts = part.rows, part.verdicts
    return {
        "time": rows.time,
        "end": rows.end,
        "features": rows.features,
        "faults": rows.faults,
        "fresh": rows.fresh,
        "activity": rows.activity,
        "condition": verdicts.condition if part.unmerged is None else part.unmerged,
        "alarm": verdicts.alarm,
        "score": verdicts.score,
        "warmup": part.warmup,
        "context": part.context,
        "label": part.label,
        "expected": part.expected,
        **part.measures,
    }
