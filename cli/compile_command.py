"""brinell compile"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument


def compile(
    plant: Annotated[
        Path | None, Argument(metavar="[PLANT]", help="For its machines, if not for usual ones.")
    ] = None,
) -> None:
    """Compile the numerical kernels now, so that the next command need not wait for them."""
    from threading import Event as Flag

    from brinell.cli.offline.recordings import compiling_shown, progress_bar
    from brinell.connectors.plant_file import load_plant
    from brinell.runtime import compiling, rehearsal

    if plant:
        settings = load_plant(plant)
        profiles = [p for line in settings.lines for p in compiling.profiles_of(settings, line)]
    else:
        profiles = compiling.usual_profiles()
    with progress_bar() as progress, compiling_shown(profiles, progress):
        for profile in profiles:
            rehearsal.rehearse_monitor(profile, Flag())


COMMANDS: list[Callable[..., None]] = [compile]
