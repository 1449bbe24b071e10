"""What a replay says of each machine, in words."""

from brinell.connectors.recordings.playback import MachineRecording
from brinell.connectors.recordings.track import UNTIMED, Track
from brinell.console.offline.history import History
from brinell.core.outcomes import EventKind, blind_spots_in_words
from brinell.core.settings.plant import MIN_WARMUP
from brinell.core.settings.schema import duration_text
from brinell.core.settings.sensors import Sensor
from brinell.models.analyses.prognosis.stages import Stage

_MOST_WORDS = 8


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def outcome(history: History) -> str:
    windows, machine = _count(history.windows, "window"), history.profile.machine
    if not history.windows:
        return f"not judged: no whole window of {machine.lead_sensor.length:,} samples"
    blind = blind_spots_in_words(history.last.blind_spots) if history.last else ""
    if blind and not history.judged:
        return f"not judged: {blind}"
    if not history.judged and history.warmup == history.windows:
        fix = "a shorter --warmup" if history.windows > MIN_WARMUP else "a longer recording"
        return f"not judged: it ends within the warm-up, after {windows}. Give {fix}"
    if not history.judged:
        return "not judged"
    parts = [
        _count(history.kinds[EventKind.INCIDENT_OPENED], "incident"),
        f"in alarm {history.in_alarm / history.judged:.1%} of the time",
        _count(len(history.conditions), "condition"),
    ]
    if faults := history.kinds[EventKind.SENSOR_FAULT]:
        parts.append(_count(faults, "sensor fault"))
    if history.last and history.stage > 0:
        parts.append(f"wear {Stage(history.stage).name.lower()} at the end")
    return ", ".join(parts) + (f". Not fully judged at the end: {blind}" if blind else "")


def inferences(recorded: MachineRecording) -> list[str]:
    machine, lines = recorded.profile.machine, []
    if "running" in recorded.inferred and (running := machine.running):
        lines.append(
            f"Inferred that it is off unless {running.channel} is above {running.above:g}. "
            "Give --running to change that."
        )
    if "contexts" in recorded.inferred:
        lines.append(
            f"Inferred contexts, which explain the other channels and are not judged: "
            f"{', '.join(machine.contexts)}. Give --context to change that."
        )
    return lines


def what_was_read(track: Track, sensor: Sensor) -> list[str]:
    channels = [
        f"{key} ({each.unit})" if each.unit else key for key, each in sensor.channels.items()
    ]
    pace = (
        f"at {sensor.rate:g} Hz" if sensor.rate >= 1 else f"every {duration_text(1 / sensor.rate)}"
    )
    files = f" from {track.files:,} files" if track.files > 1 else ""
    timed = f", timed by {', '.join(track.time_columns)}" if track.time_columns else ""
    lines = [f"Read {', '.join(channels)} {pace}{files}{timed}."]
    if track.held:
        lines.append("Values were stored on change, and each is held until the next: see --hold.")
    if track.ignored:
        lines.append(f"Left out: {', '.join(track.ignored):.1000}.")
    if missing := +track.missing:
        words = [f"{word[:40]!r} ({count:,})" for word, count in missing.most_common(_MOST_WORDS)]
        more = " and others" if len(missing) > _MOST_WORDS else ""
        total = _count(missing.total(), "value")
        lines.append(f"The file marks {total} as missing: {', '.join(words)}{more}.")
    oddities = +track.oddities
    if untimed := oddities.pop(UNTIMED, 0):
        lines.append(f"Left out {_count(untimed, 'row')} with no time.")
    if oddities:
        lines.append(
            f"Its times have {', '.join(_count(n, thing) for thing, n in oddities.items())}."
        )
    if track.local and oddities.keys() & {"backward step", "repeated time"}:
        lines.append(
            "They were taken as UTC. If the clocks went back for the winter, give --timezone."
        )
    if track.cut_short:
        lines.append("The file could not be read to its end.")
    return lines


def notes(recorded: MachineRecording, history: History) -> list[str]:
    lines = []
    for name, sensor in recorded.profile.machine.ordered_sensors.items():
        lines += what_was_read(recorded.recordings[name], sensor)
    lines += inferences(recorded)
    length = _count(recorded.profile.machine.lead_sensor.length, "sample")
    warmup = history.warmup
    lines.append(f"{_count(history.windows, 'window')} of {length}, {warmup:,} of them warm-up.")
    if (passed := history.windows - warmup - history.judged) > 0:
        lines.append(f"{passed:,} more were off, settling or without a sensor.")
    return lines
