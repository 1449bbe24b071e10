"""Trained models on disk, as safetensors: arrays and a little JSON, never a pickle."""

import logging
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from brinell.connectors.files import replacing
from brinell.core.errors import InputError, naming
from brinell.core.formats import Format
from brinell.core.packing import pack, unpack_as_stored
from brinell.core.records import State
from brinell.core.settings.plant import Machine, Plant
from brinell.models import migrations
from brinell.models.analyses.prognosis.trained import segments
from brinell.models.analyses.registry import analyses_of, event_kinds
from brinell.models.detectors.registry import check_method
from brinell.models.profile import Pretrained, Profile, Profiles
from brinell.models.profile.pacing import at_trained_pace, paces_of

MODEL = Format[State, [Profile]]("model", migrations.model_to_version_2)
STAGE_MODEL = Format[State, [Profile]]("stage model")
MAX_BYTES = 2**29

log = logging.getLogger(__name__)


def _write(path: Path, kind: Format[State, ...], state: State) -> None:
    with replacing(path) as partial:
        partial.write_bytes(pack(kind, state))


def save_model(path: Path, profile: Profile, model: Pretrained) -> None:
    state = {"meaning": profile.meaning, "trained_on": _summarise(profile.machine)}
    state |= {"paces": paces_of(profile.machine), "detection": model.detection, "lstm": model.lstm}
    _write(path, MODEL, state)


def save_stage_model(path: Path, machine: Machine, model: State) -> None:
    _write(path, STAGE_MODEL, model | {"trained_on": describe_vibration(machine)})


def _read(path: Path, kind: Format[State, [Profile]]) -> tuple[State, int, int]:
    """The state, its version and a checksum of the file. The file itself is never rewritten."""
    try:
        with naming(path):
            facts = path.stat()
            if facts.st_size > MAX_BYTES:
                raise InputError(f"a {kind.name} file may be {MAX_BYTES // 2**20} MB at most")
            return _unpack(path, kind, facts.st_mtime_ns)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@lru_cache(maxsize=16)
def _unpack(path: Path, kind: Format[State, ...], changed: int) -> tuple[State, int, int]:
    """Machines that name one file share its arrays."""
    data = path.read_bytes()
    return *unpack_as_stored(kind, data), zlib.crc32(data)


def load_profile(
    line: str,
    name: str,
    machine: Machine,
    turn: float = 0.0,
    first_of_kind: dict[str, Profile] | None = None,
) -> Profile:
    check_method(machine.detection.method, f"lines.{line}.machines.{name}.detection.method")
    kinds = {} if first_of_kind is None else first_of_kind
    profile, pretrained = Profile(line, name, machine, turn=turn, first_of_kind=kinds), Pretrained()
    # Both find a setting that cannot work, before any data comes.
    _ = profile.meaning, analyses_of(profile)
    if machine.model:
        state, checksum, machine = _load_model(machine.model, profile)
        pretrained = Pretrained(state["detection"], state["lstm"], checksum)
    stage_model = _load_stage_model(machine.stage_model, profile) if machine.stage_model else {}
    if not (machine.model or stage_model):
        return profile
    return Profile(line, name, machine, pretrained, stage_model, turn, kinds)


def _load_model(path: Path, profile: Profile) -> tuple[State, int, Machine]:
    """Also the machine at the model's pace."""
    state, version, checksum = _read(path, MODEL)
    paces = state["paces"] if version > 1 else migrations.paces_of_version_1(state, profile)
    judged, trained = at_trained_pace(profile.machine, paces)
    as_trained = profile if trained is profile.machine else replace(profile, machine=trained)
    if state["meaning"] != as_trained.meaning:
        raise _misfit(path, state, profile.name, _summarise(profile.machine))
    return MODEL.migrate(state, version, as_trained), checksum, judged


def _load_stage_model(path: Path, profile: Profile) -> State:
    state = STAGE_MODEL.migrate(*_read(path, STAGE_MODEL)[:2], profile)
    name, machine = profile.name, profile.machine
    if state["trained_on"] != describe_vibration(machine):
        raise _misfit(path, state, name, describe_vibration(machine))
    if segments.gains_to_g(machine) is None:
        log.warning(
            "%s: %s needs vibration in a known unit such as g, so the stage comes from the "
            "machine's own history instead",
            *(name, path),
        )
        return {}
    return state


def _misfit(path: Path, state: State, name: str, has: str) -> InputError:
    return InputError(
        f"{path}: trained on {state['trained_on']}, but {name} has {has}. "
        "Train it again with this machine's settings"
    )


def describe_vibration(machine: Machine) -> str:
    sensor = machine.lead_sensor
    count = f"{len(sensor.signals)} channel{'s' * (len(sensor.signals) > 1)}"
    return f"{count} at {sensor.rate:g} Hz in windows of {sensor.length}"


def load_line(plant: Plant, line: str) -> Profiles:
    if plant.webhook and (unknown := set(plant.webhook.kinds or ()) - set(event_kinds())):
        known = ", ".join(event_kinds())
        raise InputError(f"webhook.kinds: no event is {min(unknown)!r}. They are {known}")
    machines = plant.lines[line].machines
    trained = [name for name, machine in machines.items() if machine.stage_model]
    if trained and plant.lines[line].publish == "features":
        raise InputError(
            f"machine {trained[0]}: a stage model reads samples, but line {line} publishes only "
            'features. Set publish = "raw", or leave stage_model out'
        )
    first_of_kind: dict[str, Profile] = {}
    profiles = {
        name: load_profile(line, name, machine, place / len(machines), first_of_kind)
        for place, (name, machine) in enumerate(machines.items())
    }
    paced = [name for name, each in profiles.items() if each.machine is not machines[name]]
    if paced and plant.lines[line].publish == "features":
        raise InputError(
            f"machine {paced[0]}: its model was trained at another rate, but line {line} publishes "
            'only features. Set publish = "raw", or poll it at the trained rate'
        )
    return profiles


def _summarise(machine: Machine) -> str:
    sensors = "; ".join(
        f"{', '.join(each.signals)} at {each.rate:g} Hz in windows of {each.length} "
        f"({each.levels} levels of {each.wavelet}, {each.bands} bands)"
        for each in machine.ordered_sensors.values()
    )
    extras = [machine.detection.method, *machine.components, *machine.contexts]
    return f"{sensors}, for {', '.join(extras)}"
