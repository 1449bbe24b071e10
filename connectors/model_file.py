"""Trained models on disk, as safetensors: arrays and a little text, never a pickle."""

import zlib
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from brinell.core.errors import InputError
from brinell.core.plant import Machine, Plant
from brinell.models.profile import Pretrained, Profile, Profiles

FORMAT = "brinell-model"
VERSION = 1


def save_model(path: Path, profile: Profile, model: Pretrained) -> None:
    arrays = {
        f"{part}.{name}": np.ascontiguousarray(array)
        for part, state in (("detector", model.detector), ("lstm", model.lstm))
        for name, array in state.items()
    }
    notes = {
        "format": FORMAT,
        "version": str(VERSION),
        "method": profile.machine.detection.method,
        "meaning": str(profile.layout.meaning),
        "trained_on": _summarise(profile.machine),
    }
    path.write_bytes(safetensors.numpy.save(arrays, notes))


def load_profile(line: str, name: str, machine: Machine) -> Profile:
    profile, path = Profile(line, name, machine), machine.model
    if path is None:
        return profile
    try:
        content = path.read_bytes()
        with safetensors.safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
        arrays = safetensors.numpy.load(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: not a model file, or a damaged one ({error})") from error
    if notes.get("format") != FORMAT:
        raise InputError(f"{path}: not a model file from brinell train")
    if notes.get("version") != str(VERSION):
        raise InputError(f"{path}: model format {notes.get('version')} needs a newer Brinell")
    if (notes["meaning"], notes["method"]) != (
        str(profile.layout.meaning),
        machine.detection.method,
    ):
        raise InputError(
            f"{path}: trained on {notes['trained_on']}, but {name} has {_summarise(machine)}. "
            "Train it again with --plant"
        )
    detector, lstm = (
        {key.removeprefix(part): array for key, array in arrays.items() if key.startswith(part)}
        for part in ("detector.", "lstm.")
    )
    return Profile(line, name, machine, Pretrained(detector, lstm, zlib.crc32(content)))


def load_line(plant: Plant, line: str) -> Profiles:
    machines = plant.lines[line].machines
    return {name: load_profile(line, name, machine) for name, machine in machines.items()}


def _summarise(machine: Machine) -> str:
    sensors = "; ".join(
        f"{', '.join(each.signals)} at {each.rate:g} Hz in windows of {each.length} "
        f"({each.levels} levels of {each.wavelet}, {each.bands} bands)"
        for each in machine.ordered_sensors.values()
    )
    return f"{sensors}, for {machine.detection.method}"
