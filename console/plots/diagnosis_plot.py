"""What the page of `brinell diagnose` gives to `diagnosis.js`."""

from brinell.console.plots.plot_data import thinned
from brinell.core.records import State
from brinell.core.settings.drivetrain import Drivetrain
from brinell.core.settings.mechanics import ONLY_BEARING
from brinell.models.analyses.diagnosis.findings import PARTS
from brinell.models.analyses.diagnosis.verdict import Verdict


def plots_of(verdict: Verdict, channels: list[str]) -> list[State]:
    """Each envelope and spectrum that shows a finding, and at least one of each kind."""
    places = [(each.channel, each.band) for each in verdict.findings]
    channel = places[0][0] if places else 0
    places += [(channel, 0)] * all(band is None for _, band in places)
    places += [(channel, None)] * all(band is not None for _, band in places)
    return [_plot(verdict, channels, *place) for place in dict.fromkeys(places)]


def _plot(verdict: Verdict, channels: list[str], channel: int, band: int | None) -> State:
    survey, shaft = verdict.survey, verdict.survey.rpm / 60
    values, title = survey.spectrum[channel].copy(), f"Spectrum of {channels[channel]}"
    if band is not None:
        values, (low, high) = survey.envelopes[channel, band].copy(), survey.bands[channel, band]
        title = f"Envelope of {channels[channel]}, from {low:,.0f} to {high:,.0f} Hz"
    known = _tones(verdict.train) if band is None else _struck(verdict.train)
    found = [each for each in verdict.findings if (each.channel, each.band) == (channel, band)]
    top = max(12, 3.3 * max(known.values()), *(1.1 * max(each.orders) for each in found))
    values[0], values = values[1], values[: int(top * survey.shaft)]
    return {
        "title": title,
        "logarithmic": band is None,
        "known": [{"name": name, "hertz": order * shaft} for name, order in known.items()],
        "found": [
            {"name": each.suspect.words, "hertz": [order * shaft for order in each.orders]}
            for each in found
        ],
        **thinned(survey.resolution, values, values),
    }


def _turning(train: Drivetrain) -> dict[str, float]:
    shafts = {f"shaft {name}": order for name, order in train.shafts.items()}
    return shafts | {f"belt to {name}": order for name, order in train.belts.items()}


def _struck(train: Drivetrain) -> dict[str, float]:
    return _turning(train) | {
        PARTS[each.part] + f" of {each.bearing}" * (each.bearing != ONLY_BEARING): each.order
        for each in train.defects
    }


def _tones(train: Drivetrain) -> dict[str, float]:
    meshes = {f"mesh to {name}": mesh.order for name, mesh in train.meshes.items()}
    return _turning(train) | meshes | {f"vanes on {name}": o for name, o in train.vanes.items()}
