"""brinell train"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from brinell.cli.offline.recordings import progress_bar, read_all
from brinell.connectors.model_file import save_model
from brinell.connectors.outputs.claims import claim
from brinell.connectors.recordings.inputs import group
from brinell.connectors.recordings.machines import Flags, only_machine
from brinell.connectors.recordings.maintenance import read_log
from brinell.console.offline.report import write_page
from brinell.core.errors import InputError
from brinell.core.records import Arrays, Floats, Rows
from brinell.models.detection.alarms import MachineAlarms
from brinell.models.numerics.sampling import WarmupSample
from brinell.models.profile import Pretrained, Profile
from brinell.operators.bad_periods import during, unjudged
from brinell.operators.join import Joined

LSTM_WINDOWS = 4096


def train(
    files: list[Path], flags: Flags, out: Path, log: Path | None, epochs: int, force: bool
) -> None:
    curve = out.with_suffix(".loss.html")
    claim([out, curve], [*files, *flags.files, *filter(None, [log])], force)
    # The model that the plant file names may be the one about to be made.
    flags = replace(flags, settings={"model": None, "stage_model": None, "warmup": None})
    inputs = group(files, flags.hints)
    machines = [only_machine(each, flags) for each in inputs]
    profile = machines[0].profile
    for given, recorded in zip(inputs, machines, strict=True):
        if recorded.profile.meaning != profile.meaning:
            raise InputError(f"{given.path} has other channels, rate or windows than {files[0]}")

    periods = _not_normal(log, flags, flags.machine or profile.name) if log else []
    detection, sample = MachineAlarms(profile, endless=True), WarmupSample(LSTM_WINDOWS)

    def learn(batch: list[Joined]) -> None:
        for rows in (each for each in batch if isinstance(each, Rows)):
            rows = unjudged(rows, during(rows, periods)) if periods else rows
            detection.assess(rows, None)
            if profile.forecasts:
                sample.add(profile.layout.usable_rwe(rows))

    read_all(machines, learn)
    detection.finish_warmup()
    if detection.expected:
        detection.expected.history.assume_steady()
    if not detection.operating.detector.ready:
        needed = detection.operating.group.needed
        raise InputError(
            f"training needs {needed} windows of running, and found {detection.counted}"
        )
    lstm = _train_lstm(profile, sample.rows(), sample.run, epochs, curve) if sample.seen else {}
    save_model(out, profile, Pretrained(detection.snapshot(), lstm))
    channels = ", ".join(profile.layout.channels)
    print(f"Learned {channels} from {detection.counted:,} windows. Model: {out}")


def _not_normal(log: Path, flags: Flags, name: str) -> list[tuple[int, int]]:
    """Each logged bad period, and all that came before the last repair."""
    entries = read_log(log, flags.hints).for_machines([name], required=False)[name]
    return [(-(2**63) if each.repair else each.time, each.end) for each in entries]


def _train_lstm(profile: Profile, rwe: Floats, run: int, epochs: int, curve: Path) -> Arrays:
    from brinell.models.forecast import lstm_training

    settings, training, validation = profile.machine.lstm, [], []
    with progress_bar() as progress:
        task = progress.add_task("Training", total=epochs)

        def note(losses: lstm_training.Losses) -> None:
            training.append(losses.training)
            validation.append(losses.validation)
            progress.update(task, advance=1, description=f"Loss {losses.validation:.3g}")

        model = lstm_training.train(rwe, run, settings, epochs, note)
    losses = {"training": training, "validation": validation, "loss": settings.loss}
    write_page("loss.html", curve, curve=losses)
    best = int(np.argmin(validation))
    print(
        f"LSTM: lowest validation loss {validation[best]:.3g}, at epoch {best + 1}. Curve: {curve}"
    )
    return model
