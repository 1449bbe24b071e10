"""A machine's latest waveform and spectrum, and its waterfall, as `spectra.js` draws them."""

import numpy as np

from brinell.connectors.spectra.record import recorded_channels
from brinell.connectors.spectra.recorder import Recorder
from brinell.console.plots.plot_data import numbers, thinned
from brinell.core.errors import NotFoundError
from brinell.core.records import SECOND, State
from brinell.core.settings.plant import Machine
from brinell.models.analyses.diagnosis.findings import PARTS
from brinell.models.analyses.vibration_views import kinds_of

_POINTS, _WATERFALL_SPECTRA = 2**14, 40
_MILLISECOND = SECOND // 1000


def choices(machine: Machine) -> State:
    """Each channel's views, and the order of each line that the plant file describes."""
    train, channels = machine.drivetrain, recorded_channels(machine)
    if not channels:
        raise NotFoundError(
            "this machine has no spectra, since none of its sensors gives a waveform"
        )
    kinds = {"Shaft": train.shafts, "Vane pass,": train.vanes, "Belt to": train.belts}
    kinds["Gear mesh,"] = {name: mesh.order for name, mesh in train.meshes.items()}
    lines = {f"{kind} {name}": own[name] for kind, own in kinds.items() for name in own}
    for each in train.defects:
        lines[f"{PARTS[each.part].capitalize()}, {each.bearing}"] = each.order
    return {
        "channels": {name: kinds_of(machine.signals[name].unit) for name in channels},
        "sensors": channels,
        "orders": lines,
    }


def sensor_chosen(machine: Machine, channel: str, view: str) -> str:
    if channel not in (known := choices(machine)["channels"]):
        raise NotFoundError(f"the channels with a spectrum are {', '.join(known)}")
    if view not in known[channel]:
        raise NotFoundError(f"the views of {channel} are {', '.join(known[channel])}")
    return recorded_channels(machine)[channel]


def latest(recorder: Recorder, machine: str, sensor: str, channel: str, view: str) -> State:
    shown: State = {"recording": recorder.is_recording(machine, sensor), "record": None}
    record = recorder.latest(machine, channel)
    if not (record and (own := record.views().get(view))):
        return shown
    waveform = own.waveform
    shown["record"] = {
        "time": record.time // _MILLISECOND,
        "rpm": record.rpm or None,
        "unit": own.unit,
        "resolution": own.resolution,
        "band": own.band,
        "spectrum": thinned(own.resolution, own.spectrum, own.spectrum, _POINTS),
        "waveform": None
        if waveform is None
        else thinned(1 / record.rate, waveform, np.abs(waveform), _POINTS),
    }
    return shown


def waterfall(recorder: Recorder, machine: str, channel: str, view: str, since: int) -> State:
    stored = recorder.archive.spectra(machine, channel, view, since, _WATERFALL_SPECTRA)
    unit = stored[-1][2].unit if stored else ""
    return {
        "unit": unit,
        "spectra": [
            {
                "time": time // _MILLISECOND,
                "rpm": rpm or None,
                "resolution": own.resolution,
                "amplitudes": numbers(own.spectrum, 2),
            }
            for time, rpm, own in stored
            if own.unit == unit
        ],
    }
