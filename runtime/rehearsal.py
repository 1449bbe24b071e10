"""A machine's short, made-up life: warm-up, normal running, a fault, and the naming of that fault.

Running it loads every kernel and library that the real machine will need, so no list of them has
to be kept. Nothing that it finds is stored or shown.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from itertools import cycle, islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event as Flag
from typing import Any

import bytewax.operators as op
import numpy as np
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSource, run_main

from brinell.connectors.callback import CallbackSink
from brinell.connectors.outputs.evidence import keep_evidence, read_evidence
from brinell.core.actions import Import
from brinell.core.commands import Command
from brinell.core.outcomes import Assessed, Event, Outcome, by_machine
from brinell.core.records import SECOND, Block, Floats, Message, Packet, Rows, State
from brinell.core.settings.plant import Machine
from brinell.core.settings.sensors import Sensor
from brinell.flows.chain import assess
from brinell.models.analyses.diagnosis.scheduler import Diagnosis
from brinell.models.features import velocity
from brinell.models.profile import Profile
from brinell.operators.training import Trainer

_WARMUP, _FAULT, _NAMED, _END = 40, 70, 110, 120
"""In windows."""
_BATCHES = (1, 1, 8)
"""Windows that come together, in turn. An array of one row can need a kernel of its own."""
_BATCH_SAMPLES = 2**23
_FOR_DIAGNOSIS = "scipy.fft", "scipy.interpolate", "scipy.ndimage"
"""It takes seconds of signal, which would be slow to make up, and has no kernels."""


def one_of_each_kind(machines: Iterable[tuple[str, Machine]]) -> dict[str, Machine]:
    """Machines of one kind run the same code on the same types. The smallest stands for them."""
    kinds: dict[Hashable, tuple[str, Machine]] = {}
    for name, machine in sorted(machines, key=lambda each: _samples(each[1])):
        kinds.setdefault(_kind(machine), (name, machine))
    return dict(kinds.values())


def _samples(machine: Machine) -> int:
    return sum(each.length * len(each.channels) for each in machine.sensors.values())


def _kind(machine: Machine) -> Hashable:
    sensors = frozenset(
        (
            name == machine.lead_name,
            (each.length == 1, each.is_waveform, each.wavelet, not velocity.obstacle(each)),
            (bool(each.levels), bool(each.bands), len(each.signals) == 1),
        )
        for name, each in machine.sensors.items()
    )
    judged = len(machine.signals) - len(machine.contexts)
    given = machine.running, machine.rpm, machine.model, machine.components
    return (
        (sensors, min(len(machine.contexts), 2), min(judged, 2), *map(bool, given)),
        (machine.detection.method, machine.detection.reduction, machine.lstm.enabled),
        machine.stage_model,
    )


def rehearse_gateway(profile: Profile) -> None:
    """The features, in both precisions: which of them comes depends on the sender."""
    for name, sensor in profile.machine.sensors.items():
        spans = np.array([0]), np.array([sensor.length])
        single = _noise(len(sensor.signals), sensor.length, 0)
        for samples in (single, single.astype(np.float64)):
            profile.layout.feature_sets[name].extract(samples, *spans)
    for module in _FOR_DIAGNOSIS if Diagnosis.applies(profile) else ():
        import_module(module)


def rehearse_monitor(profile: Profile, stop: Flag) -> list[Outcome]:
    profile, outcomes = replace(profile, machine=_hurried(profile.machine)), list[Outcome]()

    def life() -> Iterator[Sequence[Message]]:
        yield from _batches(profile, range(_NAMED))
        yield _naming(profile, outcomes)
        yield from _batches(profile, range(_NAMED, _END))

    _run(profile, takewhile(lambda _: not stop.is_set(), life()), outcomes, live=True)
    if not stop.is_set():
        rehearse_gateway(profile)
    with TemporaryDirectory(prefix="brinell-") as name:
        told = [each for each in outcomes if isinstance(each, Event) and each.evidence]
        keep_evidence(Path(name), {profile.name: profile}, told[:1])
        for path in Path(name).rglob("*.parquet"):
            read_evidence(Path(name), path.stem)
    return outcomes


def rehearse_replay(profile: Profile) -> None:
    """Nothing is named in a replay, which spares the libraries for that."""
    profile = replace(profile, machine=_hurried(profile.machine))
    _run(profile, _batches(profile, range(_END)), [], live=False)


def _run(
    profile: Profile, batches: Iterable[Sequence[Message]], outcomes: list[Outcome], live: bool
) -> None:
    def keep(new: list[Outcome]) -> None:
        outcomes.extend(by_machine(new))

    flow, name = Dataflow("rehearsal"), profile.name
    source = op.input("batches", flow, TestingSource(batches))
    messages = op.flat_map("messages", source, lambda batch: [(name, each) for each in batch])
    with closing(Trainer(patient=True)) as trainer:
        # With a silent twin it joins a cohort, whose kernels it may need too.
        judged = assess(messages, {name: profile, f"{name} twin": profile}, trainer, live)
        op.output("outcomes", judged, CallbackSink(keep))
        run_main(flow)


def _hurried(machine: Machine) -> Machine:
    fields: dict[str, Any] = {name: getattr(machine, name) for name in machine.model_fields_set}
    lstm = machine.lstm.model_copy(update={"handover": 0})
    fields |= {"warmup": _WARMUP, "settle": 0.0, "run_down": 0.0, "lstm": lstm}
    return Machine.model_construct(**fields)  # A copy would keep the cached length of the warm-up.


def _batches(profile: Profile, numbers: range) -> Iterator[list[Block]]:
    windows, sizes = (_blocks(profile, number) for number in numbers), cycle(_BATCHES)
    most = max(1, _BATCH_SAMPLES // _samples(profile.machine))
    while batch := list(islice(windows, min(most, next(sizes)))):
        yield [block for blocks in batch for block in blocks]


def _blocks(profile: Profile, number: int) -> list[Block]:
    """One window of each sensor, all ending together, and the lead's last."""
    machine, lead = profile.machine, profile.machine.lead_sensor
    end = 10**9 + number * max(lead.period, lead.length / lead.rate)
    return [
        Block(
            profile.name,
            name,
            round(
                (end - sensor.length / sensor.rate - (sensor is not lead) / sensor.rate) * SECOND
            ),
            _window(machine, sensor, number),
            after_gap=sensor.length > 1
            and not sensor.window.marker
            and sensor.step != sensor.length,
        )
        for name, sensor in reversed(machine.ordered_sensors.items())
    ]


def _window(machine: Machine, sensor: Sensor, number: int) -> Floats:
    samples = _noise(len(sensor.channels), sensor.length, number)
    for row, (name, channel) in zip(samples, sensor.channels.items(), strict=True):
        if name == sensor.window.marker:
            row[:] = number if sensor.window.counter else np.arange(len(row)) == 0
        elif machine.running and name == machine.running.channel:
            row += 1500 + 2 * abs(machine.running.above)
        elif channel.context or name == machine.rpm:
            row += 1500
        else:
            row += 0 if sensor.is_waveform else 20
            row *= 4 if number >= _FAULT else 1
    return samples


def _noise(channels: int, length: int, seed: int) -> Floats:
    """Channels overlap in one stretch of noise, which is much quicker to make for a wide sensor."""
    noise = np.random.default_rng(seed).random(length + channels, np.float32) - np.float32(0.5)
    return np.lib.stride_tricks.sliding_window_view(noise, length)[:channels].copy()


def _naming(profile: Profile, outcomes: list[Outcome]) -> list[Packet]:
    """The command that teaches it the fault, from the windows that have been judged so far."""
    judged = [each.rows.bare() for each in outcomes if isinstance(each, Assessed)]
    if sum(map(len, judged)) <= _FAULT:
        return []
    rows = Rows.join(judged)

    def example(name: str, part: Rows) -> State:
        windows = {key: getattr(part, key) for key in ("features", "faults", "fresh")}
        windows["condition"] = np.zeros(len(part), np.int32)
        told: State = {"era": None, "name": name, "fault": bool(name), "numbers": []}
        return told | {"windows": windows, "columns": profile.columns, "settings": profile.settings}

    examples = {
        "lessons": [example("fault", rows[_FAULT:])],
        "healthy": example("", rows[:_WARMUP]),
    }
    action, time = Import(names={"fault": True}), int(rows.end[-1])
    command = Command(profile.name, 1, action, "", time, examples | {"merges": []})
    return [Packet(profile.name, 1, 1, 0, 1, command.to_bytes())]
