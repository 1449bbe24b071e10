"""Trained models on disk, as safetensors: arrays and a little JSON, never a pickle."""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from brinell.core.errors import InputError
from brinell.core.plant import Machine, Plant
from brinell.core.records import State
from brinell.models.detector import Arrays
from brinell.models.profile import Pretrained, Profile, Profiles

FORMAT = "brinell-model"
VERSION = 1


def save_model(path: Path, profile: Profile, model: Pretrained) -> None:
    arrays: Arrays = {}

    def set_aside(array: np.ndarray) -> State:
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(array)
        return {"array": name}

    state = json.dumps({"assessor": model.assessor, "lstm": model.lstm}, default=set_aside)
    notes = {
        "format": FORMAT,
        "version": str(VERSION),
        "meaning": str(profile.meaning),
        "trained_on": _summarise(profile.machine),
        "state": state,
        "checksum": str(_checksum(state, arrays)),
    }
    path.write_bytes(safetensors.numpy.save(arrays, notes))


def _checksum(state: str, arrays: Arrays) -> int:
    return zlib.crc32(state.encode() + b"".join(arrays[name].tobytes() for name in sorted(arrays)))


def load_profile(line: str, name: str, machine: Machine) -> Profile:
    profile, path = Profile(line, name, machine), machine.model
    meaning = profile.meaning  # Also finds a feature name that matches nothing, before any data.
    if path is None:
        return profile
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        with safetensors.safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: not a model file, or a damaged one ({error})") from error
    if notes.get("format") != FORMAT:
        raise InputError(f"{path}: not a model file from brinell train")
    if notes.get("version") != str(VERSION):
        raise InputError(f"{path}: model format {notes.get('version')} needs a newer Brinell")
    checksum = _checksum(notes.get("state", ""), arrays)
    if notes.get("checksum") != str(checksum):
        raise InputError(f"{path}: the model file is damaged")
    if notes["meaning"] != str(meaning):
        raise InputError(
            f"{path}: trained on {notes['trained_on']}, but {name} has {_summarise(machine)}. "
            "Train it again with this machine's settings"
        )
    state = json.loads(
        notes["state"], object_hook=lambda each: arrays[each["array"]] if "array" in each else each
    )
    return Profile(line, name, machine, Pretrained(state["assessor"], state["lstm"], checksum))


def load_line(plant: Plant, line: str) -> Profiles:
    machines = plant.lines[line].machines
    return {name: load_profile(line, name, machine) for name, machine in machines.items()}


def _summarise(machine: Machine) -> str:
    sensors = "; ".join(
        f"{', '.join(each.signals)} at {each.rate:g} Hz in windows of {each.length} "
        f"({each.levels} levels of {each.wavelet}, {each.bands} bands)"
        for each in machine.ordered_sensors.values()
    )
    extras = [machine.detection.method, *machine.components, *machine.contexts]
    return f"{sensors}, for {', '.join(extras)}"
