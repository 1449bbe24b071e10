"""Whether a machine is outside its baseline. Four tests, each against the nearest normal condition:

- sudden: several rows in a row lie beyond the limit for single rows;
- lasting: the rows' running mean has shifted, though each may look harmless;
- restless: rows scatter about that mean far more than they did;
- leap: a feature that wanders, and so has a wide band, moves quickly from its own recent level.

Nothing adapts but that recent level, so slow wear is never learned away.
"""

import numpy as np

from brinell.core.records import Bools, Floats, Ints
from brinell.models.baseline import chance_per_row
from brinell.models.compiled import compiled
from brinell.models.detector import Arrays, Task
from brinell.models.limits import LASTING, RESTLESS, SMOOTHING, SUDDEN, TAME, USUAL

_RELEASE_ROWS = 5
"""Rows in a row inside the limit, for an alarm to end."""
_SETTLING = 200
"""Rows over which a machine settles after trouble. Until then, a lesser shift is no new alarm."""

_CHATTER = 1000
"""An alarm that fades and is back within this many rows is held on through such lulls."""

_ALARM, _OUTSIDE, _ASTRAY, _INSIDE, _RECOVERY, _UNSETTLED, _NEAREST, _SINCE_CHANGE = range(8)
_LULL, _LINGER, _PROOF, _FOLLOWING = range(8, 12)


def start(baseline: Arrays, task: Task, span: int) -> Arrays:
    tracks = np.zeros(_FOLLOWING + 1)
    tracks[_PROOF], tracks[_FOLLOWING] = -np.log(chance_per_row(task)), min(SMOOTHING, 8 / span)
    shift, scatter = np.empty_like(baseline["centre"]), np.empty(len(baseline["centre"]))
    state = {"shift": shift, "scatter": scatter, "tracks": tracks}
    calm(baseline | state)
    return state


def calm(state: Arrays) -> None:
    state["shift"][:], state["scatter"][:] = 0, state["limits"][:, USUAL]
    state["tracks"][:_PROOF], state["tracks"][_LULL] = 0, np.inf


def in_alarm(state: Arrays) -> bool:
    tracks = state["tracks"]
    return bool(tracks[_ALARM] or tracks[_LULL] < tracks[_LINGER])


@compiled
def _distance(standard: Floats, reducer: Floats) -> float:
    total = 0.0
    for i in range(len(standard)):
        total += standard[i] ** 2
    for factor in range(len(reducer)):
        along = 0.0
        for i in range(len(standard)):
            along += reducer[factor, i] * standard[i]
        total -= along**2
    return max(total, 0.0)


@compiled
def _leap(
    row: Floats, known: Bools, centre: Floats, level: Floats, leaps: Floats, following: float
) -> float:
    """The largest leap, squared, as a share of its limit. Levels follow all but the leaps.

    A move back towards the baseline is none.
    """
    farthest = 0.0
    for i in range(len(row)):
        if known[i]:
            share = (min(abs(row[i] - level[i]), abs(row[i] - centre[i])) / leaps[i]) ** 2
            farthest = max(farthest, share)
            if share < 1:
                level[i] += following * (row[i] - level[i])
    return farthest


@compiled
def _within(row: Floats, known: Bools, envelope: Floats) -> bool:
    for i in range(len(row)):
        if known[i] and not envelope[0, i] <= row[i] <= envelope[1, i]:
            return False
    return True


@compiled
def _is_over(
    tracks: Floats, evidence: float, shifted: float, scatter: float, limits: Floats
) -> bool:
    """Whether an alarm has ended: by clear evidence of a return, or by fading to half its peak.

    `evidence` is this row's log-likelihood ratio of "back to normal" to "still shifted".
    """
    evidence = min(evidence, tracks[_PROOF] / (_RELEASE_ROWS - 0.5))
    tracks[_RECOVERY] = max(0.0, tracks[_RECOVERY] + evidence) if tracks[_INSIDE] else 0.0
    tracks[_UNSETTLED] = max(tracks[_UNSETTLED], shifted)
    return bool(
        tracks[_RECOVERY] > tracks[_PROOF]
        or (
            tracks[_INSIDE] >= _RELEASE_ROWS
            and shifted < max(limits[LASTING], tracks[_UNSETTLED]) / 2
            and scatter < (limits[USUAL] + limits[RESTLESS]) / 2
        )
    )


@compiled
def judge(
    rows: Floats,
    known: Bools,
    holds: tuple[int, int],
    baseline: tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats],
    state: tuple[Floats, Floats, Floats, Floats],
    out: tuple[Ints, Bools, Bools, Floats],
) -> None:
    """For rows that share their known features: the nearest condition, outside, alarm, score."""
    hold, changeover = holds
    centres, gains, weights, reducers, bounds, leaps, envelope = baseline
    shifts, scatters, levels, tracks = state
    standards, work = np.zeros(centres.shape), np.zeros(centres.shape[1])
    for index, row in enumerate(rows):
        near, distance = 0, np.inf
        for each in range(len(centres)):
            for i in range(len(row)):
                value = (row[i] - centres[each, i]) * gains[each, i] if known[i] else 0.0
                standards[each, i] = min(max(value, -1e9), 1e9)
            away = _distance(standards[each], reducers[each])
            if away / bounds[each, SUDDEN] < distance / bounds[near, SUDDEN]:
                near, distance = each, away
        standard, shift, limits, reducer = (
            standards[near],
            shifts[near],
            bounds[near],
            reducers[near],
        )
        leap = _leap(row, known, centres[near], levels[near], leaps[near], tracks[_FOLLOWING])
        sudden = max((distance - limits[USUAL]) / (limits[SUDDEN] - limits[USUAL]), leap)
        outside, alarm = sudden > 1, tracks[_ALARM] > 0
        tracks[_SINCE_CHANGE] = tracks[_SINCE_CHANGE] + 1 if near == tracks[_NEAREST] else 0
        tracks[_NEAREST] = near
        between = changeover > 0 and (outside or tracks[_SINCE_CHANGE] < changeover)
        between = between and _within(row, known, envelope)
        tracks[_OUTSIDE] = tracks[_OUTSIDE] + 1 if outside else 0
        tracks[_ASTRAY] = tracks[_ASTRAY] + 1 if outside and not between else 0
        tracks[_INSIDE] = 0 if outside else tracks[_INSIDE] + 1

        # A row counts for only so much, so that spikes cannot make a lasting shift.
        weight = 0.0 if between and not alarm else SMOOTHING
        tamed = min(1.0, np.sqrt(limits[TAME] / distance))
        for i in range(len(row)):
            work[i] = standard[i] - shift[i] if known[i] else 0.0
            shift[i] += weight * (tamed * standard[i] - shift[i]) if known[i] else 0.0
        from_shift = _distance(work, reducer)
        scatters[near] += weight * (min(from_shift, limits[TAME]) - scatters[near])
        shifted = 0.0
        for i in range(len(row)):
            shifted += weights[near, i] * shift[i] ** 2 if known[i] else 0.0

        if alarm and _is_over(tracks, (from_shift - distance) / 2, shifted, scatters[near], limits):
            tracks[_LULL] = np.inf if tracks[_RECOVERY] > tracks[_PROOF] else 0
            alarm, shifted, tracks[_RECOVERY] = False, 0.0, 0.0
            shifts[:] = 0
            for each in range(len(centres)):
                scatters[each] = bounds[each, USUAL]
        allowance = 0.0 if alarm else tracks[_UNSETTLED]
        lasting = shifted / max(limits[LASTING], allowance)
        restless = (scatters[near] - limits[USUAL]) / max(
            limits[RESTLESS] - limits[USUAL], allowance
        )
        persists = tracks[_ASTRAY] >= hold or tracks[_OUTSIDE] >= hold + changeover
        if not alarm and (persists or max(lasting, restless) > 1):
            chatters = tracks[_LULL] < _CHATTER
            alarm, tracks[_LINGER] = (
                True,
                max(tracks[_LINGER], 2 * tracks[_LULL]) if chatters else 0,
            )
        tracks[_ALARM], tracks[_LULL] = alarm, tracks[_LULL] + 1
        tracks[_UNSETTLED] *= 1 - 1 / _SETTLING
        out[0][index], out[1][index], out[2][index] = (
            near,
            outside,
            alarm or tracks[_LULL] < tracks[_LINGER],
        )
        out[3][index] = np.sqrt(max(sudden, lasting, restless))
