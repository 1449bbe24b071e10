"""A record of vibration as an analyst looks at it: in acceleration, in velocity and as an envelope.

Unlike a diagnosis, these follow no change of speed and take out no tone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.core.records import Floats
from brinell.core.settings.mechanics import GRAVITY
from brinell.models.analyses.diagnosis.survey import lowest_ringing
from brinell.models.features.velocity import HIGHEST, factor_of
from brinell.models.numerics.spectrum import amplitude_spectrum

_HIGHEST_ORDER = 40
"""Of an envelope. Velocity is shown up to this or to 1,000 Hz, whichever is higher."""


@dataclass(frozen=True)
class View:
    unit: str
    resolution: float
    """Hertz from one line to the next."""
    spectrum: Floats
    """Peak amplitudes."""
    waveform: Floats | None = None
    band: tuple[float, float] | None = None
    """In hertz, of an envelope."""


Views = dict[str, View]
"""By `acceleration`, `velocity` and `envelope`. A signal in any other unit is `measured`."""


def kinds_of(unit: str) -> list[str]:
    return [*_conversions(unit, np.empty(0), 1), "envelope"]


def from_samples(samples: Floats, rate: float, unit: str, rpm: float, lowest: float) -> Views:
    """`rpm` is 0 where it is not known. `lowest` is where velocity begins, in hertz."""
    import scipy.fft

    known, count = np.isfinite(samples), len(samples)
    centred = np.where(known, samples - (samples[known].mean(dtype=float) if known.any() else 0), 0)
    # Each end is mirrored, so that the transform sees no jump there. An integral is continuous
    # when the mirror image is upside down.
    mirrored = np.concatenate([centred, centred[::-1] * (-1 if factor_of(unit) < 0 else 1)])
    lines, hertz = scipy.fft.rfft(mirrored), scipy.fft.rfftfreq(2 * count, 1 / rate)
    waveforms = {
        kind: (shown_in, scipy.fft.irfft(lines * gain)[:count])
        for kind, (shown_in, gain) in _conversions(unit, hertz, lowest).items()
    }
    band = lowest_ringing(rate / 2, rpm / 60 or np.inf), rate / 2
    analytic = scipy.fft.ifft(2 * lines * (hertz >= band[0]), 2 * count)[:count]
    waveforms["envelope"] = unit, np.abs(analytic)
    return {
        kind: _view(kind, shown_in, rate / count, amplitude_spectrum(each[None]), rpm, band, each)
        for kind, (shown_in, each) in waveforms.items()
    }


def from_spectra(
    spectra: Floats, resolution: float, band: Floats, unit: str, rpm: float, lowest: float
) -> Views:
    """`spectra` is the amplitude spectrum and the envelope's, as a gateway sends them."""
    hertz = np.arange(spectra.shape[1]) * resolution
    found = {
        kind: (shown_in, spectra[0] * np.abs(gain))
        for kind, (shown_in, gain) in _conversions(unit, hertz, lowest).items()
    }
    found["envelope"] = unit, spectra[1, : max(2, len(np.trim_zeros(spectra[1], "b")))]
    edges = float(band[0]), float(band[1])
    return {
        kind: _view(kind, shown_in, resolution, each, rpm, edges)
        for kind, (shown_in, each) in found.items()
    }


def _conversions(unit: str, hertz: Floats, lowest: float) -> dict[str, tuple[str, NDArray[Any]]]:
    """Each view's unit, and the complex gain of each frequency."""
    factor, same, turning = factor_of(unit), np.ones(len(hertz)), 2j * np.pi * hertz
    if factor > 0:
        return {"acceleration": ("g", turning * factor / GRAVITY), "velocity": (unit, same)}
    if not factor:
        return {"measured": (unit, same)}
    # Integrating magnifies a sensor's slow drift, so the octave below `lowest` fades out.
    passed = np.sin(np.pi / 2 * np.clip(2 * hertz / lowest - 1, 0, 1)) ** 2
    integrated = -factor * passed / np.where(passed > 0, turning, 1)
    return {"acceleration": (unit, same), "velocity": ("mm/s", integrated)}


def _view(
    kind: str,
    unit: str,
    resolution: float,
    spectrum: Floats,
    rpm: float,
    band: tuple[float, float],
    waveform: Floats | None = None,
) -> View:
    orders = _HIGHEST_ORDER * rpm / 60
    highest = {"velocity": max(HIGHEST, orders), "envelope": orders or HIGHEST}.get(kind, np.inf)
    kept = spectrum[: max(2, int(min(len(spectrum), highest / resolution + 1)))].copy()
    kept[0] = 0
    return View(unit, resolution, kept, waveform, band if kind == "envelope" else None)
