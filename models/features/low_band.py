"""The mean square of a window's lowest few cycles, through a filter sharper than the window allows.

The window is thinned to 30 samples and continued both ways by linear prediction, which is exact for
up to five steady tones. A filter several windows long can then part 6 Hz from 10. Noise cannot be
continued, and is measured where it is. It works less well for a tone of under 0.7 cycles in noise.
"""

from collections.abc import Callable

import numpy as np

from brinell.core.records import Floats
from brinell.models.numerics.compiled import compiled, exactly, unallocating

BLOCKS = 32
_KEPT, _ORDER = BLOCKS - 2, 10
_REACH = (48, 208)
"""The fewest and most samples that are added at each end."""
_OUTPUTS = 36
_RUNAWAY = 8.0
"""Times the window's own peak. A continuation that grows past it is damped."""

Room = tuple[Floats, Floats, Floats, Floats]
"""The arrays that `mean_square` works in."""


def smoother(block: int) -> Floats:
    """Three running means in one, which keeps high tones from folding down."""
    mean = np.ones(block) / block
    taps = np.append(np.convolve(np.convolve(mean, mean), mean), [0, 0])
    return taps.astype(np.float32)


def meter(gain: Callable[[Floats], Floats], rate: float, seconds: float) -> Floats:
    """A matrix whose product with the continued samples has the filtered signal's mean square as
    its sum of squares. `gain` is by hertz, and `rate` is that of the thinned samples. The filter
    reaches this many `seconds` to each side."""
    length = _KEPT + 2 * int(np.clip(seconds * rate, *_REACH))
    shares, response = np.arange(1, 2048) / 4096, np.zeros(4096)
    response[1:2048] = 2 * gain(shares * rate) / np.sinc(shares) ** 3
    # With no negative frequencies the output is an envelope, which no part of a cycle can bias.
    taps, places = np.fft.ifft(response), np.arange(length) - length // 2
    fade = np.cos(np.pi / 2 * np.clip(np.abs(places) / length * 5 - 1.5, 0, 1)) ** 2
    times = np.arange(-24, 25)
    weights = np.cos(np.pi * times / 50) ** 2
    outputs = taps[times[:, None] - places] * fade * np.sqrt(weights / weights.sum() / 2)[:, None]
    _, sizes, shapes = np.linalg.svd(np.vstack([outputs.real, outputs.imag]), full_matrices=False)
    return np.asarray(sizes[:_OUTPUTS, None] * shapes[:_OUTPUTS], np.float32)


@unallocating
def _fit_predictor(known: Floats, sums: Floats, weights: Floats) -> None:
    """Least squares, forwards and backwards: the weights of the samples before, then a constant.

    `sums` is room for the equations. Their columns are the samples before, 1, and the next sample.
    """
    size, stretches = _ORDER + 1, _KEPT - _ORDER
    for i in range(size):
        row, total = i + (i == _ORDER), 0.0
        for start in range(stretches):
            total += known[start + i] + known[start + _ORDER - i]
        sums[row, _ORDER] = sums[_ORDER, row] = total
        for j in range(i + 1):
            column, total = j + (j == _ORDER), 0.0
            for start in range(stretches):
                total += known[start + i] * known[start + j]
                total += known[start + _ORDER - i] * known[start + _ORDER - j]
            sums[row, column] = sums[column, row] = total
    sums[_ORDER, _ORDER] = 2 * stretches
    for i in range(_ORDER):  # With fewer tones than it could hold, the equations are singular.
        sums[i, i] *= 1 + 1e-9
    for i in range(size):
        for other in range(i + 1, size):
            share = sums[other, i] / sums[i, i]
            for j in range(size + 1):
                sums[other, j] -= share * sums[i, j]
    for i in range(size - 1, -1, -1):
        left = sums[i, size]
        for j in range(i + 1, size):
            left -= sums[i, j] * weights[j]
        weights[i] = left / sums[i, i]


@exactly
def _continue(signal: Floats, weights: Floats) -> float:
    """Fills both ends, and gives the largest value there."""
    largest, reach = 0.0, (len(signal) - _KEPT) // 2
    for step in range(reach):
        after, before = reach + _KEPT + step, reach - 1 - step
        later = earlier = weights[_ORDER]
        for i in range(_ORDER):  # Unsigned, so that no index is tested for counting from the end.
            later += weights[i] * signal[np.uint64(after - _ORDER + i)]
            earlier += weights[i] * signal[np.uint64(before + _ORDER - i)]
        signal[after], signal[before] = later, earlier
        largest = max(largest, abs(later), abs(earlier))
    return largest


@compiled
def room_for(meter: Floats) -> Room:
    signal, weights = np.empty(meter.shape[1]), np.empty(_ORDER + 1)
    return signal, np.empty(len(signal), np.float32), np.empty((_ORDER + 2, _ORDER + 2)), weights


@unallocating
def mean_square(window: Floats, mean: float, smoother: Floats, meter: Floats, room: Room) -> float:
    block, (signal, continued, sums, weights) = len(smoother) // 3, room
    if len(window) < BLOCKS * block:
        return 0.0
    known, peak = signal[(len(signal) - _KEPT) // 2 :][:_KEPT], 0.0
    for at in range(_KEPT):
        part, total = window[at * block : (at + 3) * block], np.float32(0)
        for i in range(len(smoother)):
            total += smoother[i] * np.float32(part[i] - mean)
        known[at], peak = total, max(peak, abs(float(total)))
    if peak == 0:
        return 0.0
    _fit_predictor(known, sums, weights)
    if not np.isfinite(weights[0]):  # It is found last, from all the others.
        weights[:] = 0
    for attempt in range(9):
        if _continue(signal, weights) <= _RUNAWAY * peak:
            break
        for i in range(_ORDER):
            weights[i] *= (1 - 0.005 * 2**attempt) ** (_ORDER - i)
    for i in range(len(signal)):
        continued[i] = signal[i]
    power = 0.0
    for row in range(len(meter)):
        output = np.float32(0)
        for i in range(len(continued)):
            output += meter[row, i] * continued[i]
        power += float(output) ** 2
    return power
