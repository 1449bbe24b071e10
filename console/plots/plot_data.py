"""What the report and the console give to `plots.js`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from brinell.console.plots.trends import Trend
from brinell.core.records import SECOND, Floats, State
from brinell.models.analyses.diagnosis.tones import GROWN
from brinell.models.analyses.prognosis.wear import STAGE, WEAR
from brinell.models.features.layout import Layout
from brinell.models.numerics.spectrum import amplitude_spectrum
from brinell.models.profile import Profile

Points = dict[str, NDArray[Any]]

_GAP = 5
"""A pause this many times as long as the steps around it is an outage."""


def series(
    layout: Layout,
    points: Points,
    trend: Trend,
    stored: Floats,
    normal: dict[int, Floats],
    reason: State | None,
) -> State:
    """One trend of a timeline.

    `normal` has its values in each baseline's normal running, and `reason` what an incident said.
    """
    shown: State = {
        "name": trend.series,
        "feature": trend.feature,
        "title": trend.title,
        "unit": trend.unit,
        "level": numbers(trend.read(stored), 7),
        "limits": trend.limits,
        "bands": [],
    }
    if trend.expected is not None:
        centre, margin = points["expected"][:, trend.expected].T
        least = 0 if trend.squared else -np.inf
        if np.isfinite(centre).any():
            edges = np.maximum(centre - margin, least), centre, centre + margin
            shown["expected"] = [numbers(edge, 7) for edge in edges]
    elif trend.is_fault_line:
        known = np.where(np.isfinite(stored) & ~points["warmup"], 1.0, np.nan)
        shown["expected"] = [numbers(known * edge, 7) for edge in (1 / GROWN, 1, GROWN)]
    else:
        ranges = np.full((len(stored), 3), np.nan)
        for baseline_id, values in normal.items():
            ranges[(points["baseline_id"] == baseline_id) & ~points["warmup"]] = trend.normal_range(
                values
            )
        if np.isfinite(ranges).any():
            shown["normal_range"] = [numbers(edge, 7) for edge in ranges.T]
        if reason and "baseline" in reason and "forecast" not in reason:
            shown["normal"] = reason["baseline"]
    if trend.series in layout.rwe_series:
        at = layout.rwe_series.index(trend.series)
        shown["bands"] = [
            {
                "name": name.upper(),
                "real": numbers(points["rwe"][:, at, band], 4),
                "predicted": numbers(points["predicted"][:, at, band], 4),
                "flags": np.flatnonzero(points["flags"][:, at, band]).tolist(),
            }
            for band, name in enumerate(layout.rwe_bands)
        ]
    return shown


def timeline(points: Points, dated: bool, shown: list[State], onsets: list[int]) -> State:
    """`points["earlier"]` marks the windows of a baseline that maintenance has since replaced."""
    time, unit = points["time"], SECOND / 1000 if dated else SECOND
    whole = ("warmup", "condition", "alarm", "earlier")
    stage, wear = (points.get(m.name, np.full(len(time), m.unknown)) for m in (STAGE, WEAR))
    steps = np.abs(np.diff(time)).astype(float)
    usual = median_filter(steps, 9, mode="mirror") if len(steps) else steps
    return {
        "dated": dated,
        "time": (time / unit).round(6).tolist(),
        "gaps": np.flatnonzero(steps > _GAP * usual).tolist(),
        "onsets": [onset / unit for onset in onsets if time.min() <= onset <= time.max()],
        **{key: points[key].astype(int).tolist() for key in whole},
        "score": numbers(points["score"], 3),
        "lstmScore": numbers(points["lstm_score"], 3),
        "stage": stage.tolist(),
        "health": numbers(wear, 3),
        "series": shown,
    }


def waveform(samples: Floats, rate: float) -> State:
    """A window and its spectrum, thinned to what a plot can show without hiding a peak."""
    centred = np.nan_to_num(samples - np.nanmean(samples))
    amplitudes = amplitude_spectrum(centred[None])
    return {
        "samples": thinned(1 / rate, samples, np.abs(centred)),
        "spectrum": thinned(rate / len(samples), amplitudes, amplitudes),
    }


def thinned(step: float, values: Floats, size: Floats, most: int = 2500) -> State:
    stride = -(-len(values) // most)
    padded = np.pad(size, (0, -len(size) % stride)).reshape(-1, stride)
    kept = np.arange(len(padded)) * stride + padded.argmax(axis=1)
    return {"x": numbers(kept * step, 6), "y": numbers(values[kept], 4)}


def diagnosis(profile: Profile, details: State, evidence: dict[str, Floats]) -> State | None:
    """The envelope or the spectrum, whichever shows the first finding."""
    if not evidence:
        return None
    lines, hertz = details["lines_hz"], evidence["hertz"]
    # An event that was stored before findings were listed has only these two keys.
    of_shaft = details["fault"] == "none" and details["shaft"] not in ("none", None)
    stored = {
        "fault": "shaft" if of_shaft else details["fault"],
        "source": "spectrum" if of_shaft else "envelope",
    }
    first = next(iter(details.get("findings", [])), stored)
    values = evidence[first["source"]][hertz <= max(4 * max(lines.values()), 8 * lines["shaft"])]
    signal = profile.machine.signals.get(details["channel"])
    return {
        "envelope": first["source"] == "envelope",
        "lines": lines,
        "found": first["fault"],
        "channel": details["channel"],
        "unit": signal.unit if signal else "",
        **thinned(float(hertz[1]), values, values),
    }


def numbers(values: NDArray[Any], digits: int) -> list[float | None]:
    """Short in JSON, which has no NaN."""
    finite = np.isfinite(values)
    size = np.abs(values[finite & (values != 0)])
    places = digits - int(np.floor(np.log10(np.median(size)))) if len(size) else 0
    shown: list[float | None] = np.where(finite, values.astype(float).round(places), None).tolist()  # type: ignore[call-overload]
    return shown
