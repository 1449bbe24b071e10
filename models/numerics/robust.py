"""Statistics that a few outliers do not move."""

import numpy as np

from brinell.core.records import Floats

_NORMAL_MAD = 0.6745
"""The median size of a standard normal variable."""


def robust_deviation(offsets: Floats) -> Floats:
    """Of each column, from its offsets from a centre. For normal noise, the standard deviation."""
    return np.asarray(np.median(np.abs(offsets), axis=0) / _NORMAL_MAD)
