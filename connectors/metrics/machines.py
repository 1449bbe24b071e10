"""Each machine's series."""

import time
from functools import cache

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.metrics.exposition import Page, labels
from brinell.core.outcomes import Assessed, MachineState
from brinell.models.analyses.registry import gauges

MAX_CHANNELS = 32
"""Of one machine, that get series. Those beyond are judged all the same."""
MAX_SPECTRA = 8
"""Channels whose RWE gets series."""

_MEANINGS = {
    "alarm": "1 while the machine is outside normal running",
    "component_alarm": "1 while the component is outside normal running",
    "incident_level": "0 with no open incident, 1 when one opens, and 1 more each time it worsens",
    "acknowledged": "1 while the open incident is acknowledged, or called false",
    "shelved": "1 while the machine is shelved",
    "running": "0 while the machine is off",
    "judged": "1 if the last window was compared with normal running",
    "blind_spot": "1 while the machine or some of its channels are not judged, for this reason",
    "condition": "The number of the condition that the machine is in",
    "label_info": "The name of the open incident, or else of the present condition",
    "warmup_ratio": "The share of the warm-up that is done",
    "score": "The last window's score, where 1 is the limit",
    "sensor_fault": "1 while the channel cannot be trusted",
    "rms": "The last window's RMS",
    "level": "The last value, or the last window's mean",
    "expected": "The level or RMS that is expected now, and the low and high ends of its band",
    "rwe": "The last window's relative wavelet energy",
    "velocity_mm_per_second": "The last window's vibration velocity, RMS",
    "data_age_seconds": "Time since the last window's end, or since start-up",
    "silent": "1 while the data is older than the lead sensor's max_age",
    "model_failed": "1 while the machine's model raises errors, so that it is not fully judged",
    "windows_total": "Windows processed",
    "incidents_total": "Incidents opened",
    "lost_messages_total": "Messages that never arrived",
}
_READINGS = {"rms": "rms", "value": "level", "mean": "level"}


def meanings() -> dict[str, str]:
    return _MEANINGS | {gauge.name: gauge.meaning for gauge in gauges()}


class MachineSeries:
    def __init__(self, live_status: LiveStatus) -> None:
        self._live_status = live_status
        self._plan = cache(self._plan_readings)
        self._expected = cache(self._plan_expected)
        self._gauges = [(each, f",{labels(**each.labels)}".rstrip(",")) for each in gauges()]

    def write(self, page: Page) -> None:
        """No verdict until there is one, and no readings from a silent machine."""
        for name, entry in self._live_status.entries.items():
            (own, channels, readings), state = self._plan(name), entry.state
            age, silent = entry.age(state)
            page.add("data_age_seconds", own, round(age, 3))
            page.add("silent", own, silent)
            page.add("model_failed", own, bool(entry.failure))
            page.add("windows_total", own, entry.windows)
            page.add("incidents_total", own, entry.incidents)
            page.add("lost_messages_total", own, entry.lost)
            if state:
                _write_state(page, own, state, silent or bool(entry.failure))
                self._write_gauges(page, own, state, silent)
                _write_faults(page, own, channels, state.faults)
            if (last := entry.readings) and not silent:
                _write_readings(page, own, readings, last)
                _write_expected(page, self._expected(name), last)

    def _write_gauges(self, page: Page, own: str, state: MachineState, silent: bool) -> None:
        for gauge, more in self._gauges:
            if text := state.status.notes.get(gauge.note):
                page.add(gauge.name, f"{own}{more},{labels(**{gauge.label: text})}", 1)
            elif gauge.measure and (value := gauge.measure.last(state, silent)) is not None:
                page.add(gauge.name, own + more, value * gauge.scale)

    def _plan_readings(self, name: str) -> tuple[str, list[str], list[tuple[str, str, int]]]:
        entry = self._live_status.entries[name]
        own, layout = labels(line=self._live_status.line, machine=name), entry.profile.layout
        series = list(dict.fromkeys(column.series for column in layout.columns))
        shown, spectra, readings = set(series[:MAX_CHANNELS]), series[:MAX_SPECTRA], []
        for index, column in enumerate(layout.columns):
            if column.series not in shown:
                continue
            of = f"{own},{labels(channel=column.series)}"
            if metric := _READINGS.get(column.feature):
                readings.append((metric, f"{of},{labels(unit=column.unit)}", index))
            elif column.feature == "velocity_rms":
                readings.append(("velocity_mm_per_second", of, index))
            elif column.feature.startswith("rwe_") and column.series in spectra:
                readings.append(("rwe", f"{of},{labels(band=column.feature[4:])}", index))
        channels = [f"{own},{labels(channel=each)}" for each in layout.channels[:MAX_CHANNELS]]
        return own, channels, readings

    def _plan_expected(self, name: str) -> list[str]:
        own, profile = self._plan(name)[0], self._live_status.entries[name].profile
        units = {c.series: profile.machine.signals[c.channel].unit for c in profile.layout.columns}
        shown = profile.judged_series[:MAX_CHANNELS]
        return [f"{own},{labels(channel=each, unit=units[each])}" for each in shown]


def _write_state(page: Page, own: str, state: MachineState, blind: bool) -> None:
    status = state.status
    page.add("alarm", own, state.alarm)
    page.add("incident_level", own, status.level)
    page.add("acknowledged", own, status.acknowledged)
    page.add("shelved", own, status.shelved_until > time.time_ns())
    page.add("running", own, state.running)
    page.add("judged", own, state.judged and not blind)
    page.add("condition", own, state.condition)
    page.add("warmup_ratio", own, state.warmup)
    for reason in state.blind_spots:
        page.add("blind_spot", f'{own},reason="{reason}"', 1)
    for component, alarm in state.components.items():
        page.add("component_alarm", f"{own},{labels(component=component)}", alarm)
    if name := status.name or state.label:
        page.add("label_info", f"{own},{labels(name=name)}", 1)


def _write_faults(page: Page, own: str, shown: list[str], faults: list[int]) -> None:
    for of, fault in zip(shown, faults, strict=False):
        page.add("sensor_fault", of, fault > 0)
    if rest := faults[len(shown) :]:
        page.add("sensor_fault", f'{own},channel="(others)"', any(rest))


def _write_expected(page: Page, series: list[str], last: Assessed) -> None:
    for of, (centre, margin) in zip(series, last.expected[-1].tolist(), strict=False):
        for part, value in (("value", centre), ("low", centre - margin), ("high", centre + margin)):
            page.add("expected", f'{of},part="{part}"', value)


def _write_readings(page: Page, own: str, plan: list[tuple[str, str, int]], last: Assessed) -> None:
    page.add("score", f'{own},detector="condition"', float(last.verdicts.score[-1]))
    if last.forecast:
        page.add("score", f'{own},detector="lstm"', float(last.forecast.score[-1]))
    features = last.rows.features[-1].tolist()
    for metric, of, index in plan:
        page.add(metric, of, features[index])
