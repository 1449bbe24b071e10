"""Telling apart the ways in which a machine runs, and knowing one again when it returns.

A cloud is a centre and a spread for each feature. Those of the warm-up are fixed. The others
follow their rows, are merged when they meet, and are capped in number. As in the paper, only an
anomaly may start one.
"""

import numpy as np

from brinell.core.records import Arrays, Bools, Floats, Ints
from brinell.models.detectors.aad_adp import shifts
from brinell.models.detectors.aad_adp.shifts import Shifts
from brinell.models.numerics.compiled import compiled

MAX_CLOUDS = 24
"""More than a person would name, and it bounds the state."""
MAX_TAUGHT = 12
"""With the warm-up's eight, that leaves four clouds free."""
_MEMORY = 100
"""Rows that a cloud remembers."""
_BORROWED = 5
"""Rows' worth of spread that a young cloud borrows from the one before it."""
_MISS_SIGMAS = 3.0
"""A row misses its cloud beyond the usual control limit, on the logarithm of its distance."""
_SAME = 0.5
"""A mean squared deviation: centres this close are nearer to each other than to their own rows."""
_AGREEMENT = 2.5
"""How much further misses must lie from their cloud than from each other, to start a new one."""
# A cloud keeps the mean and variance (its scatter) of the logarithm of its own rows' distances.
_YOUNG_USUAL, _YOUNG_SCATTER = np.log(1.5), 0.1
"""A new cloud's centre comes from a few rows, so its next rows lie half as far again from it."""
_ERRATIC = 0.2
"""The scatter of rows with ten independent features. Beyond it, misses in a row come by chance."""
_LARGEST_SURPRISE, _LARGEST_STEP = 1.0, 5.0
"""No row moves a cloud further: in the logarithm of its distance, and in deviations."""
_ESTABLISHED = 10
"""Rows before a cloud can win rows from another, and between checks for a merge."""
_CLEARLY_LIKELIER = 0.5
"""Hysteresis between two clouds, in twice the log-likelihood for each feature."""
_GROSS = 10.0
"""In reaches: a miss that no cloud's own tail explains."""

# Places in `tally`, and in each cloud's row of `facts`.
_CURRENT, _NORMAL, _FOUND, _MISSES, _RIVAL, _RIVAL_ROWS, _SEEN = range(7)
_NUMBER, _ROWS, _USUAL, _SCATTER, _VOLUME, _LAST_SEEN = range(6)

Clouds = tuple[Floats, Floats, Floats, Floats]
"""Centres, variances, a row of facts about each, and the least variance of each feature."""


def start(centres: Floats, variances: Floats, least: Floats, current: int, hold: int) -> Arrays:
    normal, width = centres.shape
    spare = [(0, MAX_CLOUDS - normal), (0, 0)]
    facts = np.zeros((MAX_CLOUDS, _LAST_SEEN + 1))
    facts[:normal, _NUMBER], facts[:normal, _ROWS] = np.arange(normal), _MEMORY
    facts[:normal, _VOLUME] = [_volume(variance) for variance in variances]
    facts[:normal, _SCATTER] = _ERRATIC
    tally = np.zeros(_SEEN + 1, np.int64)
    tally[_CURRENT], tally[_NORMAL], tally[_FOUND] = current, normal, normal
    return {
        "centres": np.pad(centres, spare),
        "variances": np.pad(variances, spare),
        "facts": facts,
        "least": least,
        "tally": tally,
        "recent": np.full((hold, width), np.nan),
        **shifts.start(width),
    }


def current(state: Arrays) -> int:
    return number(state, state["tally"][_CURRENT])


def number(state: Arrays, cloud: int) -> int:
    return int(state["facts"][cloud, _NUMBER])


def normals(state: Arrays) -> tuple[Floats, Floats]:
    """The centres and variances of the fixed clouds."""
    count = state["tally"][_NORMAL]
    return state["centres"][:count], state["variances"][:count]


def adopt(state: Arrays, own: int, numbers: list[int], centres: Floats, variances: Floats) -> bool:
    """Fix these clouds after the first `own`, and free those fixed there before.

    Returns whether the machine is now in one of them.
    """
    facts, tally, now = state["facts"], state["tally"], current(state)
    fixed = start(centres, variances, state["least"], 0, 1)
    fixed["facts"][: len(numbers), _NUMBER] = numbers
    free = [
        cloud
        for cloud in range(own, MAX_CLOUDS)
        if facts[cloud, _ROWS]
        and facts[cloud, _NUMBER] >= own
        and number(state, cloud) not in numbers
    ]
    free.sort(key=lambda cloud: (number(state, cloud) != now, -facts[cloud, _ROWS]))
    for name in ("centres", "variances", "facts"):
        parts = state[name][:own], fixed[name][: len(numbers)], state[name][free]
        state[name] = np.concatenate([*parts, np.zeros_like(state[name])])[:MAX_CLOUDS].copy()
    tally[_NORMAL] = own + len(numbers)
    tally[_CURRENT] = np.argmax(state["facts"][:, _NUMBER] == now)
    tally[_MISSES] = tally[_RIVAL_ROWS] = 0
    return now in numbers


def arrays(state: Arrays, gain: Floats, reducer: Floats) -> tuple[Clouds, Ints, Floats, Shifts]:
    """What `assign` takes. Shifts are measured with `gain` and `reducer`."""
    clouds = state["centres"], state["variances"], state["facts"], state["least"]
    return clouds, state["tally"], state["recent"], shifts.of(state, gain, reducer)


@compiled
def _distance(row: Floats, centre: Floats, variance: Floats) -> float:
    """The mean squared deviation: about 1 for a cloud's own rows."""
    total = count = 0.0
    for i in range(len(row)):
        square = (row[i] - centre[i]) ** 2 / variance[i]
        usable = square < np.inf
        total += square if usable else 0.0
        count += usable
    return total / max(count, 1.0)


@compiled
def _volume(variance: Floats) -> float:
    total = count = 0.0
    for value in variance:
        if value > 0:
            total += np.log(value)
            count += 1
    return total / max(count, 1.0)


@compiled
def _reach(facts: Floats, width: int) -> float:
    """The distance beyond which a row misses a cloud: from its own rows' distances, in logs."""
    scatter = max(facts[_SCATTER], min(2 / width, 0.5))
    return float(np.exp(max(facts[_USUAL], 0.0) + _MISS_SIGMAS * np.sqrt(scatter)))


@compiled
def _absorb(row: Floats, cloud: int, clouds: Clouds) -> None:
    centre, variance, facts, least = clouds[0][cloud], clouds[1][cloud], clouds[2][cloud], clouds[3]
    distance = _distance(row, centre, variance)
    facts[_ROWS] += 1
    pull = 1 / min(facts[_ROWS], _MEMORY)
    widen = 1 / min(facts[_ROWS] + _BORROWED, _MEMORY)
    for i in range(len(row)):
        step = row[i] - centre[i]
        if np.isfinite(step) and variance[i] > 0:
            reach = _LARGEST_STEP * np.sqrt(variance[i])
            step = min(max(step, -reach), reach)
            centre[i] += pull * step
            variance[i] = max(variance[i] + widen * (step * step - variance[i]), least[i])
    surprise = min(np.log(max(distance, 0.5)) - facts[_USUAL], _LARGEST_SURPRISE)
    facts[_USUAL] += widen * surprise
    facts[_SCATTER] += widen * (surprise**2 - facts[_SCATTER])


@compiled
def _middle(recent: Floats) -> Floats:
    """By a Shell sort with NaN last, since NumPy's sort takes over a second to compile."""
    middle, values = np.empty(recent.shape[1]), np.empty(len(recent))
    for i in range(len(middle)):
        for row in range(len(values)):
            values[row] = np.inf if np.isnan(recent[row, i]) else recent[row, i]
        gap = len(values)
        while gap > 1:
            gap = gap // 3 + 1
            for row in range(gap, len(values)):
                while row >= gap and values[row - gap] > values[row]:
                    values[row - gap], values[row] = values[row], values[row - gap]
                    row -= gap
        middle[i] = values[len(values) // 2] if values[len(values) // 2] < np.inf else np.nan
    return middle


@compiled
def _settle(recent: Floats, clouds: Clouds, tally: Ints) -> None:
    """After misses in a row: move to the cloud that holds them, or start one, or stay."""
    centres, variances, facts, _ = clouds
    here, middle = tally[_CURRENT], _middle(recent)
    best, closest = -1, 1.0
    for cloud in range(MAX_CLOUDS):
        if facts[cloud, _ROWS] and cloud >= tally[_NORMAL]:
            away = _distance(middle, centres[cloud], variances[cloud])
            if away / _reach(facts[cloud], len(middle)) < closest:
                best, closest = cloud, away / _reach(facts[cloud], len(middle))
    if best < 0:
        # Rows that disagree among themselves are a disturbance and not a way of running.
        scatter = 0.0
        for row in recent:
            scatter += _distance(row, middle, variances[here]) / len(recent)
        if _distance(middle, centres[here], variances[here]) < _AGREEMENT * scatter:
            return
        best = _new_cloud(recent, middle, clouds, tally)
    tally[_CURRENT], tally[_MISSES] = best, 0


@compiled
def _follow_shift(shift: Shifts, length: int, clouds: Clouds, tally: Ints) -> None:
    """Move to the cloud that the last rows have shifted to, or start one."""
    centres, _, facts, _ = clouds
    (recent, middle), best = shifts.last_rows(shift, length), -1
    closest = shifts.limit(shift, length) / 2
    for cloud in range(tally[_NORMAL], MAX_CLOUDS):
        away = (
            shifts.apart(shift, length, middle, centres[cloud]) if facts[cloud, _ROWS] else np.inf
        )
        if away < closest:
            best, closest = cloud, away
    tally[_CURRENT] = best if best >= 0 else _new_cloud(recent, middle, clouds, tally)


@compiled
def _new_cloud(recent: Floats, middle: Floats, clouds: Clouds, tally: Ints) -> int:
    (centres, variances, facts, least), here = clouds, tally[_CURRENT]
    best = tally[_NORMAL] + _least_wanted(facts[tally[_NORMAL] :], here - tally[_NORMAL])
    for i in range(len(middle)):
        centres[best, i] = centres[here, i] if np.isnan(middle[i]) else middle[i]
        own = 0.0
        for row in range(len(recent)):
            square = (recent[row, i] - middle[i]) ** 2
            own += 0.0 if np.isnan(square) else square
        variances[best, i] = max(
            (own + _BORROWED * variances[here, i]) / (len(recent) - 1 + _BORROWED), least[i]
        ) * (variances[here, i] > 0)
    facts[best, _NUMBER], facts[best, _ROWS] = tally[_FOUND], len(recent)
    facts[best, _USUAL] = _YOUNG_USUAL
    facts[best, _SCATTER] = _YOUNG_SCATTER
    facts[best, _VOLUME] = _volume(variances[best])
    tally[_FOUND] += 1
    return int(best)


@compiled
def _least_wanted(facts: Floats, here: int) -> int:
    """A free place, or else the cloud with the fewest rows, and of those the longest unseen."""
    chosen, lowest = 0, (np.inf, np.inf)
    for cloud in range(len(facts)):
        worth = min(facts[cloud, _ROWS], float(_MEMORY)), facts[cloud, _LAST_SEEN]
        if cloud != here and worth < lowest:
            chosen, lowest = cloud, worth
    return chosen


@compiled
def _merge(clouds: Clouds, tally: Ints, shift: Shifts) -> None:
    """Join the current cloud with one whose centre it has come to share. The older one is kept."""
    centres, variances, facts, _ = clouds
    here = tally[_CURRENT]
    for other in range(tally[_NORMAL], MAX_CLOUDS):
        if other == here or not facts[other, _ROWS]:
            continue
        one_way = _distance(centres[here], centres[other], variances[other])
        near = max(one_way, _distance(centres[other], centres[here], variances[here])) < _SAME
        if near and shifts.apart(shift, shifts.SHORT, centres[here], centres[other]) < 0:
            elder = facts[other, _NUMBER] < facts[here, _NUMBER]
            kept, gone = (other, here) if elder else (here, other)
            share = facts[gone, _ROWS] / (facts[gone, _ROWS] + facts[kept, _ROWS])
            for i in range(centres.shape[1]):
                centres[kept, i] += share * (centres[gone, i] - centres[kept, i])
                variances[kept, i] += share * (variances[gone, i] - variances[kept, i])
            facts[kept, _ROWS] += facts[gone, _ROWS]
            facts[gone, _ROWS], tally[_CURRENT] = 0, kept
            return


@compiled
def _likeliest(row: Floats, distance: float, normal: int, clouds: Clouds, tally: Ints) -> int:
    """The cloud that explains a row clearly better than the current one does, or -1.

    Of the normal ones it can only be `normal`, the one that the baseline has it within.
    """
    centres, variances, facts, _ = clouds
    here, best = tally[_CURRENT], -1
    lowest = distance + facts[here, _VOLUME] - _CLEARLY_LIKELIER
    for cloud in range(MAX_CLOUDS):
        if cloud == normal or (
            cloud != here and facts[cloud, _ROWS] >= _ESTABLISHED and cloud >= tally[_NORMAL]
        ):
            away = _distance(row, centres[cloud], variances[cloud])
            if away + facts[cloud, _VOLUME] < lowest and away < _reach(facts[cloud], len(row)):
                best, lowest = cloud, away + facts[cloud, _VOLUME]
    return best


@compiled
def _patience(row: Floats, hold: int, clouds: Clouds, tally: Ints) -> int:
    """A cloud that is young or erratic is given twice the misses, unless they are gross."""
    centres, variances, facts, _ = clouds
    here = tally[_CURRENT]
    settled = facts[here, _SCATTER] < _ERRATIC and facts[here, _ROWS] > 4 * hold
    gross = _distance(row, centres[here], variances[here]) > _GROSS * _reach(facts[here], len(row))
    return hold if here < tally[_NORMAL] or settled or gross else 2 * hold


@compiled
def assign(
    rows: Floats,
    judged: tuple[Ints, Bools, Bools],
    state: tuple[Clouds, Ints, Floats, Shifts],
    out: Ints,
) -> None:
    """`judged` is the nearest normal condition, outside and alarm for each row."""
    clouds, tally, recent, shift = state
    centres, variances, facts, _ = clouds
    hold = len(recent)
    for index in range(len(rows)):
        row, here = rows[index], tally[_CURRENT]
        nearest, outside, alarm = judged[0][index], judged[1][index], judged[2][index]
        tally[_SEEN] += 1
        recent[tally[_SEEN] % hold] = row
        if alarm and not outside:  # An erratic baseline has wide limits, but a usual shape.
            away = _distance(row, centres[nearest], variances[nearest])
            outside = away > _reach(facts[nearest], len(row))
        rival, missed, shifted = -1 if outside else nearest, outside, -1
        if here >= tally[_NORMAL]:
            distance = _distance(row, centres[here], variances[here])
            missed = distance > _reach(facts[here], len(row))
            if not missed and alarm:
                rival = _likeliest(row, distance, rival, clouds, tally)
            if not missed:
                # The misses before this row were the cloud's own tail after all.
                for back in range(min(tally[_MISSES], hold - 1), -1, -1):
                    _absorb(recent[(tally[_SEEN] - back) % hold], here, clouds)
            if not missed and alarm:
                shifted = shifts.find(shift, row, facts[here, _NUMBER], centres[here])
            facts[here, _LAST_SEEN] = tally[_SEEN]
            if facts[here, _ROWS] % _ESTABLISHED == 0:
                facts[here, _VOLUME] = _volume(variances[here])
                _merge(clouds, tally, shift)

        tally[_MISSES] = tally[_MISSES] + 1 if missed else 0
        tally[_RIVAL_ROWS] = tally[_RIVAL_ROWS] + 1 if rival == tally[_RIVAL] else 1
        tally[_RIVAL] = rival
        if rival >= 0 and facts[rival, _ROWS] and tally[_RIVAL_ROWS] >= hold:
            tally[_CURRENT], tally[_MISSES] = rival, 0
        elif alarm and outside and tally[_MISSES] >= _patience(row, hold, clouds, tally):
            _settle(recent, clouds, tally)
        elif shifted >= 0 and rival < 0:
            _follow_shift(shift, shifted, clouds, tally)
        out[index] = facts[tally[_CURRENT], _NUMBER]
