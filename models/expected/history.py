"""The contexts' present values and their recent past, since heat lags load.

A row of history holds, for each context, its value and EWMAs of it and of its square; then EWMAs
of whether the machine ran; and then how much of that past is unknown.
"""

import numpy as np

from brinell.core.quantities import Quantity, quantity_of
from brinell.core.records import SECOND, Activity, Bools, Floats, Ints, Rows, State
from brinell.models.numerics.column_map import ColumnMap
from brinell.models.numerics.compiled import compiled, unallocating
from brinell.models.numerics.side_by_side import Each, Listed, alone, listed
from brinell.models.profile import Profile

_TIME_CONSTANTS = 60 * np.array([6.0, 25.0, 100.0, 400.0])
"""Seconds, from a small winding's to a large gearbox's. A mix of them stands for any in between."""
_HEAT_SHARES = np.array([0.35, 0.35, 0.25, 0.05])
"""How much of a usual part's heat each lag holds. Little follows the slowest."""
LAGS = len(_TIME_CONSTANTS)
PER_CONTEXT = 1 + 2 * LAGS
GAP, UNREAD = -2, -1
"""The last two columns: the unknown share of the past, and 1 if a context has no reading."""


def steady(values: Floats) -> Floats:
    """The history of a machine that has long run at each row's context values."""
    past = values[:, :, None] ** np.repeat([1, 1, 2], [1, LAGS, LAGS])
    rest = np.tile(np.repeat([1.0, 0.0], [LAGS, 2]), (len(values), 1))
    return np.hstack([past.reshape(len(values), -1), rest])


def present(history: Floats) -> Floats:
    return history[:, : -LAGS - 2 : PER_CONTEXT]


def conversion(contexts: ColumnMap, profile: Profile) -> Floats:
    """The matrix that takes a row of history, followed by 1, to contexts that have changed so."""
    old = np.eye(contexts.old_width * PER_CONTEXT + LAGS + 3)
    rows, ran, one = [], old[-3 - LAGS : -3], old[-1]
    changes = contexts.sources, contexts.gains, contexts.shifts, _weather(profile)
    for source, gain, shift, weather in zip(*changes, strict=True):
        value, means, squares = np.split(old[source * PER_CONTEXT :][:PER_CONTEXT], [1, 1 + LAGS])
        acting = one if weather else ran
        rows += [gain * value + shift * one, gain * means + shift * acting]
        rows += [gain**2 * squares + 2 * gain * shift * means + shift**2 * acting]
    return np.vstack([*rows, old[-3 - LAGS :]])


def _weather(profile: Profile) -> Bools:
    """A set point may stay as it is through a stop, but only the weather goes on acting."""
    units = (profile.machine.signals[name].unit for name in profile.machine.contexts)
    return np.array([quantity_of(unit) is Quantity.TEMPERATURE for unit in units])


class ContextHistory:
    """It is kept up through stops, which is what makes a cold start predictable."""

    def __init__(self, profile: Profile) -> None:
        machine, layout = profile.machine, profile.layout
        self._layout = layout
        self._series = [layout.series_of(name)[0] for name in machine.contexts]
        self._channels = [layout.channels.index(name) for name in machine.contexts]
        self._weather, count = _weather(profile), len(machine.contexts)
        self._pace = float(machine.lead_sensor.period), float(machine.lead_sensor.stale_after)
        self._row = steady(np.full((1, count), np.nan))[0]
        self._row[-LAGS - 2 : GAP] = 0
        self._gaps, self._time = np.ones(LAGS), np.zeros(1, np.int64)
        # A warm-up cannot show a lag that is nearly as long as itself.
        warmup = machine.warmup_windows * machine.lead_sensor.period
        self._lags = np.minimum(_TIME_CONSTANTS, warmup / 2)
        self._bounds = np.repeat([[-np.inf], [np.inf]], count, axis=1)
        self._list_arrays()

    def _list_arrays(self) -> None:
        self.arrays = listed((self._bounds, self._lags, self._row, self._gaps, self._time))

    def values(self, rows: Rows) -> Floats:
        sizes = self._layout.sizes(rows.features, self._series)
        return np.ascontiguousarray(np.where(rows.trusted[:, self._channels], sizes, np.nan))

    def follow(self, rows: Rows, each: "Each[ContextHistory] | None" = None) -> Floats:
        out = np.empty((len(rows), len(self._row)))
        readings = self.values(rows), np.array(rows.time), rows.activity != Activity.OFF.value
        each = each or alone(self, len(rows))
        _follow_each(each.arrays, each.stack.spans, readings, (self._weather, *self._pace), out)
        return out

    def assume_steady(self) -> None:
        """For a model that was fitted elsewhere: the machine has long run as it first reads.

        It is judged at once. If it is in fact cold, that errs on the harmless side.
        """
        self._row[:] = steady(np.full((1, len(self._series)), np.nan))[0]
        self._gaps[:] = 0

    def limit(self, bounds: Floats) -> None:
        """Keep readings within [lowest, highest], so that an error code is not remembered."""
        self._bounds[:] = bounds
        past = self._row[: -LAGS - 2].reshape(-1, PER_CONTEXT)
        for context in np.flatnonzero(past[:, -1] > (bounds**2).max(axis=0)):
            past[context] = steady(bounds[:, context].mean()[None, None])[0, :PER_CONTEXT]

    def snapshot(self) -> State:
        state = {"row": self._row, "gaps": self._gaps, "time": self._time, "bounds": self._bounds}
        return {"lags": self._lags} | {name: each.copy() for name, each in state.items()}

    def restore(self, state: State) -> None:
        self._lags = state["lags"].copy()
        self._row, self._gaps = state["row"].copy(), state["gaps"].copy()
        self._time, self._bounds = state["time"].copy(), state["bounds"].copy()
        self._list_arrays()


@unallocating
def _advance(row: Floats, gaps: Floats, weather: Bools, pulls: Floats, on: bool, gap: bool) -> None:
    for lag, pull in enumerate(pulls):
        for context in range(len(weather)):
            first = context * PER_CONTEXT
            value = row[first] * (on or weather[context])
            row[first + 1 + lag] += pull * (value - row[first + 1 + lag])
            row[first + 1 + LAGS + lag] += pull * (value**2 - row[first + 1 + LAGS + lag])
        row[len(row) - 2 - LAGS + lag] += pull * (on - row[len(row) - 2 - LAGS + lag])
        gaps[lag] += pull * (gap - gaps[lag])


@compiled
def _follow(
    readings: tuple[Floats, Ints, Bools],
    settings: tuple[Bools, float, float],
    state: tuple[Floats, Floats, Floats, Floats, Ints],
    span: range,
    out: Floats,
) -> None:
    values, times, running = readings
    weather, period, longest_step = settings
    bounds, lags, row, gaps, last_time = state
    pulls, pulled_for = np.empty(LAGS), np.nan
    for index in span:
        step = period if np.isnan(row[0]) else abs(times[index] - last_time[0]) / SECOND
        last_time[0], row[UNREAD] = times[index], 0
        for context, value in enumerate(values[index]):
            first = context * PER_CONTEXT
            if np.isnan(value):
                row[UNREAD] = 1
                continue
            if np.isnan(row[first]):
                acted = 1.0 if weather[context] else row[GAP - 1]
                row[first + 1 : first + 1 + LAGS] = value * acted
                row[first + 1 + LAGS : first + PER_CONTEXT] = value**2 * acted
            row[first] = min(max(value, bounds[0, context]), bounds[1, context])
        # Historians leave stops out, so a gap is taken for one, and marked as doubtful.
        if step > longest_step:
            _advance(row, gaps, weather, -np.expm1((period - step) / lags), False, True)
            step = period
        if step != pulled_for:
            pulls, pulled_for = -np.expm1(-step / lags), step
        _advance(row, gaps, weather, pulls, running[index], row[UNREAD] > 0)
        row[GAP] = 0
        for lag, gap in enumerate(gaps):
            row[GAP] += _HEAT_SHARES[lag] * gap**2
        out[index] = row


@compiled
def _follow_each(
    machines: Listed,
    spans: Ints,
    readings: tuple[Floats, Ints, Bools],
    settings: tuple[Bools, float, float],
    out: Floats,
) -> None:
    for place, start, stop in spans:
        _follow(readings, settings, machines[place], range(start, stop), out)
