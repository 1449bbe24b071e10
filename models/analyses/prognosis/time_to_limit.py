"""The date on which a rising level, with load and weather taken out, will reach its limit."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from brinell.core.events import span_in_words
from brinell.core.outcomes import UNSURE, Assessed, Event, RowEvents
from brinell.core.quantities import DAY, Quantity, quantity_of
from brinell.core.records import SECOND, Floats, Ints, State
from brinell.models.analyses import iso_zones
from brinell.models.analyses.diagnosis.fault_lines import KINDS
from brinell.models.analyses.diagnosis.trends import LINES, LineTrends
from brinell.models.analyses.prognosis import growth, level_history
from brinell.models.analyses.protocol import Findings, Gauge, Measure, StackedAnalysis
from brinell.models.features.layout import Column
from brinell.models.features.time_features import MEAN, VARIANCE
from brinell.models.numerics.compiled import exactly
from brinell.models.numerics.side_by_side import Each, Listed, listed
from brinell.models.profile import Profile

DAYS = (
    Measure("days_to_limit_least", title="Days to a limit, at the soonest", lasting=True),
    Measure("days_to_limit", lasting=True),
    Measure("days_to_limit_most", title="Days to a limit, at the latest", lasting=True),
)
LIMIT_FORECAST = "limit_forecast"
LINE_LIMIT = 4.0
"""Times normal, for a fault's line."""

_POINTS_IN_WARMUP, _FEWEST_WINDOWS, _LONGEST_POINT = 24, 4, 3600
_LENIENCE, _POINTS_TO_WITHDRAW = 1.7, 48
_USUAL_WINDOWS = 1000
_YEAR_2000 = 946_684_800
"""A recording's own clock, which starts near 0, never gets this far."""
_SOONEST, _LIKELIEST, _LATEST, _FLOOR = range(4)


@dataclass(frozen=True)
class _Target:
    series: int
    """-1 for the most grown of the fault lines."""
    limit: float
    sign: int = 1
    zone: str = ""
    velocity: int = -1
    """The column of a waveform's velocity, where that is the level."""


def _targets(profile: Profile) -> list[_Target]:
    machine, layout, found = profile.machine, profile.layout, list[_Target]()
    series = [layout.columns[index].series for index in layout.levels]
    for at, index in enumerate(layout.levels):
        channel = machine.signals[layout.columns[index].channel]
        limits = [] if channel.context else [(channel.max, 1), (channel.min, -1)]
        found += [_Target(at, limit, sign) for limit, sign in limits if limit is not None]
    zone = machine.iso.alarm if machine.iso.alarm in iso_zones.ZONES else iso_zones.ZONES[-1]
    bound = machine.iso.bounds[iso_zones.ZONES.index(zone) - 1]
    for index in iso_zones.velocity_columns(profile):
        column = layout.columns[index]
        found.append(
            _Target(series.index(column.series), bound, 1, zone, index if column.waveform else -1)
        )
    return found + [_Target(-1, LINE_LIMIT)] * LineTrends.applies(profile)


def _scales_with_load(column: Column) -> bool:
    """A fault multiplies vibration, and adds to a temperature."""
    return column.waveform or quantity_of(column.unit) == Quantity.VIBRATION


@exactly
def _average_first(machines: Listed, spans: Ints, target: int, usual: Floats) -> None:
    """In place. The usual level is the mean of what the first windows say of it."""
    for place, start, stop in spans:
        total = machines[place][3][target]
        for row in range(start, stop):
            if np.isfinite(usual[row]) and total[1] < _USUAL_WINDOWS:
                total[0], total[1] = total[0] + usual[row], total[1] + 1
            usual[row] = total[0] / total[1]


class TimeToLimit(StackedAnalysis):
    NAME = "time_to_limit"
    MEASURES = DAYS
    NOTES = ("limit_ahead",)
    EVENTS = (LIMIT_FORECAST,)
    GAUGES = (
        Gauge(
            "limit_ahead_info", "The limit that is nearest in time", note=NOTES[0], label="limit"
        ),
        *(
            Gauge(
                "time_to_limit_seconds",
                "Until a rising level reaches its limit, where one is rising",
                measure,
                scale=DAY,
                labels={"bound": bound},
            )
            for measure, bound in zip(DAYS, ("least", "likely", "most"), strict=True)
        ),
    )

    @classmethod
    def applies(cls, profile: Profile) -> bool:
        return bool(_targets(profile))

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        machine, layout, self._targets = profile.machine, profile.layout, _targets(profile)
        most = (
            machine.warmup_windows / _POINTS_IN_WARMUP,
            _LONGEST_POINT / machine.lead_sensor.period,
        )
        self._windows = max(_FEWEST_WINDOWS, int(min(most)))
        self._limits = np.array([each.sign * each.limit for each in self._targets])
        self._signs = np.array([each.sign for each in self._targets])
        self._series = [max(each.series, 0) for each in self._targets]
        self._channels = layout.channel_of[layout.levels[self._series]]
        self._velocities = [
            (at, t.velocity) for at, t in enumerate(self._targets) if t.velocity >= 0
        ]
        columns = [layout.columns[layout.levels[each]] for each in self._series]
        self._expected = [
            (at, profile.judged_series.index(column.series), _scales_with_load(column))
            for at, column in enumerate(columns)
            if column.series in profile.judged_series
        ]
        self._usual = np.zeros((len(self._targets), 2))
        self._history = level_history.History.of(len(self._targets))
        self._fits = np.full((len(self._targets), level_history.SCALES, _FLOOR + 1), np.nan)
        self._ahead = np.full(len(DAYS), np.nan)
        """The times of the nearest limit, in seconds since 1970 or on a recording's own clock."""
        self._told, self._told_target, self._note = np.nan, -1, ""
        self._undated, self._is_told = 0, np.zeros(1, bool)
        self.arrays = listed((self._history, self._ahead, self._is_told, self._usual))

    def notes(self) -> dict[str, str]:
        return {self.NOTES[0]: self._note}

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        time, stack, plan = assessed.rows.time, each.stack, (self._windows, self._limits)
        windows = self._levels(assessed, each), time
        ahead, events = np.full((len(DAYS), len(time)), np.nan), RowEvents()
        spans = stack.spans
        while len(spans):
            reached = level_history.extend_each(each.arrays, spans, windows, plan, ahead)
            if not len(due := reached[:, 1].nonzero()[0]):
                break
            for stop, scales in reached[due].tolist():
                with stack.isolating(at := stack.owner(row := stop - 1)):
                    part = each.parts[at]
                    target = part._refit(scales, time[row] / SECOND)
                    ahead[:, row] = part._ahead
                    events += [(row, event) for event in part._tell(target, assessed, row)]
                    part._is_told[0] = part._told_target >= 0
            spans = spans[due]
            spans[:, 1] = reached[due, 0]
        days = np.maximum((ahead - time / SECOND) / DAY, 0)
        return Findings({day.name: own for day, own in zip(DAYS, days, strict=True)}, events)

    def _levels(self, assessed: Assessed, each: Each[Self]) -> Floats:
        """[window, target], rising towards the limit."""
        rows, layout = assessed.rows, self.profile.layout
        levels = layout.sizes(assessed.compensated, self._series)
        if self.profile.machine.contexts:
            self._undo_caution(assessed, levels, each)
        for at, column in self._velocities:  # It is taken to follow the load as the RMS does.
            variance = rows.features[:, layout.levels[self._series[at]] + VARIANCE - MEAN]
            levels[:, at] *= rows.features[:, column] / np.sqrt(
                np.where(variance > 0, variance, np.nan)
            )
        if self._targets[-1].series < 0:
            levels[:, -1] = np.fmax.reduce(
                [assessed.measures[line.name] for line in LINES.values()]
            )
        usable = rows.trusted[:, self._channels] & (assessed.context != UNSURE)[:, None]
        return np.where(usable, levels * self._signs, np.nan)

    def _undo_caution(self, assessed: Assessed, levels: Floats, each: Each[Self]) -> None:
        """In a season that is new to it, `compensated` shrinks a departure so as not to alarm.
        That would put a date off, so the whole departure is added to the usual level instead."""
        sizes = self.profile.layout.sizes(assessed.rows.features, self._series)
        for at, judged, is_ratio in self._expected:
            size, expected = sizes[:, at], assessed.expected[:, judged, 0]
            take, put = (np.divide, np.multiply) if is_ratio else (np.subtract, np.add)
            with np.errstate(all="ignore"):
                departure = take(size, expected)
                usual = take(levels[:, at], departure)
            _average_first(each.arrays, each.stack.spans, at, usual)
            levels[:, at] = put(usual, departure)

    def _refit(self, scales: int, now: float) -> int:
        """Gives the target whose limit is nearest, or -1."""
        points, nearest, self._ahead[:] = self._history.points, -1, np.nan
        for at, (limit, fits) in enumerate(zip(self._limits, self._fits, strict=True)):
            lenience = _LENIENCE if at == self._told_target else 1
            for scale in range(scales):
                times, values = points[scale, [0, 1 + at]].astype(float)
                longer = points[scale + 1 : scale + 4, [0, 1 + at]].astype(float)
                past = np.concatenate([np.empty((2, 0)), *longer], axis=1)
                fit = growth.crossing(times, values, limit, past, lenience)
                fits[scale] = [*fit.times, (fit.start + fit.level) / 2] if fit else np.nan
            # A coarse scale is fitted seldom, and must not outlast a repair or the limit itself.
            recent = points[0, 1 + at, -8:].mean()
            fits[(recent < fits[:, _FLOOR]) | (recent >= limit)] = np.nan
            if len(found := fits[np.isfinite(fits[:, _FLOOR]), :_FLOOR]):
                # A scale that shows only part of the rise has a wide interval, and counts for less.
                weights = 1 / (found[:, _LATEST] - found[:, _SOONEST] + 1e-9) ** 2
                times = weights @ found / weights.sum() - self._history.elapsed + now
                if nearest < 0 or times[_LIKELIEST] < self._ahead[_LIKELIEST]:
                    nearest, self._ahead[:] = at, times
        return nearest

    def _tell(self, at: int, assessed: Assessed, row: int) -> list[Event]:
        """When a date is first given, is withdrawn, or has moved by half of the time left."""
        name, time = self.profile.name, int(assessed.rows.time[row])
        now, left = time / SECOND, np.maximum(self._ahead - time / SECOND, 0)
        self._undated = (self._undated + 1) * (at < 0 <= self._told_target)
        if at < 0:
            if self._undated < _POINTS_TO_WITHDRAW:
                return []
            told, self._told_target, self._note = self._told_target, -1, ""
            what, limit, details = self._describe(self._targets[told], assessed, row)
            near = (
                self._history.points[0, 1 + told, -_POINTS_TO_WITHDRAW:].max() >= self._limits[told]
            )
            message = (
                f"{what} has reached {limit}"
                if near
                else f"{what} is no longer heading for {limit}"
            )
            return [
                Event(
                    name,
                    time,
                    LIMIT_FORECAST,
                    message,
                    details=details | {"days": None, "dates": None},
                )
            ]
        point = self._windows * self.profile.machine.lead_sensor.period
        allowed = max(left[_LIKELIEST], self._told - now, 24 * point) / 2
        still_fits = self._ahead[_SOONEST] <= self._told <= self._ahead[_LATEST]
        if self._told_target >= 0 and (
            still_fits or abs(self._ahead[_LIKELIEST] - self._told) <= allowed
        ):
            return []
        self._told, self._told_target = float(self._ahead[_LIKELIEST]), at
        what, limit, details = self._describe(self._targets[at], assessed, row)
        dated = now > _YEAR_2000 and left[_LATEST] < 36_500 * DAY
        dates = (
            [datetime.fromtimestamp(now + each, UTC).isoformat(timespec="minutes") for each in left]
            if dated
            else None
        )
        self._note = f"{what} is heading for {limit}"
        message = (
            f"{self._note}, in {span_in_words(left[_SOONEST])} to {span_in_words(left[_LATEST])}"
        )
        if dates and left[_LATEST] > 2 * DAY:
            message += f": between {dates[_SOONEST][:10]} and {dates[_LATEST][:10]}"
        details |= {"days": [float(f"{each / DAY:.3g}") for each in left], "dates": dates}
        return [Event(name, time, LIMIT_FORECAST, message, details=details)]

    def _describe(self, target: _Target, assessed: Assessed, row: int) -> tuple[str, str, State]:
        """The level and its limit in words, and as details."""
        layout, channel = self.profile.layout, None
        if target.series < 0:
            grown = {
                kind: np.nan_to_num(assessed.measures[each.name][row])
                for kind, each in LINES.items()
            }
            kind = max(grown, key=lambda each: grown[each])
            what, feature, unit = f"The {KINDS[kind]}", LINES[kind].name, "times its normal height"
            limit = f"{target.limit:g} {unit}"
        else:
            column = layout.columns[max(target.velocity, layout.levels[target.series])]
            channel, unit = column.series, column.unit
            feature = column.feature if target.zone or not column.waveform else "rms"
            what = channel + {"velocity_rms": " velocity", "rms": " RMS"}.get(feature, "")
            limit = f"ISO zone {target.zone} at" if target.zone else "its limit of"
            limit = f"{limit} {target.limit:g} {unit}".strip()
        return (
            what,
            limit,
            {"channel": channel, "feature": feature, "limit": target.limit, "unit": unit},
        )

    def _identity(self) -> list[list[float]]:
        return [[each.series, each.sign, each.velocity] for each in self._targets]

    def snapshot(self) -> State:
        return {
            "targets": self._identity(),
            "history": [each.copy() for each in self._history],
            "fits": self._fits.copy(),
            "usual": self._usual.copy(),
            "ahead": self._ahead.copy(),
            "told": [self._told, self._told_target, self._note, self._undated],
        }

    def restore(self, state: State) -> None:
        """A limit that was added or removed starts the history again. One that moved does not."""
        if state["targets"] == self._identity():
            for own, saved in zip(self._history, state["history"], strict=True):
                own[:] = saved
            self._fits, self._ahead[:] = state["fits"].copy(), state["ahead"]
            self._usual[:] = state["usual"]
            self._told, self._told_target, self._note, self._undated = state["told"]
            self._is_told[0] = self._told_target >= 0
