"""The stage of wear, from a machine's own history and no trained model.

Windows are averaged into steps, and each channel's level is compared with the lowest at which it
has settled, so run-in only lowers the reference. A level counts once it has lasted, so knocks do
not. The stages follow the way in which a bearing fails:

- Small flaws ring the housing's resonances. The machine is degraded once the overall level has
  crept above all normal running, or has jumped there and changed in kind. One band that rises
  while the whole does not is run-in, and a plain jump is a change of load.
- Such ringing may grow several times and then heal, as the flaws' edges are rolled smooth. What
  does not heal is a track that has broken up, which raises the spectrum from end to end. The
  machine is critical when that happens sharply, or when its level is extreme for any reason.

It cannot see wear that was there from the start.
"""

from enum import IntEnum

import numpy as np

from brinell.core.records import Arrays, Bools, Floats, Ints
from brinell.models.numerics.column_map import ColumnMap
from brinell.models.numerics.compiled import compiled, unallocating


class Stage(IntEnum):
    REGULAR = 0
    DEGRADED = 1
    CRITICAL = 2


PARTS = 4
_SETTLED = 15
"""Steps whose lower quartile is a settled level."""
_CONFIRMED = 3
"""Steps that a sharp rise must last."""
_RECENT = 50
"""Steps over which a rise counts as sharp, and that a critical machine must be quiet for."""
_MENDED = 200
_JUMP = np.log(1.12)
_CREPT, _BEYOND_NORMAL, _IMPULSIVE = np.log(1.3), np.log(1.15), np.log(1.5)
_HIGH, _SHARP, _FAR_BEYOND_NORMAL = np.log(2.0), np.log(1.5), np.log(1.6)
_EXTREME, _EXTREME_IN_ONE_BAND = np.log(6.0), np.log(10.0)
_RESHAPED, _LONE_KNOCK = np.log(1.15), np.log(20.0)
_LASTING = 5
"""Steps that a settled level must stay up."""

# A channel's indicators: its level, its kurtosis, and the level of each part of its spectrum.
_LEVEL, _KURTOSIS, _BANDS = range(3)
_SUM, _SLOW, _LOW, _LOUDEST, _JUMPS, _LANDING, _NOISE, _LAGGED = range(8)
_WINDOWS, _ALARMS, _STAGE, _QUIET, _HEALTH, _CREEPING = range(6)
STAGE, HEALTH, CHANNEL, LEVEL, KURTOSIS, PART, PART_LEVEL = range(7)
"""The columns that `follow` fills. Those from `CHANNEL` on say what has grown, by what ratio, and
are filled only where the stage changes."""


def start(channels: int, bands: int) -> Arrays:
    tracks = np.full((_LAGGED + 1, channels, _BANDS + bands), np.nan)
    tracks[[_SUM, _JUMPS, _LANDING]] = 0
    return {
        "tracks": tracks,
        "recent": np.full((channels, _BANDS + bands, 2 * _SETTLED), np.nan),
        "counts": np.zeros(channels),
        "tally": np.zeros(_CREEPING + 1),
    }


def remap(history: Arrays, series: ColumnMap) -> Arrays:
    """After an edit of the plant file. Levels are logarithms, so a gain only shifts them."""
    blank = start(len(series.sources), history["tracks"].shape[2] - _BANDS)
    tracks = series.move(history["tracks"], np.moveaxis(blank["tracks"], 1, -1), axis=1)
    recent, counts = series.move(history["recent"], axis=0), series.move(history["counts"], 0)
    shifts = np.outer(np.log(series.gains), np.arange(tracks.shape[2]) != _KURTOSIS)
    tracks[[_SLOW, _LOW, _LOUDEST, _LAGGED]] += shifts
    tracks[_SUM] += shifts * counts[:, None]
    return history | {"tracks": tracks, "recent": recent + shifts[:, :, None], "counts": counts}


@unallocating
def _total(values: Floats) -> float:
    """NumPy's sum and minimum are many times slower to compile."""
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@unallocating
def _least(values: Floats) -> float:
    """NaN if any is."""
    least = np.inf
    for at in range(len(values)):
        least = values[at] if values[at] < least or np.isnan(values[at]) else least
    return least


@unallocating
def _two_worst(values: Floats) -> float:
    """A failing bearing shakes more than one axis, and a loose sensor only its own."""
    first = second = -np.inf
    for value in values:
        if value > first:
            first, second = value, first
        elif value > second:
            second = value
    return first if second == -np.inf else (first + second) / 2


@unallocating
def _lower_quartile(values: Floats) -> float:
    """The fourth lowest of `_SETTLED`."""
    first = second = third = fourth = np.inf
    for value in values:
        fourth, third = min(fourth, max(third, value)), min(third, max(second, value))
        second, first = min(second, max(first, value)), min(first, value)
    return fourth


@unallocating
def _settle(tracks: Floats, recent: Floats, normal: bool) -> None:
    """For one channel."""
    jumped = False
    for at in range(len(recent)):
        older, newer, track = recent[at, :_SETTLED], recent[at, _SETTLED:], tracks[:, at]
        slow = _lower_quartile(newer)
        if np.isnan(track[_SLOW]):
            track[_SLOW:] = slow
            track[_JUMPS] = track[_LANDING] = track[_NOISE] = 0
        # The running median of the change from one step to the next.
        track[_NOISE] += 0.005 * np.sign(abs(newer[-1] - newer[-2]) - track[_NOISE])
        # A band is noisier than the level, and jumps whenever that does.
        leaps = abs(slow - track[_SLOW]) > _JUMP + track[_NOISE]
        jumped |= leaps and at == _LEVEL
        # A quartile drifts for some steps before and after it jumps, and that is the jump too.
        if track[_LANDING]:
            track[_JUMPS] += slow - track[_SLOW]
            track[_LANDING] -= 1
        elif (leaps or jumped) and not np.isnan(older[0]):
            track[_JUMPS] += slow - _lower_quartile(older)
            track[_LANDING] = _SETTLED // 3
        track[_SLOW], track[_LOW] = slow, min(track[_LOW], slow)
        track[_JUMPS] = min(max(track[_JUMPS], 0.0), slow - track[_LOW])
        track[_LAGGED] += (slow - track[_LAGGED]) / _RECENT
        if normal:
            track[_LOUDEST] = max(track[_LOUDEST], slow)


@unallocating
def _is_worn(tracks: Floats, alarm: bool) -> bool:
    """For one channel. The detector's alarm and a change in kind each vouch for a rise."""
    slow, low, loudest, noise = tracks[_SLOW], tracks[_LOW], tracks[_LOUDEST], tracks[_NOISE]
    if not slow[_LEVEL] - loudest[_LEVEL] > _BEYOND_NORMAL:
        return False
    rise, ringing = slow[_LEVEL] - low[_LEVEL], False
    for at in range(_BANDS, len(slow)):
        ringing |= slow[at] - low[at] > rise + _CREPT + 2 * noise[at]
    impulsive = slow[_KURTOSIS] - loudest[_KURTOSIS] > _IMPULSIVE
    if not (impulsive or (ringing and alarm)):
        rise -= tracks[_JUMPS, _LEVEL]
    return bool((alarm or ringing or impulsive) and rise > _CREPT + 2 * noise[_LEVEL])


@unallocating
def _breadth(tracks: Floats, recent: Floats) -> float:
    """For one channel: the rise that all parts of its spectrum but one have held."""
    least = next_least = np.inf
    for at in range(_BANDS, len(recent)):
        rise = _least(recent[at, -_CONFIRMED:]) - tracks[_LOW, at]
        least, next_least = min(least, rise), min(next_least, max(least, rise))
    return next_least if len(recent) > _BANDS + 1 else least


@unallocating
def _is_reshaped(tracks: Floats, recent: Floats) -> bool:
    """Whether the signal has changed in kind, and not only in size."""
    reshaped = False
    for channel in range(recent.shape[0]):
        before = tracks[_LAGGED, channel]
        level = _total(recent[channel, _LEVEL, -_CONFIRMED:]) / _CONFIRMED
        for at in range(_KURTOSIS, len(before)):
            now = _total(recent[channel, at, -_CONFIRMED:]) / _CONFIRMED
            gain = 0.0 if at == _KURTOSIS else level - before[_LEVEL]
            limit = _RESHAPED + 2 * tracks[_NOISE, channel, at]
            reshaped |= abs(now - before[at] - gain) > limit
    return reshaped


@unallocating
def _judge_step(tracks: Floats, recent: Floats, tally: Floats, alarm: bool, work: Floats) -> None:
    risen, sharp, beyond, broad, worn = work[0], work[1], work[2], work[3], False
    for channel in range(recent.shape[0]):
        # Stray knocks may fall in several steps running, and are told by their kurtosis.
        knocked = _least(recent[channel, _KURTOSIS, -_CONFIRMED:]) > _LONE_KNOCK
        held = _least(recent[channel, _LEVEL, -_CONFIRMED * (1 + knocked) :])
        track = tracks[:, channel, _LEVEL]
        risen[channel], sharp[channel] = held - track[_LOW], held - track[_LAGGED]
        beyond[channel] = held - track[_LOUDEST]
        broad[channel] = min(risen[channel], _breadth(tracks[:, channel], recent[channel]))
        worn |= _is_worn(tracks[:, channel], alarm)
    health, stage = _two_worst(risen), tally[_STAGE]
    tally[_CREEPING] = tally[_CREEPING] + 1 if worn else 0
    failing = _two_worst(broad) > _HIGH and (_two_worst(sharp) > _SHARP or health > _EXTREME)
    failing = failing or health > _EXTREME_IN_ONE_BAND
    failing = failing and _two_worst(beyond) > _FAR_BEYOND_NORMAL
    if failing and (stage > 0 or worn or _is_reshaped(tracks, recent)):
        stage = Stage.CRITICAL.value
    elif tally[_CREEPING] >= _LASTING:
        stage = max(stage, Stage.DEGRADED.value)
    lasts = failing or (_two_worst(broad) > _CREPT if stage == Stage.CRITICAL.value else worn)
    tally[_QUIET] = 0 if lasts else tally[_QUIET] + 1
    if tally[_QUIET] >= (_RECENT if stage == Stage.CRITICAL.value else _MENDED):
        stage, tally[_QUIET] = max(stage - 1, 0), 0
    tally[_STAGE], tally[_HEALTH] = stage, max(health, 0.0)


@unallocating
def _what_grew(tracks: Floats, recent: Floats, out: Floats, ratios: Floats) -> None:
    """`ratios` is room to work in."""
    out[CHANNEL:] = np.nan
    for channel in range(recent.shape[0]):
        for at in range(len(ratios)):
            ratios[at] = np.exp(
                _least(recent[channel, at, -_CONFIRMED:]) - tracks[_LOW, channel, at]
            )
        if ratios[_LEVEL] > 0 and not ratios[_LEVEL] <= out[LEVEL]:
            out[CHANNEL], out[LEVEL], out[KURTOSIS] = channel, ratios[_LEVEL], ratios[_KURTOSIS]
            for part in range(len(ratios) - _BANDS):
                if not part or ratios[_BANDS + part] > out[PART_LEVEL]:
                    out[PART], out[PART_LEVEL] = part, ratios[_BANDS + part]


@compiled
def follow(
    features: Floats,
    flags: tuple[Bools, Bools, Floats, Bools],
    columns: Ints,
    step: int,
    state: tuple[Floats, Floats, Floats, Floats],
    out: Floats,
) -> None:
    """`columns` is [channel, ...]: its place among the channels, its variance, its kurtosis, and
    where each part of its spectrum begins and the last ends.

    `flags` ends with the share of the warm-up that is done, and whether an engineer has named the
    window's condition as normal.
    """
    trusted, alarms, warmup, approved = flags
    tracks, recent, counts, tally = state
    for index, row in enumerate(features):
        for channel, where in enumerate(columns):
            variance, sums = row[where[1]], tracks[_SUM, channel]
            if trusted[index, where[0]] and 0 < variance < np.inf:
                counts[channel] += 1
                sums[_LEVEL] += np.log(variance) / 2
                sums[_KURTOSIS] += np.log(row[where[2]])
                for part in range(len(where) - 4):
                    energy = _total(row[where[3 + part] : where[4 + part]])
                    sums[_BANDS + part] += np.log(energy + 1e-6 * variance) / 2
        tally[_WINDOWS] += 1
        tally[_ALARMS] += alarms[index]
        if tally[_WINDOWS] >= step:
            for channel in range(len(columns)):
                for at in range(recent.shape[1] if counts[channel] else 0):
                    history = recent[channel, at]
                    for i in range(len(history) - 1):
                        history[i] = history[i + 1]
                    history[-1] = tracks[_SUM, channel, at] / counts[channel]
            alarm = 2 * tally[_ALARMS] > tally[_WINDOWS]
            normal = warmup[index] < 1 or approved[index]
            tracks[_SUM], counts[:], tally[_WINDOWS], tally[_ALARMS] = 0, 0, 0, 0
            for channel in range(len(columns)):
                if not np.isnan(recent[channel, _LEVEL, _SETTLED]):
                    _settle(tracks[:, channel], recent[channel], normal)
            if warmup[index] < 0.5:  # Run-in is loud, and is no measure of normal running.
                for channel in range(len(columns)):
                    for at in range(tracks.shape[2]):
                        tracks[_LOUDEST, channel, at] = tracks[_SLOW, channel, at]
            before = tally[_STAGE]
            _judge_step(tracks, recent, tally, alarm, np.empty((4, len(columns))))
            if approved[index]:
                tally[_STAGE] = min(tally[_STAGE], before)
            if tally[_STAGE] != before:
                _what_grew(tracks, recent, out[index], np.empty(recent.shape[1]))
        out[index, STAGE], out[index, HEALTH] = tally[_STAGE], np.exp(tally[_HEALTH])
