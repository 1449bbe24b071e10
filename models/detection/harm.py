"""Whether a change matters, in its size, its direction and how long it has lasted.

A detector says that a machine has left its baseline. A healthy one does so too, as it runs in or
the weather cools. A change is harm if a feature stays beyond its tolerance on the harmful side, or
if it is sudden and large on either side: a level that collapses, or a spectrum that changes shape.
"""

from typing import NamedTuple

import numpy as np

from brinell.core.records import Bools, Floats, Ints, State
from brinell.models.expected.tolerances import DECIBEL, Tolerances, as_read
from brinell.models.numerics.compiled import compiled, unallocating
from brinell.models.numerics.side_by_side import Listed, listed

_DEVIATIONS = 3.0
"""A change within this many deviations is noise, whatever its size."""
_GROSS_DEVIATIONS = 8.0
"""Of a slow value's residuals. Their tails are heavy, and the test for drift takes the rest."""
_RESHAPED = 5 * DECIBEL
"""The RMS of the bands' changes."""
_RELEASE = 0.7
_MOST, _MOST_OF_A_WAVEFORM = 10.0, 2.0
"""In limits. No row counts for more, so a waveform's knocks must fill half of its windows."""
_FEWEST_ROWS, _LONGEST_SECONDS = 2.0, 7200.0
"""Bounds of the time constant with which a feature is smoothed. A large machine heats in hours."""
_STEADY_ROWS = 16.0
"""The least time constant of a waveform's features, and of any that is already harmed."""
_LEAST_ADDED = 0.1
"""A band matters only if its rise adds this share to its channel's energy."""
_JUMP_ROWS = 2
"""Medians in a row that make a jump, which takes three rows."""
_SUDDEN_ROWS = 16
"""The time constant of the recent level, from which a change counts as sudden."""

_EARLIER, _LAST, _SMOOTH, _RECENT = range(4)
_HARMED, _JUMPING = range(2)


class Harms(NamedTuple):
    """For each row, and each series of the group."""

    harmed: Bools
    scores: Floats
    """In limits."""
    features: Ints
    """The one that scores highest."""
    expected: Floats
    """[row, series, 2]: the nearest normal level or RMS, and how far from it is harmful."""

    @classmethod
    def none(cls, rows: int, series: int) -> "Harms":
        shape = rows, series
        numbers = np.zeros(shape), np.zeros(shape, np.int64), np.full((*shape, 2), np.nan)
        return cls(np.zeros(shape, bool), *numbers)


class Limits(NamedTuple):
    """[normal condition, feature]"""

    centres: Floats
    gains: Floats
    """One over the deviation, or 0 for a feature that is not judged."""
    lasting: Floats
    sudden: Floats
    """On either side. For a band, its part in a change of the spectrum's shape."""
    surge: Floats
    """A sudden rise of a waveform's energy, which need be no larger than a lasting one."""


class Plan(NamedTuple):
    """For each feature."""

    sides: Ints
    is_band: Bools
    logarithmic: Bools
    pulls: Floats
    """One over the time constant, in rows."""


class Harm:
    def __init__(self, tolerances: Tolerances, period: float) -> None:
        self._tolerances, self._period = tolerances, period
        self.series, firsts = np.unique(tolerances.series, return_index=True)
        width, waveform = len(tolerances.series), tolerances.logarithmic
        self._bounds = np.append(firsts, width)
        self._fewest = np.where(waveform, _STEADY_ROWS, _FEWEST_ROWS)
        self._plan = Plan(
            tolerances.side,
            tolerances.is_band,
            waveform,
            1 / self._fewest,
        )
        self._tracks = np.zeros((_RECENT + 1, width))
        self._flags = np.zeros((_JUMPING + 1, len(self.series)), np.int64)
        self.limits = Limits(*np.full((len(Limits._fields), 1, width), np.nan))
        self.arrays: Listed = None
        """What `judge` takes, once there are normals."""

    def set_normals(self, centres: Floats, deviations: Floats, residuals: Floats) -> None:
        """`residuals` is each feature's deviation about its expected value, or 0 if it has none."""
        tolerances, judged = self._tolerances, deviations > 0
        waveform, spread = tolerances.logarithmic, np.maximum(deviations, residuals)
        noise = np.maximum(_DEVIATIONS * spread, _GROSS_DEVIATIONS * residuals * ~waveform)
        size = np.maximum(tolerances.around(centres), self._audible(centres))
        large = tolerances.sudden_size + tolerances.sudden_share * np.abs(centres)
        reshaped = np.hypot(_RESHAPED, 2 * spread)
        tables = (
            np.where(judged, centres, np.nan),
            np.divide(1, deviations, out=np.zeros_like(deviations), where=judged),
            # Smoothing leaves a waveform's features about a sixth of their noise.
            np.maximum(size, np.where(waveform, spread, noise)),
            np.where(tolerances.is_band, reshaped, np.maximum(large, 2 * noise)),
            np.where(
                waveform & (tolerances.is_band | tolerances.is_main),
                np.maximum(size, noise),
                np.inf,
            ),
        )
        self.limits = limits = Limits(*map(np.ascontiguousarray, tables))
        main = np.flatnonzero(tolerances.is_main)
        bands = np.full((len(centres), len(self.series), 2), np.nan)
        bands[:, np.searchsorted(self.series, tolerances.series[main])] = as_read(
            limits.centres[:, main], limits.lasting[:, main], waveform[main]
        )
        self.arrays = listed((limits, self._plan, self._bounds, bands, self._tracks, self._flags))

    def _audible(self, centres: Floats) -> Floats:
        """The rise at which each band would add `_LEAST_ADDED` to its channel."""
        bands = self._tolerances.is_band
        energies = np.exp(centres, where=bands & np.isfinite(centres), out=np.zeros_like(centres))
        totals = np.add.reduceat(energies, self._bounds[:-1], axis=1).repeat(
            np.diff(self._bounds), axis=1
        )
        ratios = np.divide(totals, energies, where=energies > 0, out=np.zeros_like(energies))
        return np.asarray(np.log1p(_LEAST_ADDED * ratios))

    def set_durations(self, rows: Floats, run: int, span: int) -> None:
        """Smooth each feature over its own correlation time, so that a sluggish one must last.

        `rows` are a sample of `span` rows, in stretches of `run` consecutive ones.
        """
        offsets = rows[None] - self.limits.centres[:, None]
        nearest = np.nansum((offsets * self.limits.gains[:, None]) ** 2, axis=2).argmin(axis=0)
        offsets = np.nan_to_num(
            offsets[nearest, np.arange(len(rows))] / self.limits.lasting[nearest]
        ).clip(-1, 1)
        steps = np.diff(offsets, axis=0)[np.arange(1, len(rows)) % run > 0]
        times = 2 * (offsets**2).mean(axis=0) / np.maximum((steps**2).mean(axis=0), 1e-9)
        longest = min(_LONGEST_SECONDS / self._period, span / 16)
        self._plan.pulls[:] = 1 / np.maximum(np.minimum(times, longest), self._fewest)

    def stop(self) -> None:
        """A machine that starts cold has not cooled suddenly."""
        jumped = np.repeat(self._flags[_JUMPING] >= _JUMP_ROWS, np.diff(self._bounds))
        self._tracks[_RECENT, self._tolerances.cools & ~jumped] = np.nan

    def calm(self) -> None:
        self._tracks[:], self._flags[:] = 0, 0

    def snapshot(self) -> State:
        return {
            "pulls": self._plan.pulls.copy(),
            "tracks": self._tracks.copy(),
            "flags": self._flags.copy(),
        }

    def restore(self, state: State) -> None:
        self._plan.pulls[:], self._tracks[:] = state["pulls"], state["tracks"]
        self._flags[:] = state["flags"]


@unallocating
def _nearest(row: Floats, limits: Limits) -> int:
    nearest, least = 0, np.inf
    for normal in range(len(limits.centres) if len(limits.centres) > 1 else 0):
        distance = 0.0
        for i in range(len(row)):
            square = ((row[i] - limits.centres[normal, i]) * limits.gains[normal, i]) ** 2
            distance += 0.0 if np.isnan(square) else square
        if distance < least:
            nearest, least = normal, distance
    return nearest


@unallocating
def _hold(row: Floats, centres: Floats, tracks: Floats, held: Floats) -> None:
    """Each feature's offset from normal, as a median of three rows, to ignore a knock."""
    earlier, last, recent = tracks[_EARLIER], tracks[_LAST], tracks[_RECENT]
    for i in range(len(row)):
        offset = held[i] = row[i] - centres[i]
        if not np.isnan(offset):
            if np.isnan(recent[i]):
                earlier[i] = last[i] = recent[i] = offset
            held[i] = max(min(offset, last[i]), min(max(offset, last[i]), earlier[i]))
            earlier[i], last[i] = last[i], offset


@unallocating
def _lasting(
    held: Floats, limits: Floats, plan: Plan, span: range, smooth: Floats, harmed: bool
) -> tuple[float, float, int]:
    """The highest smoothed score, the highest in this row, and the feature that leads.

    Beyond its limit, a waveform's score in this row is a ratio of amplitudes.
    """
    worst, now, leading, beyond = -np.inf, 0.0, span.start, 0.0
    for i in span:
        if np.isnan(held[i]):
            continue
        score = (held[i] * plan.sides[i] if plan.sides[i] else abs(held[i])) / limits[i]
        most = _MOST_OF_A_WAVEFORM if plan.logarithmic[i] else _MOST
        pull = min(plan.pulls[i], 1 / _STEADY_ROWS) if harmed else plan.pulls[i]
        smooth[i] += pull * (min(max(score, -1.0), most) - smooth[i])
        if score > 1 and plan.logarithmic[i]:
            score = np.exp(min((score - 1) * limits[i] / 2, 50.0))
        if smooth[i] > 1 and score > beyond:
            leading, beyond = i, score
        elif smooth[i] > worst and not beyond:
            leading = i
        worst, now = max(worst, smooth[i]), max(now, score)
    return worst, now, leading


@unallocating
def _sudden(
    held: Floats,
    limits: tuple[Floats, Floats],
    plan: Plan,
    span: range,
    recent: Floats,
    pull: float,
) -> tuple[float, int]:
    """The largest jump from the recent level, in limits, and its feature.

    A move back towards the baseline is no jump.
    """
    sudden, surge = limits
    jump, jumping, moved, away, bands = 0.0, span.start, 0.0, 0.0, 0
    for i in span:
        if np.isnan(held[i]):
            continue
        change, own = held[i] - recent[i], 0.0
        recent[i] += pull * change
        if plan.is_band[i]:
            moved, away = moved + (change / sudden[i]) ** 2, away + (held[i] / sudden[i]) ** 2
            bands += 1
        else:
            own = min(abs(change), abs(held[i])) / sudden[i]
        own = max(own, min(change * plan.sides[i], held[i] * plan.sides[i]) / surge[i])
        if own > jump:
            jump, jumping = own, i
    return max(jump, np.sqrt(min(moved, away) / max(bands, 1))), jumping


@compiled
def judge(machines: Listed, spans: Ints, rows: Floats, out: Harms) -> None:
    held = np.empty(rows.shape[1])
    for place, start, stop in spans:
        limits, plan, bounds, bands, tracks, flags = machines[place]
        for index in range(start, stop):
            normal = _nearest(rows[index], limits)
            _hold(rows[index], limits.centres[normal], tracks, held)
            lasting, own = limits.lasting[normal], (limits.sudden[normal], limits.surge[normal])
            for series in range(len(bounds) - 1):
                span, jumps = range(bounds[series], bounds[series + 1]), flags[_JUMPING, series]
                harmed = flags[_HARMED, series] > 0
                worst, now, leading = _lasting(held, lasting, plan, span, tracks[_SMOOTH], harmed)
                # The recent level waits during a jump, so that the jump lasts until it is undone.
                pull = 0.0 if jumps else 1 / _SUDDEN_ROWS
                jump, jumping = _sudden(held, own, plan, span, tracks[_RECENT], pull)
                if worst > -np.inf:
                    harmed = worst > (_RELEASE if harmed else 1)
                    goes_on = jump > (_RELEASE if jumps == _JUMP_ROWS else 1)
                    jumps = min(jumps + 1, _JUMP_ROWS) * goes_on
                    flags[_HARMED, series], flags[_JUMPING, series] = harmed, jumps
                found = out.harmed[index, series] = harmed or jumps == _JUMP_ROWS
                out.scores[index, series] = max(worst, jump, now if found else 0.0)
                out.features[index, series] = leading if harmed or worst > jump else jumping
                for part in range(2):
                    out.expected[index, series, part] = bands[normal, series, part]
