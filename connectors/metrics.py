"""/metrics. The flow only notes each machine's last window; the series are built at scrape time."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from brinell.connectors.intake import Intake
from brinell.core import events
from brinell.core.errors import InputError
from brinell.core.records import SECOND, Assessed, Event, Floats, Outcome, Standing
from brinell.models.profile import Profile, Profiles

_GAUGES = {
    "alarm": ("1 while the machine is outside normal running", []),
    "component_alarm": ("1 while the component is outside normal running", ["component"]),
    "incident_level": (
        "0 with no open incident, 1 when one opens, and 1 more each time it worsens",
        [],
    ),
    "running": ("0 while the machine is off", []),
    "judged": ("1 if the last window was compared with normal running", []),
    "condition": ("The number of the condition that the machine is in", []),
    "warmup_ratio": ("The share of the warm-up that is done", []),
    "score": ("The last window's score, where 1 is the limit", ["detector"]),
    "sensor_fault": ("1 while the channel cannot be trusted", ["channel"]),
    "rms": ("The last window's RMS", ["channel", "unit"]),
    "level": ("The last value, or the last window's mean", ["channel", "unit"]),
    "rwe": ("The last window's relative wavelet energy", ["channel", "band"]),
    "data_age_seconds": ("Time since the last window's end, or since start-up", []),
    "silent": ("1 while the data is older than the lead sensor's max_age", []),
}
_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


@dataclass
class _Machine:
    profile: Profile
    windows: int = 0
    events: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(events.KINDS, 0)))
    standing: Standing | None = None
    readings: tuple[Floats, dict[str, float]] | None = None


class Metrics(Collector):
    def __init__(self, line: str, profiles: Profiles, intake: Intake) -> None:
        self._line, self._intake, self._started = line, intake, time.time_ns()
        self._machines = {name: _Machine(profile) for name, profile in profiles.items()}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._latency = Histogram(
            "brinell_latency_seconds",
            "From a window's last sample to its verdict, for the newest window of each batch",
            ["line"],
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        ).labels(line)

    def write(self, outcomes: list[Outcome]) -> None:
        now = time.time_ns()
        for outcome in outcomes:
            machine = self._machines[outcome.machine]
            if isinstance(outcome, Event):
                machine.events[outcome.kind] += 1
            elif isinstance(outcome, Standing):
                machine.standing = outcome
            else:
                machine.windows += len(outcome.rows)
                machine.readings = outcome.rows.features[-1].copy(), _scores(outcome)
                self._latency.observe(max(0, now - int(outcome.rows.end[-1])) / SECOND)

    def collect(self) -> Iterator[Metric]:
        of_machine = ["line", "machine"]
        gauges = {
            name: GaugeMetricFamily(f"brinell_{name}", text, labels=of_machine + labels)
            for name, (text, labels) in _GAUGES.items()
        }
        windows = CounterMetricFamily("brinell_windows", "Windows processed", labels=of_machine)
        told = CounterMetricFamily("brinell_events", "Events raised", labels=[*of_machine, "kind"])
        for name, machine in self._machines.items():
            for gauge, labels, value in self._samples(machine):
                if np.isfinite(value):
                    gauges[gauge].add_metric([self._line, name, *labels], value)
            windows.add_metric([self._line, name], machine.windows)
            for kind, count in machine.events.items():
                told.add_metric([self._line, name, kind], count)

        lag = GaugeMetricFamily("brinell_lag_messages", "Messages not yet read", labels=["line"])
        lag.add_metric([self._line], sum(self._intake.lag.copy().values()))
        rejected = CounterMetricFamily(
            "brinell_rejected_messages", "Messages kept aside", labels=["line", "reason"]
        )
        for reason, count in self._intake.rejected.items():
            rejected.add_metric([self._line, reason], count)
        yield from (*gauges.values(), windows, told, lag, rejected)

    def _samples(self, machine: _Machine) -> Iterator[tuple[str, list[str], float]]:
        """No verdict until there is one, and no readings from a silent machine."""
        standing, layout = machine.standing, machine.profile.layout
        age = max(0, time.time_ns() - (standing.end if standing else self._started)) / SECOND
        silent = age > machine.profile.machine.lead_sensor.stale_after
        yield "data_age_seconds", [], age
        yield "silent", [], silent
        if standing is None:
            return
        yield "alarm", [], standing.alarm
        yield "incident_level", [], standing.incident_level
        yield "running", [], standing.running
        yield "judged", [], standing.judged and not silent
        for component, alarm in standing.components.items():
            yield "component_alarm", [component], alarm
        yield "condition", [], standing.condition
        yield "warmup_ratio", [], standing.warmup
        for channel, fault in zip(layout.channels, standing.faults, strict=True):
            yield "sensor_fault", [channel], fault > 0
        if silent or machine.readings is None:
            return
        features, scores = machine.readings
        for detector, score in scores.items():
            yield "score", [detector], score
        for column, value in zip(layout.columns, features.tolist(), strict=True):
            if column.feature == "rms":
                yield "rms", [column.series, column.unit], value
            elif column.feature in ("value", "mean"):
                yield "level", [column.series, column.unit], value
            elif column.feature.startswith("rwe_"):
                yield "rwe", [column.series, column.feature.removeprefix("rwe_")], value


def _scores(assessed: Assessed) -> dict[str, float]:
    scores = {"condition": float(assessed.verdicts.score[-1])}
    if assessed.forecast:
        scores["lstm"] = float(assessed.forecast.score[-1])
    return scores


@contextmanager
def serving(metrics: Metrics, host: str, port: int) -> Iterator[None]:
    try:
        server, _ = start_http_server(port, host, metrics.registry)
    except OSError as error:
        raise InputError(
            f"cannot serve /metrics on {host}:{port}: {error.strerror}. Choose another --port"
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
