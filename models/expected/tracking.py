"""One row after another: predict, test for drift, and learn where the model knows little.

What it knows well stays frozen, so that slow wear is not learned away. It learns nothing while a
channel is far from what is expected.
"""

from typing import NamedTuple

import numpy as np

from brinell.core.records import Bools, Floats, Ints
from brinell.models.expected import neighbours, regression
from brinell.models.expected.history import GAP, UNREAD
from brinell.models.expected.neighbours import Neighbours
from brinell.models.expected.regression import Regression
from brinell.models.expected.terms import Terms, expand, room_for
from brinell.models.numerics.compiled import compiled, unallocating
from brinell.models.numerics.side_by_side import Listed

DRIFT_DEVIATIONS = 3.0
"""The usual control limit. A channel's tolerance is its least limit."""
OBSERVATIONS_A_DAY = 4
"""What no context explains, such as the state of the oil, changes over about six hours."""
GAP_LEVERAGE = 100.0
"""After a long gap in the data, a part may be as cold as the air or some 40 K warmer."""
_WIDENING = 2.0
"""Leverage counts this many times over, since the terms are never quite the right ones."""
_KNOWN = 0.1
"""The leverage under which nothing more is learned: ten observations."""
_FIRST_LOOK, _MOST_FOR_A_ROW = 24.0, 0.1
"""Somewhere wholly new, a quarter of an hour counts as one observation, if it has ten rows."""
_LEAST_GAIN = 0.02
"""An update waits until it would move the prediction by this share of the error."""
_MATURE = 120.0
"""Observations, a month of running, after which the deviations are frozen too."""
_MOST_FOR_DRIFT = 3.0
"""In limits. However gross, an excursion takes ten hours to count as drift."""
DRIFT_RELEASE = 0.5
"""In limits: where the alarm ends. Beyond it, the deviations do not learn either."""
_UNSOUND = 2.0
"""In limits. A channel that far out says nothing of its neighbours."""

# Rows of `Drift.tracks`, and of the result for each channel.
_OWN, _UNEXPLAINED, _ALARM = range(3)
SUGGESTED, LIMIT, SCORE = range(3)


class Drift(NamedTuple):
    """The slow test, on each channel's main feature: a day's EWMA of its residual, in limits.

    It is made twice: against the contexts alone, and with what the other channels suggest as well.
    """

    main: Ints
    """Each channel's feature. The next five are for every feature."""
    sides: Ints
    tolerances: Floats
    noise: Floats
    """The limit that the deviation alone would set."""
    first_limits: Floats
    """At the end of the warm-up."""
    normal: Floats
    """[2, feature]: the lowest and highest residual of any normal condition."""
    tracks: Floats
    constants: Floats
    """The observations in one row, and the leverages of an unread context and of a gap."""
    pending: Floats
    """Observations that have not yet been used for an update."""


def start_tracks(channels: int) -> Floats:
    return np.zeros((_ALARM + 1, channels))


@unallocating
def _smooth(track: Floats, channel: int, ratio: float, pull: float) -> None:
    track[channel] += pull * (min(max(ratio, -_MOST_FOR_DRIFT), _MOST_FOR_DRIFT) - track[channel])


@unallocating
def _test_drift(
    drift: Drift,
    others: Neighbours,
    residuals: Floats,
    sound: Bools,
    weights: tuple[float, float, float],
    out: Floats,
) -> None:
    """`weights` are the row's in the EWMA, that of the tolerances, and the widening.

    Also marks the channels that are `sound`: read, near what is expected and not in alarm.
    """
    tracks, (pull, share, widening) = drift.tracks, weights
    for channel, feature in enumerate(drift.main):
        limit = out[LIMIT, channel] = max(share * drift.tolerances[feature], drift.noise[feature])
        sound[channel] = abs(residuals[channel]) < _UNSOUND * limit and not tracks[_ALARM, channel]
    for channel, feature in enumerate(drift.main):
        suggested, deviation = neighbours.explain(others, residuals, sound, channel)
        residual, own_limit, side = residuals[channel], out[LIMIT, channel], drift.sides[feature]
        limit = max(share * drift.tolerances[feature], DRIFT_DEVIATIONS * deviation)
        if not np.isnan(residual):
            _smooth(tracks[_OWN], channel, residual / own_limit, pull)
            _smooth(tracks[_UNEXPLAINED], channel, (residual - suggested) / limit, pull)
        own, unexplained = tracks[_OWN, channel], tracks[_UNEXPLAINED, channel]
        # A neighbour that falls makes this one look high, so its own residual must go half way.
        agreed = 2 * own * np.sign(unexplained) * own_limit / limit
        score = min(unexplained * side if side else abs(unexplained), agreed)
        # Heat or vibration is harmful even if all channels share it. A pressure may be weather.
        if own * side > max(score, DRIFT_RELEASE):
            suggested, limit = 0.0, own_limit
        score = max(score, own * side, 0.0)
        tracks[_ALARM, channel] = score > (DRIFT_RELEASE if tracks[_ALARM, channel] else 1)
        out[SUGGESTED, channel], out[LIMIT, channel] = suggested * widening, limit * widening
        out[SCORE, channel] = np.nan if np.isnan(residual) else score


@compiled
def _learn(
    model: tuple[Terms, Regression, Neighbours, Drift],
    terms: tuple[Ints, Floats],
    recipe: tuple[int, float],
    errors: Floats,
    novelty: float,
    weight: float,
) -> None:
    _, fitted, _, drift = model
    first_look = max(weight, min(_FIRST_LOOK * weight, _MOST_FOR_A_ROW))
    drift.pending[0] += first_look if novelty > 1 else weight
    if drift.pending[0] * novelty > _LEAST_GAIN:
        regression.learn(fitted, terms, recipe, errors, drift.pending[0])
        drift.pending[0] = 0


@unallocating
def _has_stepped(
    drift: Drift, fitted: Regression, errors: Floats, residuals: Floats, widening: float
) -> bool:
    """Whether a feature is beyond its limit, and the machine's drift did not lead there.

    Such a row is not learned even where the band is wide, or a step would creep in row by row.
    """
    stepped = False
    for feature, residual in enumerate(residuals):
        step = (errors[feature] - regression.drift_of(fitted, feature)) / widening
        room = _MOST_FOR_DRIFT if step * drift.sides[feature] < 0 else 1.0
        stepped |= min(abs(step), abs(residual)) > room * drift.first_limits[feature]
    return stepped


@compiled
def _track(
    rows: tuple[Floats, Floats, Ints, Ints],
    model: tuple[Terms, Regression, Neighbours, Drift],
    span: range,
    out: tuple[Floats, Floats, Floats, Bools],
) -> None:
    targets, history, recipes, numbers = rows
    terms, fitted, others, drift = model
    predictions, widenings, results, alarms = out
    (places, values), (per_row, unread, per_gap) = room_for(terms), drift.constants
    errors, residuals = np.empty(targets.shape[1]), np.empty(targets.shape[1])
    main, sound = np.empty(len(drift.main)), np.empty(len(drift.main), np.bool_)
    for index in span:
        if numbers[index] < 0:
            continue
        row = targets[index]
        regression.pass_time(fitted, per_row)
        expand(history[index], terms, places, values)
        of_recipe = regression.enter_recipe(fitted, recipes[index], numbers[index])
        leverage = regression.predict(fitted, places, values, recipes[index], predictions[index])
        novelty = regression.given_drift(fitted, places, values, leverage) + of_recipe
        doubt = per_gap * history[index, GAP] + unread * history[index, UNREAD]
        leverage += of_recipe + doubt
        widening = np.sqrt(1 + _WIDENING * leverage)
        # Noise is always widened. A tolerance has room for a small doubt already.
        share = np.sqrt(1 + _WIDENING * leverage**2 / (1 + leverage)) / widening
        for i in range(len(row)):
            errors[i] = row[i] - predictions[index, i]
            residual = errors[i] / widening
            residuals[i] = residual - min(max(residual, drift.normal[0, i]), drift.normal[1, i])
            limit = max(share * drift.tolerances[i], drift.noise[i])
            widenings[index, i] = widening * limit / drift.first_limits[i]
        for channel, feature in enumerate(drift.main):
            main[channel] = residuals[feature]
        # A row about which the model knows nothing neither raises a drift nor clears one.
        pull = min(per_row / OBSERVATIONS_A_DAY / max(leverage, 1.0), 1.0)
        _test_drift(drift, others, main, sound, (pull, share, widening), results[index])

        suspect, calm = _has_stepped(drift, fitted, errors, residuals, widening), True
        for channel, feature in enumerate(drift.main):
            alarms[index, channel] = drift.tracks[_ALARM, channel] > 0
            suspect |= alarms[index, channel]
            calm &= results[index, SCORE, channel] < DRIFT_RELEASE
            drift.noise[feature] = DRIFT_DEVIATIONS * others.deviations[0, channel]
        if suspect or history[index, UNREAD]:
            continue
        weight = per_row / (1 + doubt)
        if calm and (novelty > _KNOWN or others.observations[0] < _MATURE):
            # Doubt lowers a row's weight. It must not shrink its residual too.
            main *= widening / np.sqrt(1 + _WIDENING * (leverage - doubt))
            neighbours.learn(others, main, weight / (1 + novelty))
        if novelty > _KNOWN:
            _learn(model, (places, values), (recipes[index], of_recipe), errors, novelty, weight)


@compiled
def track(
    machines: Listed,
    spans: Ints,
    rows: tuple[Floats, Floats, Ints, Ints],
    out: tuple[Floats, Floats, Floats, Bools],
) -> None:
    """`rows` are targets, history, and the recipe's place and number: negative if not judged.

    `out` is each row's predictions, the widening of each feature's first limit, and each channel's
    results and alarm.
    """
    for place, start, stop in spans:
        _track(rows, machines[place], range(start, stop), out)
