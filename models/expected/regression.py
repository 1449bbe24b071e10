"""Bayesian linear regression of every feature on the same terms, with an offset for each recipe.

It is fitted once on the warm-up, and then updated by recursive least squares. Rows are far from
independent, so each counts for a small part of one observation. A row's leverage is the variance of
its prediction, in squared deviations: large where the model has seen little.

The last coefficient is no term's: it is the machine's own drift since the warm-up, a random walk.
An error that shows at every load goes there, and is left out of the expected value. So a slow fault
is not learned away, even while the model is still learning.
"""

from typing import NamedTuple

import numpy as np

from brinell.core.records import Floats, Ints
from brinell.models.expected.terms import FULL_SWING
from brinell.models.numerics.compiled import compiled, unallocating
from brinell.models.numerics.robust import robust_deviation

_OUTLYING = 5.0
"""Robust deviations. A row of the warm-up that lies further from the fit is left out of it."""
_REFITS = 3
_WANDER = 0.008
"""The variance that the drift gains in one observation: about one deviation in a month."""
_NUMBER, _OBSERVATIONS = range(2)
_DRIFT = -1


class Regression(NamedTuple):
    coefficients: Floats
    """[term, feature]"""
    covariance: Floats
    """Of any one feature's coefficients, in its squared deviations."""
    offsets: Floats
    """[recipe, feature]"""
    recipes: Floats
    """[recipe, 2]: the number of the recipe in this place, and the observations of it."""


def fit(
    design: Floats,
    prior: Floats,
    targets: Floats,
    weights: Floats,
    recipes: tuple[Ints, int],
    floor: Floats,
) -> tuple[Regression, Floats]:
    """Also returns the residuals. `recipes` is each row's place and the number of places.

    `floor` is each feature's least deviation, or infinity if it cannot make a row an outlier.
    """
    (places, room), terms = recipes, len(prior)
    found = places.max() + 1 if room > 1 else 0
    design = np.hstack([design, places[:, None] == np.arange(found)])
    precision = np.eye(terms + found) / FULL_SWING**2
    precision[:terms, :terms] = np.linalg.inv(prior)
    residuals, kept = targets, weights
    for _ in range(_REFITS):
        information = precision + (design.T * kept) @ design
        solved = np.linalg.solve(information, (design.T * kept) @ targets)
        residuals, used = targets - design @ solved, kept
        spread = np.maximum(robust_deviation(residuals), floor)
        kept = weights * (np.abs(residuals) <= _OUTLYING * spread).all(axis=1)
    offsets, facts = np.zeros((room, targets.shape[1])), np.zeros((room, 2))
    offsets[:found], facts[:found, _NUMBER] = solved[terms:], np.arange(found)
    facts[:, _OBSERVATIONS] = np.bincount(places, used, room) if found else np.inf
    covariance = np.linalg.inv(information[:terms, :terms])
    coefficients = np.pad(solved[:terms], [(0, 1), (0, 0)])
    covariance = np.pad((covariance + covariance.T) / 2, (0, 1))
    return Regression(coefficients, covariance, offsets, facts), residuals


@unallocating
def enter_recipe(model: Regression, place: int, number: int) -> float:
    """Returns its leverage. A place that another recipe had starts from nothing."""
    if model.recipes[place, _NUMBER] != number:
        model.recipes[place, _NUMBER], model.recipes[place, _OBSERVATIONS] = number, 0
        model.offsets[place] = 0
    return float(1 / (model.recipes[place, _OBSERVATIONS] + 1 / FULL_SWING**2))


@unallocating
def predict(model: Regression, places: Ints, values: Floats, recipe: int, out: Floats) -> float:
    """Returns the leverage of the terms."""
    for feature in range(len(out)):
        out[feature] = model.offsets[recipe, feature]
    leverage = 0.0
    for at, place in enumerate(places):
        coefficients, covariances = model.coefficients[place], model.covariance[place]
        for feature in range(len(out)):
            out[feature] += values[at] * coefficients[feature]
        along = covariances[place] * values[at] / 2
        for other in range(at):
            along += covariances[places[other]] * values[other]
        leverage += 2 * along * values[at]
    return max(leverage, 0.0)


@unallocating
def pass_time(model: Regression, observations: float) -> None:
    model.covariance[_DRIFT, _DRIFT] += _WANDER * observations


@unallocating
def drift_of(model: Regression, feature: int) -> float:
    return float(model.coefficients[_DRIFT, feature])


@unallocating
def given_drift(model: Regression, places: Ints, values: Floats, leverage: float) -> float:
    """The leverage that would be left if the drift were known. More rows cannot lower the rest."""
    shared = 0.0
    for at, place in enumerate(places):
        shared += values[at] * model.covariance[_DRIFT, place]
    return float(leverage - shared**2 / model.covariance[_DRIFT, _DRIFT])


@compiled
def learn(
    model: Regression,
    terms: tuple[Ints, Floats],
    recipe: tuple[int, float],
    errors: Floats,
    weight: float,
) -> None:
    """One Kalman update. `recipe` is its place and its leverage. A NaN error changes nothing."""
    (places, values), (place_of_recipe, of_recipe) = terms, recipe
    gain = model.covariance[_DRIFT].copy()
    for at, place in enumerate(places):
        for term in range(len(gain)):
            gain[term] += values[at] * model.covariance[place, term]
    variance = 1 / weight + of_recipe + gain[_DRIFT]
    for at, place in enumerate(places):
        variance += values[at] * gain[place]
    scale, steps = 1 / variance, np.empty(len(errors))
    for feature, error in enumerate(errors):
        steps[feature] = (
            0.0 if np.isnan(error) else scale * (error - model.coefficients[_DRIFT, feature])
        )
        model.offsets[place_of_recipe, feature] += of_recipe * steps[feature]
    for term in range(len(gain)):
        for feature in range(len(errors)):
            model.coefficients[term, feature] += gain[term] * steps[feature]
        for other in range(len(gain)):
            model.covariance[term, other] -= scale * (gain[term] * gain[other])
    model.recipes[place_of_recipe, _OBSERVATIONS] += weight
