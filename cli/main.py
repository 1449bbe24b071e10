"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from brinell.cli.service import begin
from brinell.core.errors import InputError

if TYPE_CHECKING:
    import brinell.core.plant

app = typer.Typer(
    help="Brinell learns how each machine normally runs, and raises one incident when it changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DEFAULT_PORT = 9810

PlantFile = Annotated[Path, Argument(metavar="PLANT", help="The plant file.")]
Line = Annotated[str | None, Option(help="Which line, if the plant has several.")]
Port = Annotated[int, Option(min=1, max=65_535, help="Where /metrics is served.")]
Host = Annotated[str, Option(help="The address to serve /metrics on.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="CSV or Parquet recordings.")]
Rate = Annotated[
    float | None, Option(metavar="HZ", min=1e-6, help="Needed if there is no time column.")
]
Window = Annotated[int | None, Option(metavar="SAMPLES", min=1, help="By default, from the rate.")]
Channels = Annotated[str, Option(metavar="A,B", help="By default, every column of signals.")]
Plant = Annotated[Path | None, Option(metavar="FILE", help="Take the settings from a plant file.")]
Machine = Annotated[str | None, Option(help="Which machine of the plant, if not the file's name.")]
Force = Annotated[bool, Option("--force", help="Replace earlier results.")]


@app.command()
def demo(
    port: Port = DEFAULT_PORT,
    kafka: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Run through a gateway and this broker.")
    ] = None,
) -> None:
    """Watch three simulated Modbus machines, one of which develops a fault."""
    stop = begin()
    from brinell.cli.demo import demo

    demo(port, kafka, stop)


@app.command()
def replay(
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", help="Where the results and the report go.")],
    rate: Rate = None,
    window: Window = None,
    warmup: Annotated[
        int | None, Option(metavar="WINDOWS", min=1, help="By default, a fifth of the recording.")
    ] = None,
    channels: Channels = "",
    model: Annotated[Path | None, Option(metavar="FILE", help="A model from train.")] = None,
    plant: Plant = None,
    line: Line = None,
    machine: Machine = None,
    force: Force = False,
) -> None:
    """Run the monitor over recordings, one machine to a file, and write a report."""
    from brinell.cli.recordings import gather_flags
    from brinell.cli.replay import replay

    flags = gather_flags(rate, window, channels, plant, line, machine, warmup, model)
    replay(files, flags, out, force)


@app.command()
def train(
    files: Files,
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    epochs: Annotated[int, Option(min=1, help="Passes of the LSTM over the windows.")] = 400,
    rate: Rate = None,
    window: Window = None,
    channels: Channels = "",
    plant: Plant = None,
    line: Line = None,
    machine: Machine = None,
    force: Force = False,
) -> None:
    """Learn one machine's normal running from recordings, so that it needs no warm-up."""
    from brinell.cli.recordings import gather_flags
    from brinell.cli.train import train

    train(files, gather_flags(rate, window, channels, plant, line, machine), out, epochs, force)


@app.command()
def evaluate(
    results: Annotated[Path, Argument(metavar="DIR", help="The output folder of a replay.")],
    labels: Annotated[
        list[Path],
        Argument(metavar="LABELS...", help="The recordings, or files of labelled intervals."),
    ],
    column: Annotated[str | None, Option(help="By default anomaly, label, fault or class.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Score a run against known labels, window by window."""
    from brinell.cli.evaluate import evaluate

    evaluate(results, labels, column, as_json)


@app.command()
def run(
    plant: PlantFile,
    line: Line = None,
    port: Port = DEFAULT_PORT,
    host: Host = "127.0.0.1",
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Also write this run's windows and events here.")
    ] = None,
) -> None:
    """Monitor a line: from Kafka, or straight from Modbus if the plant names no broker."""
    stop = begin()
    from brinell.cli.run import run

    run(*_load_line(plant, line), stop, host, port, record)


@app.command()
def gateway(plant: PlantFile, line: Line = None) -> None:
    """Poll a line's Modbus devices and publish to Kafka."""
    stop = begin()
    from brinell.cli.gateway import gateway

    gateway(*_load_line(plant, line), stop)


@app.command()
def simulate(plant: PlantFile) -> None:
    """Serve the plant's Modbus devices, playing recordings or modelled machines."""
    stop = begin()
    import asyncio

    from brinell.connectors.simulator.servers import serve_plant
    from brinell.core.plant_file import load_plant

    asyncio.run(serve_plant(load_plant(plant), stop))


def _load_line(path: Path, line: str | None) -> tuple["brinell.core.plant.Plant", str]:
    from brinell.core.plant_file import load_plant

    plant = load_plant(path)
    return plant, plant.choose_line(line)


def main() -> None:
    # Every matrix here is small, and a line is meant to use one core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {where}{error.strerror or error}")
