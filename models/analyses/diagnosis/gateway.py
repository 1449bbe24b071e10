"""The spectra that a gateway sends in place of samples, and the survey that they give back."""

import numpy as np

from brinell.core.records import SECOND, Spectra, Windows
from brinell.core.settings.plant import Machine
from brinell.models.analyses.diagnosis.combs import Envelope
from brinell.models.analyses.diagnosis.records import Recorder, vibration_channels
from brinell.models.analyses.diagnosis.survey import LEAST_SAMPLES, Survey

SURVEY_SECONDS = 60
_MOST_VALUES, _MOST_LINES = 2**15, 8192
"""Of all channels' spectra, so that they fit a message, and of one."""


class Surveyor:
    """One machine's. Give it the windows of every sensor, since one may hold the speed."""

    def __init__(self, machine: Machine, turn: float = 0.0) -> None:
        self._sooner = round(turn * SURVEY_SECONDS * SECOND)
        """The second survey comes this much early, so that a line's machines take turns."""
        self._machine, self._recorder = machine, Recorder(machine)
        self._channels = vibration_channels(machine) if machine.rpm else []
        self._rpm = machine.rpm if isinstance(machine.rpm, float) else 0.0
        self._last: int | None = None

    def add(self, windows: Windows) -> list[Spectra]:
        machine, out = self._machine, list[Spectra]()
        signals = machine.sensors[windows.sensor].signals
        is_lead = bool(self._channels) and windows.sensor == machine.lead_name
        for row, time in enumerate(windows.time.tolist() if self._channels else []):
            due = is_lead and (
                self._last is None or abs(time - self._last) >= SURVEY_SECONDS * SECOND
            )
            if machine.rpm in signals and (due or not is_lead):
                self._rpm = abs(float(windows.window(row)[signals.index(machine.rpm)].mean()))
            if due and self._rpm > 0:
                out += self._record(windows, row, time)
        return out

    def _record(self, windows: Windows, row: int, time: int) -> list[Spectra]:
        if not (record := self._recorder.add(windows.window(row), time, self._rpm)):
            return []
        self._last, self._sooner = record.time - self._sooner, 0
        self._recorder.clear()
        if record.samples.shape[1] < LEAST_SAMPLES:
            return []
        taken = self._recorder.survey(record)
        # The widest band, which trends are read from, and then any that shows impacts better.
        widest, clearest = [0] * len(self._channels), _clearest_bands(taken)
        choices = [widest] if clearest == widest else [widest, clearest]
        return [self._spectra(windows, record.time, taken, bands) for bands in choices]

    def _spectra(self, windows: Windows, time: int, taken: Survey, chosen: list[int]) -> Spectra:
        signals = self._machine.lead_sensor.signals
        count = min(taken.spectrum.shape[1], _MOST_LINES, _MOST_VALUES // len(signals))
        values, bands = np.zeros((2, len(signals), count), np.float32), np.zeros((len(signals), 2))
        for own, (name, band) in enumerate(zip(self._channels, chosen, strict=True)):
            at, envelope = signals.index(name), taken.envelopes[own, band, :count]
            values[0, at], values[1, at, : len(envelope)] = taken.spectrum[own, :count], envelope
            bands[at] = taken.bands[own, band]
        values[0, :, 0] = -taken.rpm  # No amplitude is negative, so this cannot be taken for one.
        return Spectra(windows.machine, windows.sensor, time, values, taken.resolution, bands)


def _clearest_bands(taken: Survey) -> list[int]:
    combs = (
        [Envelope(each).strongest_comb(taken.shaft) for each in own] for own in taken.envelopes
    )
    return [int(np.argmax([comb.prominence if comb else 0 for comb in own])) for own in combs]


def received(spectra: Spectra, machine: Machine, rpm: float) -> Survey | None:
    """`rpm` serves where a gateway is too old to send its own. None if the speed is not known."""
    sensor = machine.lead_sensor
    own = [sensor.signals.index(name) for name in vibration_channels(machine)]
    if spectra.sensor != machine.lead_name or spectra.values.shape[2] < LEAST_SAMPLES // 8:
        return None
    values = np.nan_to_num(spectra.values[:, own], posinf=0, neginf=0).astype(float)
    sent, (spectrum, envelope), bands = -values[0, 0, 0], np.abs(values), spectra.bands[own]
    spectrum[:, 0], rpm = 0, sent if sent > 0 else rpm
    if sent <= 0:  # Nor does it send the envelope's level, which noise makes about this.
        envelope[:, 0] = 2 * np.linalg.norm(envelope, axis=1)
    if not 1 <= rpm / 60 / spectra.resolution < spectrum.shape[1]:
        return None
    widest = sent > 0 and bool((np.diff(bands) > sensor.rate / 3).all())
    facts = bands[:, None], spectra.resolution, float(rpm)
    return Survey(spectrum, envelope[:, None], *facts, has_widest=widest)
