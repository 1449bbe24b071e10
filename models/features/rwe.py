"""Relative wavelet energy: each band's share of a window's energy, whatever its amplitude.

The transform is PyWavelets' `wavedec` with periodization, on that library's filters, written as
a kernel because only the energies are wanted.
"""

import numpy as np
import pywt

from brinell.core.records import Floats
from brinell.models.numerics.compiled import unallocating

Taps = tuple[np.float32, ...]


def filters(wavelet: str) -> tuple[Taps, Taps]:
    """Low-pass and high-pass taps, reversed. As tuples, their length is known when compiling."""
    low, high = pywt.Wavelet(wavelet).filter_bank[:2]
    return tuple(map(np.float32, low[::-1])), tuple(map(np.float32, high[::-1]))


def band_names(length: int, wavelet: str, levels: int) -> list[str]:
    """As many levels as the window supports, from the lowest frequencies up."""
    levels = min(levels, pywt.dwt_max_level(length, len(filters(wavelet)[0])))
    return [f"a{levels}", *(f"d{level}" for level in range(levels, 0, -1))] if levels else []


@unallocating
def _split(signal: Floats, lead: int, even: Floats, odd: Floats) -> None:
    """Deal a wrapped signal into two phases, so that the filters read consecutive memory."""
    count = len(signal)
    period = count + count % 2  # An odd signal repeats its last sample.
    first = min((lead + 1) // 2, len(even))
    inner = signal[2 * first - lead :]
    pairs = len(inner) // 2
    inner_even, inner_odd = even[first:], odd[first:]
    for i in range(pairs):
        inner_even[i], inner_odd[i] = inner[2 * i], inner[2 * i + 1]
    for edge in (range(first), range(first + pairs, len(even))):
        for i in edge:
            at = 2 * i - lead
            while at < 0:  # Division is slower than these few turns.
                at += period
            while at >= period:
                at -= period
            even[i] = signal[min(at, count - 1)]
            odd[i] = signal[min(at + 1, count - 1) if at + 1 < period else 0]


@unallocating
def relative_energy(window: Floats, low: Taps, high: Taps, work: Floats, out: Floats) -> None:
    """Fill `out` with A, then D from the last level to the first. `work` is [3, samples + taps]."""
    phases = len(low) // 2
    signal, total = window, 0.0
    for level in range(len(out) - 1, 0, -1):
        half = (len(signal) + 1) // 2
        even, odd, smooth = work[0, : half + phases], work[1, : half + phases], work[2, :half]
        _split(signal, phases - 1, even, odd)
        energy = np.float32(0)
        for i in range(half):
            slow = fast = np.float32(0)
            for tap in range(phases):
                slow += low[2 * tap] * even[i + tap] + low[2 * tap + 1] * odd[i + tap]
                fast += high[2 * tap] * even[i + tap] + high[2 * tap + 1] * odd[i + tap]
            smooth[i] = slow
            energy += fast * fast
        out[level] = energy
        total += float(energy)
        signal = smooth
    energy = np.float32(0)
    for i in range(len(signal)):
        energy += signal[i] * signal[i]
    out[0] = energy
    for band in range(len(out)):
        out[band] /= total + energy
