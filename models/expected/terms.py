"""The terms of the regression, made from a row of history, and their prior.

They are a constant; each measured context; the lagged contexts, their lagged squares and the lagged
running flag; and a linear spline along each context, for curves and resonances.
"""

from typing import NamedTuple

import numpy as np

from brinell.core.quantities import Quantity, per_kelvin, quantity_of
from brinell.core.records import Bools, Floats, Ints
from brinell.models.expected.history import LAGS, PER_CONTEXT, present
from brinell.models.numerics.compiled import compiled, unallocating

FULL_SWING = 30.0
"""The prior: a context that moves by its whole scale moves a feature by this many deviations."""
_CURVE, _RIPPLE = 6.0, 1.5
"""Deviations by which the spline may leave a straight line: smoothly, and from knot to knot."""
_KNOTS = 16
_SMOOTH_KNOTS = 2.0
_WEATHER_KELVINS = 20.0
_MOST_DETAILED = 6
"""Further contexts get a slope only, since the cost grows with the square of the terms."""
_NEXT_TO_NOTHING = 1e-40
_FARTHEST = 20.0
"""In scales. A reading beyond is an error code, or as good as one."""


class Terms(NamedTuple):
    mix: Floats
    """[term, column of history, then 1]: all but the splines are linear in the history."""
    widths: Floats
    """For each spline, in scales: half of its knots lie within this of the centre."""


class Scales(NamedTuple):
    centre: Floats
    scale: Floats
    width: Floats

    @property
    def bounds(self) -> Floats:
        return self.centre + np.outer([-_FARTHEST, _FARTHEST], self.scale)


def scales_of(history: Floats, units: list[str]) -> Scales:
    """A warm-up may see a context barely move, so its level gives the scale and not its range."""
    low, centre, high = np.quantile(present(history), [0.01, 0.5, 0.99], axis=0)
    weather = [quantity_of(unit) is Quantity.TEMPERATURE for unit in units]
    kelvins = _WEATHER_KELVINS * np.array([per_kelvin(unit) for unit in units])
    scale = np.maximum(np.where(weather, kelvins, np.abs(centre)), high - low)
    scale[scale < _NEXT_TO_NOTHING] = 1
    return Scales(centre, scale, np.maximum((high - low) / 2 / scale, np.where(weather, 0.5, 0.3)))


def plan(scales: Scales, units: list[str], measured: Bools, lagged: bool) -> tuple[Terms, Floats]:
    """The terms, and the prior covariance of their coefficients, in squared deviations."""
    columns = np.eye(len(units) * PER_CONTEXT + LAGS + 3)
    ran, one = columns[-3 - LAGS : -3], columns[-1]
    slopes, lags = [], [*(ran - one)] if lagged else []
    for place, context in enumerate(np.flatnonzero(measured)):
        centre, scale = scales.centre[context], scales.scale[context]
        value, means, squares = np.split(
            columns[context * PER_CONTEXT :][:PER_CONTEXT], [1, 1 + LAGS]
        )
        slopes.append((value[0] - centre * one) / scale)
        if not lagged or place >= _MOST_DETAILED:
            continue
        if quantity_of(units[context]) is Quantity.TEMPERATURE:
            lags += [*(means - centre * one) / scale]
        else:
            lags += [*(means - centre * ran) / scale]
            lags += [*(squares - 2 * centre * means + centre**2 * ran) / scale**2]
    terms = Terms(np.array([*slopes, one, *lags]), scales.width[measured][:_MOST_DETAILED])

    # The lags share one effect among them.
    variances = np.repeat([1, 1 / LAGS], [len(slopes) + 1, len(lags)]) * FULL_SWING**2
    prior = np.diag(np.append(variances, np.full(_KNOTS * len(terms.widths), _RIPPLE**2)))
    apart = np.subtract.outer(np.arange(_KNOTS), np.arange(_KNOTS)) / _SMOOTH_KNOTS
    curves = np.kron(np.eye(len(terms.widths)), _CURVE**2 * np.exp(-(apart**2) / 2))
    prior[len(variances) :, len(variances) :] += curves
    return terms, prior


def are_wild(design: Floats) -> Bools:
    """Rows with a term so far out that an error code must be in their history."""
    return np.asarray((np.abs(design) >= _FARTHEST).any(axis=1))


@compiled
def room_for(terms: Terms) -> tuple[Ints, Floats]:
    """For `expand`: the places of the terms that are not zero, and their values."""
    count = len(terms.mix) + 2 * len(terms.widths)
    return np.arange(count), np.empty(count)


@unallocating
def expand(history: Floats, terms: Terms, places: Ints, values: Floats) -> None:
    linear = len(terms.mix)
    for term, weights in enumerate(terms.mix):
        total = weights[-1]
        for column in range(len(history)):
            total += weights[column] * history[column]
        values[term] = min(max(total, -_FARTHEST), _FARTHEST)
    # Knots are spaced by the arctangent, so that they cover any value and crowd near the usual.
    for spline, width in enumerate(terms.widths):
        position = (np.arctan(values[spline] / width) / np.pi + 0.5) * (_KNOTS - 1)
        knot, at = int(position), linear + 2 * spline
        places[at], values[at] = linear + spline * _KNOTS + knot, 1 - (position - knot)
        places[at + 1], values[at + 1] = places[at] + 1, position - knot


@compiled
def design_matrix(history: Floats, terms: Terms) -> Floats:
    matrix = np.zeros((len(history), len(terms.mix) + _KNOTS * len(terms.widths)))
    places, values = room_for(terms)
    for index, row in enumerate(history):
        expand(row, terms, places, values)
        for at, place in enumerate(places):
            matrix[index, place] = values[at]
    return matrix
