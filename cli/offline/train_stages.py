"""brinell train stages"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from brinell.cli.offline.recordings import progress_bar, read_all
from brinell.connectors.model_file import describe_vibration, save_stage_model
from brinell.connectors.outputs.claims import claim
from brinell.connectors.recordings.labels import read_onsets
from brinell.connectors.recordings.machines import Flags, open_machine
from brinell.connectors.recordings.playback import MachineRecording
from brinell.console.offline.report import write_page
from brinell.console.plots.plot_data import numbers
from brinell.console.templates import when
from brinell.core.errors import InputError
from brinell.core.records import Floats, Ints, Rows, Segment, State, spaced
from brinell.models.analyses.prognosis.trained import segments, stage_model, stage_training
from brinell.models.analyses.prognosis.trained.stage_training import Examples
from brinell.operators.join import Joined

_LEAST_SEGMENTS = 20
_SENSOR = re.compile(r"[-_ .](vibration|acc|temperature|temp)$", re.IGNORECASE)


@dataclass(frozen=True)
class Recipe:
    stages: int
    encoder: str
    classifier: str
    epochs: int


@dataclass(frozen=True)
class Life:
    """One recording that runs to failure."""

    segments: list[Segment]
    time: Ints
    peak: Floats
    rms: Floats
    """Each window's, of the first channel and in g."""


def train_stages(
    files: list[Path], flags: Flags, labels: Path | None, recipe: Recipe, out: Path, force: bool
) -> None:
    plot = out.with_suffix(".html")
    claim([out, plot], [*files, *flags.files, *filter(None, [labels])], force)
    machines, onsets = open_lives(files, flags), labels and read_onsets(labels, flags.hints)
    parts = []
    for name, recorded in machines.items():
        known = onsets and (onsets.get(name) or onsets.get(recorded.profile.name))
        if labels and not known:
            raise InputError(f"{labels} has no row for {name}")
        life = read_life(recorded)
        if known and not life.time[0] <= known[1] <= life.time[-1]:
            raise InputError(
                f"{name} turns critical outside its recording: is {labels} on its clock?"
            )
        if not (times := known or _by_rule(life)):
            raise InputError(f"{name} never stays at 1 g, so the rule finds no wear: give --labels")
        parts.append(Examples.of(life.segments, times, recipe.stages))
        degraded, critical = (when(time, recorded.lead.dated) for time in times)
        how = "as labelled" if known else "model-labelled, by the 1 g rule"
        print(
            f"{name}: {len(life.segments):,} segments, degraded from {degraded} "
            f"and critical from {critical} ({how})"
        )

    examples = Examples.join(parts)
    model: State = {"stages": recipe.stages, "both": None}
    model["vibration"] = _fit(examples, False, recipe)
    if len(set((warm := examples.with_temperature()).stages)) == len(set(examples.stages)):
        model["both"], examples = _fit(warm, True, recipe), warm
    else:
        print("Not every stage has a temperature in degC, so the model reads vibration alone")
    save_stage_model(out, next(iter(machines.values())).profile.machine, model)

    encoder = (model["both"] or model["vibration"])["encoder"]
    examples = examples.take(spaced(np.arange(len(examples.stages)), 5000))
    codes = stage_model.encode(encoder, examples.inputs(bool(model["both"])))
    silhouette, projected = stage_training.separation(codes, examples.stages)
    projection = {
        "codes": [numbers(each, 4) for each in projected.T],
        "stages": examples.stages.tolist(),
        "names": stage_training.NAMES[recipe.stages],
    }
    write_page(
        "stages.html",
        plot,
        silhouette=silhouette,
        projection=projection,
    )
    print(f"Silhouette {silhouette:.2f}. Model: {out}. Projection: {plot}")


def open_lives(files: list[Path], flags: Flags) -> dict[str, MachineRecording]:
    """NAME_temperature is the same machine as NAME or NAME_vibration."""
    named = [
        (
            _SENSOR.sub("", path.stem),
            path,
            "temp" in (_SENSOR.findall(path.stem) or [""])[0].lower(),
        )
        for path in files
    ]
    beside = {name: path for name, path, is_temperature in named if is_temperature}
    flags, machines = (
        replace(flags, settings={"model": None, "stage_model": None}),
        dict[str, MachineRecording](),
    )
    for name, path, _ in (each for each in named if not each[2]):
        recorded = open_machine(path, flags, beside.pop(name, None))
        machine, first = recorded.profile.machine, next(iter(machines.values()), recorded)
        if segments.gains_to_g(machine) is None:
            raise InputError(f"{path}: its vibration's unit is not known: give --unit, such as g")
        if machine.lead_sensor.length < segments.LEAST_WINDOW:
            raise InputError(f"{path}: it takes windows of {segments.LEAST_WINDOW} samples or more")
        if describe_vibration(machine) != describe_vibration(first.profile.machine):
            raise InputError(f"{path} has other channels, rate or windows than {first.lead.path}")
        if machines.setdefault(name, recorded) is not recorded:
            raise InputError(f"two recordings are called {name}: rename one")
    if beside:
        raise InputError(f"{next(iter(beside.values()))}: no vibration of the same name was given")
    return machines


def read_life(recorded: MachineRecording) -> Life:
    found: list[Segment] = []
    columns: list[Floats] = []
    times: list[Ints] = []
    wanted = [recorded.profile.layout.find(feature)[0] for feature in ("peak", "rms")]

    def note(batch: list[Joined]) -> None:
        found.extend(each for each in batch if isinstance(each, Segment))
        for rows in (each for each in batch if isinstance(each, Rows)):
            times.append(rows.time)
            columns.append(rows.features[:, wanted])

    read_all(
        [replace(recorded, profile=replace(recorded.profile, stage_model={"in": "training"}))], note
    )
    if len(found) < _LEAST_SEGMENTS:
        raise InputError(f"{recorded.lead.path}: it takes five minutes of running or more")
    gains = segments.gains_to_g(recorded.profile.machine)
    assert gains is not None
    return Life(found, np.concatenate(times), *(np.concatenate(columns) * gains[0]).T)


def _by_rule(life: Life) -> tuple[int, int] | None:
    windows = stage_training.onsets_by_rule(life.peak, life.rms)
    return windows and (int(life.time[windows[0]]), int(life.time[windows[1]]))


def _fit(examples: Examples, both: bool, recipe: Recipe) -> State:
    if len(set(examples.stages)) < 2:
        raise InputError("every segment is of one stage: are the labels on the recordings' clock?")
    with progress_bar() as progress:
        task = progress.add_task("Training", total=recipe.epochs)
        return stage_training.fit_variant(
            *(examples, both, recipe.encoder, recipe.classifier, recipe.epochs),
            lambda loss: progress.update(task, advance=1, description=f"Loss {loss:.3g}"),
        )
