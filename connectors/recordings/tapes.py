"""From the files and flags of a command line to machines that the flow can run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brinell.connectors.model_file import load_profile
from brinell.connectors.recordings.recording import Recording
from brinell.connectors.recordings.source import Tape
from brinell.core.errors import InputError
from brinell.core.plant import MIN_WARMUP, Machine, Plant
from brinell.core.plant_file import validate
from brinell.core.sensors import Sensor, default_window

LINE = "replay"
WARMUP_SHARE = 0.2
USUAL_WARMUP = (30, 20_000)


@dataclass(frozen=True)
class Flags:
    rate: float | None = None
    window: int | None = None
    warmup: int | None = None
    channels: tuple[str, ...] = ()
    model: Path | None = None
    plant: Plant | None = None
    line: str | None = None
    machine: str | None = None
    training: bool = False


def open_tape(path: Path, flags: Flags) -> Tape:
    name = path.resolve().name if path.is_dir() else path.stem
    if flags.plant:
        line, machine = _find_machine(flags.plant, flags.line, flags.machine, name)
        recordings = {
            key: Recording(_sensor_file(path, key, machine), list(sensor.channels), sensor.rate)
            for key, sensor in machine.sensors.items()
        }
        tables = {key: getattr(machine, key) for key in machine.model_fields_set}
    else:
        recording = Recording(path, flags.channels, flags.rate)
        line, recordings = LINE, {"recording": recording}
        tables = {"sensors": {"recording": _describe(recording, flags.window)}}
        machine = validate(Machine, tables, str(path))
    if flags.training:  # The model that the plant file names may be the one about to be made.
        tables["model"] = None
    elif flags.model:
        tables["model"] = flags.model
    if flags.warmup or flags.training or "warmup" not in tables:
        lead = recordings[machine.lead_name]
        tables["warmup"] = flags.warmup or _share_for_warmup(lead, machine.lead_sensor)
    return Tape(load_profile(line, name, validate(Machine, tables, str(path))), recordings)


def _describe(recording: Recording, window: int | None) -> dict[str, Any]:
    usual, burst = default_window(recording.rate), recording.pace.burst
    whole_capture = burst if burst and usual > 1 and burst <= 8 * usual else None
    return {
        "rate": recording.rate,
        "channels": {name: {"unit": recording.unit} for name in recording.channels},
        "window": {"length": window or whole_capture or usual},
    }


def _share_for_warmup(recording: Recording, sensor: Sensor) -> int:
    windows, (fewest, most) = recording.rows // sensor.step, USUAL_WARMUP
    share = max(round(windows * WARMUP_SHARE), min(fewest, windows // 2), MIN_WARMUP)
    return min(share, most)


def _find_machine(
    plant: Plant, line: str | None, wanted: str | None, stem: str
) -> tuple[str, Machine]:
    lines = [plant.choose_line(line)] if line else plant.lines
    known = [(each, *item) for each in lines for item in plant.lines[each].machines.items()]
    only = len(known) == 1 and not wanted
    found = [(each, machine) for each, name, machine in known if only or name == (wanted or stem)]
    if not found:
        names = ", ".join(dict.fromkeys(name for _, name, _ in known))
        raise InputError(
            f"the plant has no machine {wanted or stem!r}: give --machine, one of {names}"
        )
    if len(found) > 1:
        raise InputError(f"several lines have a machine {wanted or stem!r}: give --line")
    return found[0]


def _sensor_file(path: Path, sensor: str, machine: Machine) -> Path:
    if not path.is_dir():
        if len({each.rate for each in machine.sensors.values()}) > 1:
            raise InputError(
                f"{path}: this machine's sensors have different rates. Name a folder with one "
                f"file for each: {', '.join(machine.sensors)}"
            )
        return path
    files = [each for each in path.iterdir() if each.stem == sensor]
    if len(files) != 1:
        raise InputError(f"{path}: expected one file for sensor {sensor!r}, such as {sensor}.csv")
    return files[0]
