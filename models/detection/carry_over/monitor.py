"""A snapshot of `MachineMonitor`, from before an edit of the plant file, for today's settings."""

from dataclasses import dataclass, field, replace

import numpy as np

from brinell.core.outcomes import Event, EventKind
from brinell.core.plain import from_plain, to_plain
from brinell.core.records import State
from brinell.models.detection.carry_over.learned import carry_learned, restart_learned
from brinell.models.detection.carry_over.trouble import Trouble
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit


@dataclass(frozen=True)
class Carried:
    snapshot: State
    closes_incident: bool
    """Whether none of the channels that showed the open incident is judged any more."""
    events: list[Event] = field(default_factory=list)


def carry_monitor(state: State, edit: Edit) -> Carried:
    """Or `NotCarriedError`."""
    learned, last = carry_learned(state["learned"], edit), from_plain(state["last"])
    last = last and replace(last, faults=edit.channels.move(np.array(last.faults), 0).tolist())
    snapshot = state | {"learned": learned, "last": to_plain(last)}
    return Carried(snapshot, closes_incident(state["learned"], learned))


def restart_monitor(
    state: State, blank: State, profile: Profile, edit: Edit | None, because: str
) -> Carried:
    """`blank` is what a new monitor has learned."""
    learned, events = restart_learned(state["learned"], blank, profile, edit), []
    if last := from_plain(state["last"]):
        last = replace(last, faults=[0] * len(profile.layout.channels))
        message = f"Learning starts again, because {because}"
        message += f". {words}" if (words := waiting_in_words(learned, profile)) else ""
        events = [Event(profile.name, last.end, EventKind.LEARNING_RESTARTED, message)]
    snapshot = state | {"learned": learned, "last": to_plain(last)}
    return Carried(snapshot, closes_incident(state["learned"], learned), events)


def closes_incident(before: State, after: State) -> bool:
    was, now = before["incidents"]["open"], after["incidents"]["open"]
    return bool(
        was and was["channels"] and not (now["channels"] or "trouble" in after["detection"])
    )


def waiting_in_words(learned: State, profile: Profile) -> str:
    if "trouble" not in learned["detection"]:
        return ""
    if Trouble(**learned["detection"]["trouble"]).readable(profile):
        return (
            "Nothing is learned until the present alarm has passed. "
            "If the machine is healthy, record maintenance"
        )
    return (
        "The present alarm can no longer be judged, so it stands, and nothing is learned, "
        "until you record maintenance"
    )
