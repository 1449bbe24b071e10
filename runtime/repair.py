"""Making a damaged state folder usable again, with all that can still be read from it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from brinell.connectors import snapshots
from brinell.connectors.command_service import CommandService
from brinell.connectors.database import new_origin
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.model_file import load_line
from brinell.connectors.salvage import is_sound, salvage
from brinell.connectors.spool.queue import Spool
from brinell.connectors.state_folder import StateFolder
from brinell.connectors.store import repair as store_repair
from brinell.connectors.store.reader import reading_store
from brinell.connectors.store.writer import StoreWriter
from brinell.core.errors import InputError
from brinell.core.settings.plant import Plant
from brinell.flows.monitor import check_snapshots
from brinell.models.profile import Profiles


def repair(plant: Plant, line: str) -> Iterator[str]:
    """Says what it does as it goes. No damaged file is deleted."""
    snapshots.require_readable()
    if not (plant.state / line).exists():
        raise InputError(f"{plant.state / line}: no state is there")
    state, profiles = StateFolder(plant.state / line), load_line(plant, line)
    aside = state.path / time.strftime("damaged-%Y%m%dT%H%M%SZ", time.gmtime())
    with ExitStack() as stack:
        for role in ("monitor", "gateway"):
            stack.enter_context(state.held_by(role))
        damaged = [
            p for p in sorted({state.store, *state.path.glob("*.sqlite")}) if not is_sound(p)
        ]
        for path in damaged:
            yield f"{path.name}: {_repair_file(path, aside, path == state.store)}"
        store = stack.enter_context(closing(StoreWriter(state.store, profiles, plant.retention)))
        try:
            check_snapshots(state.snapshots)
        except snapshots.DamagedSnapshotsError:
            yield from _repair_snapshots(plant, state, profiles, store, aside)
        else:
            if not damaged:
                yield f"Nothing in {state.path} is damaged"
    if aside.exists():
        yield f"The damaged files are in {aside}"


def _repair_file(path: Path, aside: Path, is_store: bool) -> str:
    new = path.with_name(f"{path.name}.partial")
    new.unlink(missing_ok=True)
    salvaged = salvage(path, new)
    if salvaged:
        lost_identity = new_origin(new)
        counts = store_repair.tidy(new, lost_identity) if is_store else "what could be read"
    for each in path.parent.glob(f"{path.name}*"):
        if each != new:
            aside.mkdir(exist_ok=True)
            each.rename(aside / each.name)
    if not salvaged:
        names = " The next name that is given replaces those that machines know." * is_store
        return f"nothing could be read, so it starts empty.{names}"
    new.rename(path)
    return f"kept {counts}"


def _repair_snapshots(
    plant: Plant, state: StateFolder, profiles: Profiles, store: StoreWriter, aside: Path
) -> Iterator[str]:
    found = snapshots.readable(state.snapshots)
    learned = snapshots.learned(found)
    with reading_store(state.store) as reader:
        lost = [name for name in profiles if name not in learned and reader.span(name)]
        troubled = [name for name in lost if reader.open_incident(name)]
    # Before the folder is replaced, so that a repair that is cut short does this again.
    _restart_learning(plant, state, profiles, store, lost)
    if state.snapshots.exists():
        aside.mkdir(exist_ok=True)
        shutil.move(state.snapshots, aside / state.snapshots.name)
    if not any(step.endswith(".results") for step, _ in found):
        store.keep_history()
    state.make_snapshots(found)
    kept = sum(name in learned for name in profiles)
    yield f"{state.snapshots.name}: kept what {kept} of {len(profiles)} machines had learned"
    if lost:
        yield f"These warm up again, and keep their history and named faults: {', '.join(lost)}"
    if troubled:
        yield f"These stay in alarm, and warm up only after maintenance: {', '.join(troubled)}"


def _restart_learning(
    plant: Plant, state: StateFolder, profiles: Profiles, store: StoreWriter, machines: list[str]
) -> None:
    with closing(
        Spool(state.spool("commands" if plant.kafka else "signals"), plant.spool_megabytes)
    ) as spool:
        commands = CommandService(LiveStatus(state.path.name, profiles), store, spool)
        for name in machines:
            commands.restart_learning(name, "brinell repair")
