"""What a machine's other channels say of each one, once the contexts are taken out.

Oil that runs warm for a week warms every bearing, and no context shows it. So each channel's
residual is regressed on the others', across sensors, from their covariance.
"""

from typing import NamedTuple

import numpy as np

from brinell.core.records import Bools, Floats
from brinell.models.numerics.compiled import compiled, unallocating

MAX_NEIGHBOURS = 64
"""A machine with more channels is judged on its contexts alone."""


class Neighbours(NamedTuple):
    sums: Floats
    """[channel, channel]: of products of residuals, each weighted in observations."""
    observations: Floats
    """All of them, and those since `solve`."""
    weights: Floats
    """[channel, other]: the part of the other's residual that is expected in this one."""
    deviations: Floats
    """[2, channel]: of the residual, and of what the others leave of it."""


def fit(residuals: Floats, weights: Floats) -> Neighbours:
    count = residuals.shape[1]
    sums, observations = (residuals.T * weights) @ residuals, np.array([weights.sum(), 0])
    model = Neighbours(sums, observations, np.zeros((count, count)), np.zeros((2, count)))
    solve(model)
    return model


@compiled
def _invert(matrix: Floats) -> None:
    """In place, by Gauss-Jordan elimination. It must be positive definite."""
    for pivot in range(len(matrix)):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@compiled
def solve(model: Neighbours) -> None:
    """The ridge is one observation for each channel, so a short history trusts no neighbour."""
    sums, count, observations = model.sums, len(model.sums), model.observations[0]
    model.observations[1] = 0
    for channel in range(count):
        model.deviations[:, channel] = np.sqrt(sums[channel, channel] / observations)
    if count > MAX_NEIGHBOURS:
        return
    inverse = sums.copy()
    for channel in range(count):
        inverse[channel, channel] = sums[channel, channel] * (1 + count / observations) or 1.0
    _invert(inverse)
    for channel, weights in enumerate(model.weights):
        for other in range(count):
            weights[other] = -inverse[channel, other] / inverse[channel, channel]
        left = 0.0
        for one in range(count):
            for other in range(count):
                left += weights[one] * sums[one, other] * weights[other]
        # A fit explains its own rows better than it will explain later ones.
        left = np.sqrt(max(left, 0.0) / observations * (1 + count / observations))
        weights[channel], model.deviations[1, channel] = 0, min(left, model.deviations[0, channel])


@unallocating
def explain(
    model: Neighbours, residuals: Floats, sound: Bools, channel: int
) -> tuple[float, float]:
    """The residual that the `sound` others suggest, and the deviation around that."""
    suggested, variance = 0.0, model.deviations[1, channel] ** 2
    for other, weight in enumerate(model.weights[channel]):
        if sound[other]:
            suggested += weight * residuals[other]
        else:
            variance += (weight * model.deviations[0, other]) ** 2
    return suggested, min(np.sqrt(variance), model.deviations[0, channel])


@compiled
def learn(model: Neighbours, residuals: Floats, weight: float) -> None:
    for one in range(len(residuals)):
        for other in range(len(residuals)):
            model.sums[one, other] += weight * residuals[one] * residuals[other]
    model.observations[0] += weight
    model.observations[1] += weight
    if model.observations[1] >= 1:
        solve(model)
