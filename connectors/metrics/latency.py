"""A histogram of how long each window waited for its verdict, counted a batch at a time."""

import time
from collections.abc import Iterator

import numpy as np
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from brinell.core.outcomes import Assessed, AssessedTogether, Outcome
from brinell.core.records import SECOND

_BUCKETS = 0.05, 0.1, 0.2, 0.3, 0.4, 0.45, 0.5, 0.6, 0.75, 1.0, 2.5, 10.0, 60.0


class Latency(Collector):
    def __init__(self, line: str) -> None:
        self._line, self._counts, self._sum = line, np.zeros(len(_BUCKETS) + 1, np.int64), 0.0

    def observe(self, outcomes: list[Outcome]) -> None:
        batches = (o.assessed if isinstance(o, AssessedTogether) else o for o in outcomes)
        if ends := [each.rows.end for each in batches if isinstance(each, Assessed)]:
            seconds = np.maximum(time.time_ns() - np.concatenate(ends), 0) / SECOND
            buckets = np.searchsorted(_BUCKETS, seconds)
            self._counts = self._counts + np.bincount(buckets, minlength=len(self._counts))
            self._sum += float(seconds.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        meaning = "From each window's last sample to its verdict"
        family = HistogramMetricFamily("brinell_latency_seconds", meaning, labels=["line"])
        ends = [*map(str, _BUCKETS), "+Inf"]
        counts = zip(ends, self._counts.cumsum().tolist(), strict=True)
        family.add_metric([self._line], list(counts), self._sum)
        yield family
