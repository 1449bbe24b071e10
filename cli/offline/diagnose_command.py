"""The options of brinell diagnose."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from brinell.cli.offline.reading_options import RECORDING, reads
from brinell.cli.options import (
    Bearing,
    Force,
    Json,
    Line,
    Machine,
    Plant,
)
from brinell.core.errors import InputError

if TYPE_CHECKING:
    from brinell.core.settings.drivetrain import Drivetrain

_DRIVETRAIN = "The drivetrain, if there is no plant file"


def _part(metavar: str, meaning: str, **limits: Any) -> Any:
    return Option(metavar=metavar, help=meaning, rich_help_panel=_DRIVETRAIN, **limits)


@reads(RECORDING)
def diagnose(
    file: Annotated[Path, Argument(metavar="FILE", help="A recording of vibration.")],
    rpm: Annotated[
        str | None,
        Option(metavar="N|CHANNEL", help="The shaft's speed, or a channel of rpm or tacho pulses."),
    ] = None,
    bearing: Bearing = None,
    multiples: Annotated[
        str | None, _part("BPFO,BPFI[,BSF[,FTF]]", "A bearing, as its maker prints it.")
    ] = None,
    gears: Annotated[
        str | None, _part("23:71[,19:83]", "The teeth of each stage, the driving gear's first.")
    ] = None,
    vanes: Annotated[int | None, _part("N", "Vanes or blades on the last shaft.")] = None,
    pulses: Annotated[
        int | None, _part("N", "The tacho's pulses in a turn, if not 1.", min=1, max=10_000)
    ] = None,
    plant: Plant = None,
    line: Line = None,
    machine: Machine = None,
    as_json: Json = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Write the marked spectra as HTML.")
    ] = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Name the failing bearing, gear, belt or shaft from one recording."""
    options = locals() | reading | {"rpm": _speed(rpm)}
    from brinell.cli.offline import diagnose, recordings
    from brinell.connectors.outputs.claims import claim

    if plant and (bearing or multiples or gears or vanes or pulses):
        raise InputError("the plant file describes the drivetrain: drop the flags that do too")
    if plot and plot.is_dir():
        raise InputError(f"{plot} is a folder: --plot names a file, such as spectrum.html")
    claim([plot] if plot else [], [file, *filter(None, [plant])], force)
    flags = recordings.gather_flags(options)
    train = _drivetrain(flags.settings.get("bearings", {}), multiples, gears, vanes)
    diagnose.diagnose(file, flags, as_json, plot, train, pulses)


def _speed(text: str | None) -> float | str | None:
    try:
        rpm = float(text or "")
    except ValueError:
        return text
    if not (math.isfinite(rpm) and 1e-3 <= rpm <= 1e6):
        raise InputError(f"--rpm must be from 0.001 to 1,000,000, or a channel's name: {text!r}")
    return rpm


def _drivetrain(
    bearings: dict[str, Any], multiples: str | None, gears: str | None, vanes: int | None
) -> "Drivetrain":
    from brinell.core.settings import mechanics
    from brinell.core.settings.drivetrain import INPUT, Drivetrain
    from brinell.core.settings.validation import validate

    if multiples:
        if bearings or not 2 <= len(numbers := multiples.split(",")) <= 4:
            raise InputError(
                "--multiples is BPFO,BPFI or more, such as 3.58,5.42, with no --bearing"
            )
        keys = dict(zip(("bpfo", "bpfi", "bsf", "ftf"), numbers, strict=False))
        bearings = {mechanics.ONLY_BEARING: validate(mechanics.Bearing, keys, "--multiples")}
    if gears and not re.fullmatch(r" *\d+:\d+ *(, *\d+:\d+ *){0,7}", gears):
        raise InputError("--gears gives the teeth of up to 8 stages, such as 23:71 or 23:71,19:83")
    stages = gears.split(",") if gears else []
    names = [INPUT, *(f"middle{n}" for n in range(1, len(stages))), *["output"] * bool(stages)]
    tables: dict[str, dict[str, Any]] = {INPUT: {}}
    for driver, name, teeth in zip(names, names[1:], stages, strict=False):
        tables[name] = {"driven_by": driver, "gears": teeth.strip().split(":")}
    tables[names[-1]]["vanes"] = vanes
    source = "--gears or --vanes"
    shafts = {name: validate(mechanics.Shaft, keys, source) for name, keys in tables.items()}
    return Drivetrain.of(shafts, bearings)
