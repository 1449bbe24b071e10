"""The time-domain features of a window.

Moments are taken about the mean in double precision, so a large offset costs no accuracy. A
ratio whose divisor is zero, such as the kurtosis of a flat line, is NaN. `clipping` is the share of
samples that repeat the window's highest or lowest value.
"""

import numpy as np

from brinell.core.records import Floats
from brinell.models.numerics.compiled import unallocating

NAMES = (
    "mean",
    "variance",
    "rms",
    "peak",
    "maximum",
    "peak_to_peak",
    "kurtosis",
    "skewness",
    "crest_factor",
    "shape_factor",
    "impulse_factor",
    "clipping",
)
MEAN, VARIANCE = 0, 1


@unallocating
def _extremes(window: Floats, lanes: Floats) -> tuple[float, float]:
    """Running extremes in independent lanes, since a single pair would not vectorise."""
    width = len(lanes) // 2
    lows, highs = lanes[:width], lanes[width:]
    lanes[:] = window[0]
    for start in range(0, len(window), width):
        part = window[start : start + width]
        for i in range(len(part)):
            lows[i] = part[i] if part[i] < lows[i] else lows[i]
            highs[i] = part[i] if part[i] > highs[i] else highs[i]
    low, high = lows[0], highs[0]
    for i in range(min(width, len(window))):
        low, high = min(low, lows[i]), max(high, highs[i])
    return float(low), float(high)


@unallocating
def time_features(window: Floats, lanes: Floats, out: Floats, standard: Floats) -> bool:
    """Fill `out` in the order of `NAMES`, and `standard` with the window at mean 0, variance 1.

    Returns whether the window varies. One that holds NaN or infinity leaves `out` untouched.
    """
    count = len(window)
    total = magnitude = 0.0
    for i in range(count):
        total += np.float64(window[i])
        magnitude += abs(np.float64(window[i]))
    if not np.isfinite(magnitude):
        return False
    low, high = _extremes(window, lanes)
    mean = low if low == high else total / count
    second = third = fourth = 0.0
    extreme = 0
    for i in range(count):
        deviation = window[i] - mean
        square = deviation * deviation
        second += square
        third += square * deviation
        fourth += square * square
        extreme += (window[i] == low) | (window[i] == high)
    variance = second / count
    rms, peak = np.sqrt(variance + mean * mean), max(high, -low)
    out[0], out[1], out[2] = mean, variance, rms
    out[3], out[4], out[5] = peak, high, high - low
    out[6], out[7] = fourth / count / variance**2, third / count / variance**1.5
    out[8], out[9], out[10] = peak / rms, rms * count / magnitude, peak * count / magnitude
    out[11] = max(0, extreme - 2) / count
    if not variance > 0:
        return False
    gain = 1 / np.sqrt(variance)
    for i in range(count):
        standard[i] = (window[i] - mean) * gain
    return True
