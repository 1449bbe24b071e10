"""The commands that read recordings. Each hands its options, by name, to `gather_flags`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from brinell.cli.offline.diagnose_command import diagnose
from brinell.cli.offline.reading_options import EXPORT, RECORDING, ZONED_TABLE, reads
from brinell.cli.options import (
    Bearing,
    Context,
    Files,
    Force,
    Join,
    Json,
    Line,
    Log,
    Machine,
    Plant,
    Rpm,
    Running,
    Window,
)

ModelOut = Annotated[Path, Option(metavar="FILE", help="The model file to write.")]


@reads(EXPORT)
def replay(
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", help="Where the results and the report go.")],
    warmup: Annotated[
        str | None,
        Option(metavar="WINDOWS", help="Or a duration. By default the plant's, or a fifth of it."),
    ] = None,
    log: Log = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="A model from train.")] = None,
    stage_model: Annotated[
        Path | None, Option(metavar="FILE", help="One from train stages.")
    ] = None,
    rpm: Annotated[float | None, Rpm] = None,
    bearing: Bearing = None,
    running: Running = None,
    context: Context = None,
    window: Window = None,
    plant: Plant = None,
    line: Line = None,
    machine: Machine = None,
    force: Force = False,
    join: Join = False,
    **reading: Any,
) -> None:
    """Run the monitor over recordings, one machine to a file or folder, and write a report."""
    from brinell.cli.offline import recordings, replay

    replay.replay(files, recordings.gather_flags(locals() | reading), out, log, join, force)


@reads(EXPORT)
def init(
    files: Files,
    out: Annotated[Path, Option(metavar="FILE", help="The plant file to write.")] = Path(
        "plant.toml"
    ),
    running: Running = None,
    context: Context = None,
    window: Window = None,
    machine: Machine = None,
    force: Force = False,
    join: Join = False,
    **reading: Any,
) -> None:
    """Write a plant file from an export, with the machines and settings that it shows."""
    from brinell.cli.offline import init, recordings

    init.init(files, recordings.gather_flags(locals() | reading), out, join, force)


@reads(EXPORT)
def train(
    files: Files,
    out: ModelOut,
    epochs: Annotated[int, Option(min=1, help="Passes of the LSTM over the windows.")] = 400,
    log: Log = None,
    running: Running = None,
    context: Context = None,
    window: Window = None,
    plant: Plant = None,
    line: Line = None,
    machine: Machine = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Learn one machine's normal running from recordings, so that it needs no warm-up."""
    from brinell.cli.offline import recordings, train

    train.train(files, recordings.gather_flags(locals() | reading), out, log, epochs, force)


@reads(RECORDING)
def train_stages(
    files: Files,
    out: ModelOut,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Columns machine, degraded and critical. By default, a rule."),
    ] = None,
    stages: Annotated[Literal["3", "5"], Option(help="Five halve the first two of three.")] = "3",
    encoder: Literal["pae", "sae", "mmae", "se"] = "pae",
    classifier: Literal[
        "extra-trees", "random-forest", "gradient-boosting", "knn", "lda", "svm"
    ] = "extra-trees",
    epochs: Annotated[int, Option(min=1, help="Passes of the encoder over the segments.")] = 100,
    window: Window = None,
    plant: Plant = None,
    line: Line = None,
    machine: Machine = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Learn the stages of wear from recordings that run to failure."""
    from brinell.cli.offline import recordings, train_stages

    recipe = train_stages.Recipe(int(stages), encoder, classifier, epochs)
    train_stages.train_stages(
        files, recordings.gather_flags(locals() | reading), labels, recipe, out, force
    )


@reads(ZONED_TABLE)
def evaluate(
    results: Annotated[Path, Argument(metavar="DIR", help="The output folder of a replay.")],
    labels: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...", help="A maintenance log; or the recordings, or labelled intervals."
        ),
    ],
    column: Annotated[str | None, Option(help="By default anomaly, label, fault or class.")] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a run against a maintenance log, or against known labels window by window."""
    from brinell.cli.offline import evaluate, recordings

    evaluate.evaluate(
        results, labels, column, as_json, recordings.gather_flags(locals() | reading).hints
    )


COMMANDS: list[Callable[..., None]] = [replay, init, diagnose, train, train_stages, evaluate]
