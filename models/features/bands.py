"""Spectral band energies: a window's mean square, shared among equal bands up to half the rate.

A Hann taper keeps a strong tone from leaking into distant bands. For a steady signal the bands
add up to its variance.
"""

from functools import lru_cache

import numpy as np

from brinell.core.records import Floats, Ints
from brinell.models.features.time_features import VARIANCE
from brinell.models.numerics.compiled import unallocating
from brinell.models.numerics.spectrum import hann

MIN_BINS = 4
"""The taper spreads a tone over four bins, so narrower bands would say nothing more."""


def band_edges(length: int, bands: int) -> Ints:
    """The first bin of each band, and one past the last. Bin 0, the mean, is in none."""
    bins = length // 2
    count = min(bands, bins // MIN_BINS)
    return 1 + np.arange(count + 1) * bins // max(count, 1)


@lru_cache(maxsize=64)
def taper(length: int) -> Floats:
    """A periodic Hann window with unit energy."""
    window = hann(length)
    return np.asarray(window / np.sqrt(np.sum(window**2)), np.float32)


@unallocating
def sum_bands(spectra: Floats, size: int, edges: Ints, first: int, features: Floats) -> None:
    """`spectra` holds the transforms of standardised windows, as pairs of real and imaginary."""
    for row in range(len(spectra)):
        if size % 2 == 0:
            spectra[row, size] *= np.sqrt(0.5)  # The last bin has no mirror image.
        for band in range(len(edges) - 1):
            part = spectra[row, 2 * edges[band] : 2 * edges[band + 1]]
            energy = np.float32(0)
            for i in range(len(part)):
                energy += part[i] * part[i]
            features[row, first + band] = 2 * energy / size * features[row, VARIANCE]
