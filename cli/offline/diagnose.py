"""brinell diagnose"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import fill

import numpy as np

from brinell.connectors.recordings.folders import Track, open_sensors
from brinell.connectors.recordings.machines import Flags, open_machine
from brinell.console.offline.report import write_page
from brinell.console.plots.diagnosis_plot import plots_of
from brinell.core.errors import InputError
from brinell.core.records import Floats, State
from brinell.core.settings.drivetrain import Drivetrain
from brinell.core.settings.mechanics import Iso, Tacho
from brinell.models.analyses.diagnosis import angle, survey, verdict
from brinell.models.analyses.diagnosis.findings import NONE, PARTS
from brinell.models.analyses.diagnosis.records import vibration_channels
from brinell.models.features.velocity import factor_of, vibration_among

_MOST_RECORDS = 8
"""Of `turns_wanted` each, whose spectra are averaged."""
_MOST_VALUES, _MOST_TURNS = 2**23, 1900
_SPEEDS = {
    "stated": "as given, since no line of the shaft stood out to check it by",
    "channel": "by its channel",
    "tacho": "by the tacho",
    "signal": "by its own lines",
}


@dataclass(frozen=True)
class _Subject:
    """What is known of the machine in a recording."""

    tracks: list[Track]
    """The one of vibration is first."""
    units: dict[str, str]
    """Of the channels to diagnose."""
    rpm: float | str
    tacho: Tacho | None
    train: Drivetrain
    iso: Iso


def diagnose(
    path: Path,
    flags: Flags,
    as_json: bool,
    plot: Path | None,
    train: Drivetrain | None = None,
    pulses: int | None = None,
) -> None:
    """`train` and `pulses` describe the machine where no plant file does."""
    subject = _planned(path, flags) if flags.plant else _unplanned(path, flags, train, pulses)
    taken, channels = _survey(path, subject)
    factors = np.array([factor_of(subject.units[name]) for name in channels])
    found = verdict.diagnose(taken, subject.train, factors, subject.iso.bounds[1])
    details, message = found.describe(channels), f"{found.message(channels)}."
    notes = _notes(details, subject, channels)
    if plot:
        shown = plots_of(found, channels)
        values = {"message": message, "findings": details["findings"], "notes": notes}
        write_page("diagnosis.html", plot, name=path.name, plots=shown, **values)
    if as_json:
        print(json.dumps(details, indent=2))
        return
    print(f"{found.findings[0].fault if found.findings else NONE}: {message}", *notes, sep="\n")
    for each in details["findings"]:
        _print_finding(each)
    if subject.train.defects and details["fault"] in (NONE, *PARTS):
        print(
            "\nThe envelope of {:,.0f} to {:,.0f} Hz, against its floor:".format(
                *details["band_hz"]
            )
        )
        for part, strength in details["strengths"].items():
            print(f"  {PARTS[part]:16} {details['lines_hz'][part]:8.1f} Hz  x {strength:g}")


def _print_finding(found: State) -> None:
    words, rival = found["words"], found["rival"]
    print(f"\n{words[0].upper()}{words[1:]}, with {found['confidence']} confidence")
    parts = {
        "Heard on": f"{found['heard_on']}. The part itself may be elsewhere",
        "Evidence": found["evidence"],
        "Next best": rival and f"{rival['words'].capitalize()}, at {rival['order']:g} orders",
        "Action": found["action"],
    }
    for title, text in parts.items():
        if text:
            print(fill(f"{text}.", 100, initial_indent=f"  {title:11}", subsequent_indent=" " * 13))


def _notes(details: State, subject: _Subject, channels: list[str]) -> list[str]:
    followed = ", and its changes were followed" * details["speed_followed"]
    notes = [
        f"Read {', '.join(channels)} at {subject.tracks[0].rate:g} Hz.",
        f"The shaft turns at {details['rpm']:,.0f} rpm {_SPEEDS[details['speed_from']]}{followed}.",
    ]
    if not subject.train.defects:
        notes.append("The bearing was not examined: give --bearing.")
    if details["shaft"] is None:
        notes.append(
            "Unbalance, misalignment and looseness were not examined: give --unit, such as g."
        )
    return notes


def _planned(path: Path, flags: Flags) -> _Subject:
    recorded = open_machine(path, flags)
    machine, name = recorded.profile.machine, recorded.profile.name
    if machine.rpm is None:
        raise InputError(f"machine {name} has no rpm in the plant file: add it, or give --rpm")
    units = {each: machine.signals[each].unit for each in vibration_channels(machine)}
    tracks = [recorded.recordings[sensor] for sensor in machine.ordered_sensors]
    return _Subject(tracks, units, machine.rpm, machine.tacho, machine.drivetrain, machine.iso)


def _unplanned(path: Path, flags: Flags, train: Drivetrain | None, pulses: int | None) -> _Subject:
    rpm, hints = flags.settings.get("rpm"), flags.hints
    if rpm is None:
        raise InputError("give --rpm, as a speed or a channel's name, or else --plant")
    if isinstance(rpm, str) and hints.channels and rpm not in hints.channels:
        hints = replace(hints, channels=(*hints.channels, rpm))
    tracks = sorted(open_sensors(path, hints).values(), key=lambda each: -each.rate)
    names = [name for track in tracks for name in track.channels]
    if isinstance(rpm, str) and rpm not in names:
        raise InputError(
            f"{path}: --rpm is a speed or one of {', '.join(names):.1000}, not {rpm!r}"
        )
    if pulses and not (isinstance(rpm, str) and rpm in tracks[0].channels):
        raise InputError("with --pulses, --rpm names the tacho's channel, beside the vibration")
    units = dict(zip(tracks[0].channels, tracks[0].units, strict=True))
    units = {name: units[name] for name in vibration_among(units) if name != rpm}
    tacho = Tacho(channel=rpm, pulses=pulses) if pulses else None
    train = train or Drivetrain.of({}, flags.settings.get("bearings", {}))
    return _Subject(tracks, units, rpm, tacho, train, Iso())


def _survey(path: Path, subject: _Subject) -> tuple[survey.Survey, list[str]]:
    track, train = subject.tracks[0], subject.train
    most, turns = (
        _MOST_VALUES // len(track.channels),
        min(_MOST_RECORDS * survey.turns_wanted(train), _MOST_TURNS),
    )
    if not isinstance(subject.rpm, str):
        most = min(most, int(turns * 60 / subject.rpm * track.rate) + survey.LEAST_SAMPLES)
    began, samples = _longest_run(track, most)
    channels = dict(zip(track.channels, samples, strict=True))
    made, exact = _turns_made(path, subject, channels, began)
    count = samples.shape[1] if made is None else int(np.searchsorted(made, made[0] + turns))
    rpm = (
        float(subject.rpm)
        if made is None
        else float(np.ptp(made[:count])) / count * track.rate * 60
    )
    if why := survey.obstacle(count, track.rate, rpm, train):
        raise InputError(f"{path}: {why}")
    filled = {name: _filled(channels[name][:count]) for name in subject.units}
    if not (readable := {name: each for name, each in filled.items() if each is not None}):
        raise InputError(f"{path}: every channel is flat, or has too many samples missing")
    speed = rpm if made is None else made[:count]
    return survey.take(np.stack([*readable.values()]), track.rate, speed, train, exact), [*readable]


def _filled(signal: Floats) -> Floats | None:
    known = np.isfinite(signal)
    if known.mean() <= 0.99 or not np.ptp(signal[known]):
        return None
    return np.where(known, signal, signal[known].mean())


def _turns_made(
    path: Path, subject: _Subject, channels: dict[str, Floats], began: int
) -> tuple[Floats | None, bool]:
    """At each sample, and whether that is from a tacho. None where the speed is only stated."""
    name, rate = subject.tacho.channel if subject.tacho else subject.rpm, subject.tracks[0].rate
    count = len(next(iter(channels.values())))
    if not isinstance(name, str):
        return None, False
    if name in channels and (subject.tacho or angle.is_pulse_train(np.nan_to_num(channels[name]))):
        pulses = subject.tacho.pulses if subject.tacho else 1
        if (turns := angle.from_pulses(np.nan_to_num(channels[name]), pulses)) is None:
            raise InputError(f"{path}: {name} has too few pulses to give a speed")
        return turns, True
    times = began + np.arange(count) * (1e9 / rate)
    at, speeds = (times, channels[name]) if name in channels else _readings(subject, name, times)
    known = np.isfinite(speeds)
    if not known.any() or not np.median(np.abs(speeds[known])) > 0:
        raise InputError(f"{path}: {name} gives no speed above 0 while the vibration was recorded")
    return angle.from_speeds(np.interp(times, at[known], speeds[known]), rate), False


def _readings(subject: _Subject, name: str, times: Floats) -> tuple[Floats, Floats]:
    """The times and values of a slower sensor's channel, until the last of these times."""
    track = next(each for each in subject.tracks if name in each.channels)
    parts = [np.empty((2, 0))]
    for block in (each for batch in track.blocks("", "") for each in batch):
        part = np.stack([block.times(track.rate), block.samples[track.channels.index(name)]])
        parts = [*parts, part] if block.time > times[0] else [part]
        if block.time > times[-1]:
            break
    at, values = np.concatenate(parts, axis=1)
    return at, values


def _longest_run(track: Track, enough: int) -> tuple[int, Floats]:
    """The time and samples of the first unbroken stretch that is long enough, or the longest."""
    best: tuple[int, list[Floats]] = 0, [np.empty((len(track.channels), 0))]
    run: list[Floats] = []
    longest = length = began = 0
    for block in (each for batch in track.blocks("", "") for each in batch):
        if block.after_gap or not run:
            run, length, began = [], 0, block.time
        run.append(block.samples)
        if (length := length + block.samples.shape[1]) >= longest:
            best, longest = (began, run), length
        if length >= enough:
            break
    return best[0], np.concatenate(best[1], axis=1)[:, :enough]
