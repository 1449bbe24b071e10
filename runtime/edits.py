"""What running an edited plant file would keep and lose of a line's state."""

from collections.abc import Iterator
from pathlib import Path

from brinell.connectors import snapshots
from brinell.core.records import State
from brinell.flows.monitor import check_snapshots
from brinell.models.detection.carry_over.learned import carry_learned, restart_learned
from brinell.models.detection.carry_over.monitor import closes_incident, waiting_in_words
from brinell.models.monitor import MachineMonitor
from brinell.models.profile import Profile, Profiles
from brinell.models.profile.edit import Edit, NotCarriedError, edit_between
from brinell.operators.keyed import SNAPSHOT


def preview(folder: Path, profiles: Profiles) -> Iterator[str]:
    """It only reads, so the monitor may be running."""
    if not (recovery := folder / "recovery").exists():
        return
    check_snapshots(recovery)
    saved = snapshots.learned(snapshots.readable(recovery))
    unchanged = 0
    for name, profile in profiles.items():
        if name not in saved:
            yield f"{name} is new here, and has learned nothing yet"
        elif (snapshot := saved[name])["fingerprint"] != profile.fingerprint:
            yield f"{name} {_outcome(snapshot, profile)}"
        else:
            unchanged += 1
    for name in sorted(saved.keys() - profiles.keys()):
        yield (
            f"{name} is not in the plant file. Its learning and history wait for it. "
            "If it has a new name, run brinell rename before brinell run"
        )
    yield f"{unchanged} of {len(profiles)} machines go on as they were"


def _outcome(snapshot: State, profile: Profile) -> str:
    if "failed" in snapshot:
        return "is not judged until maintenance is recorded, because its model failed"
    if "settings" not in snapshot:
        return (
            "would LOSE its baseline, because an earlier release stored it. "
            "Run this release with the old plant file first"
        )
    edit = edit_between(snapshot["settings"], profile.settings)
    state = SNAPSHOT.migrate(snapshot["state"], snapshot["version"], "verdicts", edit.old)
    before = state["monitor"]["learned"]
    is_open = bool(before["incidents"]["open"])
    try:
        after = carry_learned(before, edit)
        has_incident = is_open and not closes_incident(before, after)
        kept = "baseline, names and open incident" if has_incident else "baseline and names"
        words = [f"keeps its {kept}", *_changes(edit)]
    except NotCarriedError as obstacle:
        after = restart_learned(before, MachineMonitor(profile).learned(), profile, edit)
        has_incident = is_open and not closes_incident(before, after)
        words = [
            f"would LOSE its baseline and its named normal conditions, because {obstacle}",
            "Its history and its open incident stay" if has_incident else "Its history stays",
        ]
    if is_open and not has_incident:
        words.append("Its open incident would be closed, with the channels that show it")
    return ". ".join(filter(None, [*words, waiting_in_words(after, profile)]))


def _changes(edit: Edit) -> Iterator[str]:
    old, new, kept = edit.old.machine.signals, edit.new.machine.signals, edit.kept_channels
    rescaled = [n for n in kept if (old[n].scale, old[n].offset) != (new[n].scale, new[n].offset)]
    for words, channels in (
        ("Converted to a new scale", rescaled),
        ("Still to be learned", [name for name in new if name not in kept]),
        ("It would LOSE what it learned of", [name for name in old if name not in kept]),
    ):
        if channels:
            yield f"{words}: {', '.join(channels)}"
    if edit.new.machine.lead_sensor.is_waveform and not edit.lead_is_unchanged:
        yield "It would LOSE the healthy spectra that diagnosis compares with"
