"""brinell train"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from brinell.cli.recordings import claim, progress_bar, read_all
from brinell.connectors.model_file import save_model
from brinell.connectors.recordings.tapes import Flags, open_tape
from brinell.console.report import write_page
from brinell.core.errors import InputError
from brinell.core.records import Floats, Rows
from brinell.models.assessor import Assessor
from brinell.models.detector import Arrays
from brinell.models.profile import Pretrained, Profile
from brinell.models.warmup import WarmupSample
from brinell.operators.join import Joined

LSTM_WINDOWS = 4096


def train(files: list[Path], flags: Flags, out: Path, epochs: int, force: bool) -> None:
    curve = out.with_suffix(".loss.html")
    claim(out, force)
    # The model that the plant file names may be the one about to be made.
    flags = replace(flags, settings={"model": None, "stage_model": None, "warmup": None})
    tapes = [open_tape(path, flags) for path in files]
    profile = tapes[0].profile
    for path, tape in zip(files, tapes, strict=True):
        if tape.profile.meaning != profile.meaning:
            raise InputError(f"{path} has other channels, rate or windows than {files[0]}")

    assessor, sample = Assessor(profile, endless=True), WarmupSample(LSTM_WINDOWS)

    def learn(batch: list[Joined]) -> None:
        for rows in (each for each in batch if isinstance(each, Rows)):
            assessor.assess(rows, None)
            if profile.forecasts:
                sample.add(profile.layout.usable_rwe(rows))

    read_all(tapes, learn)
    assessor.finish_warmup()
    if not any(each.ready for each in assessor.operating.learners.values()):
        needed = assessor.operating.watch.needed
        raise InputError(
            f"training needs {needed} windows of running, and found {assessor.counted}"
        )
    lstm = _train_lstm(profile, sample.rows(), sample.run, epochs, curve) if sample.seen else {}
    save_model(out, profile, Pretrained(assessor.snapshot(), lstm))
    channels = ", ".join(profile.layout.channels)
    print(f"Learned {channels} from {assessor.counted:,} windows. Model: {out}")


def _train_lstm(profile: Profile, rwe: Floats, run: int, epochs: int, curve: Path) -> Arrays:
    from brinell.models import lstm_training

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
