"""All that a `MachineMonitor` has learned, carried through an edit."""

from dataclasses import replace

import numpy as np

from brinell.core.records import Ints, State
from brinell.models.analyses.diagnosis.records import vibration_channels
from brinell.models.analyses.iso_zones import IsoZones
from brinell.models.analyses.prognosis import stages
from brinell.models.analyses.prognosis.wear import Wear
from brinell.models.detection.carry_over.alarms import carry_detection
from brinell.models.detection.carry_over.trouble import Trouble
from brinell.models.features.layout import checksum
from brinell.models.numerics.compact import regrow, shrink
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit, NotCarriedError, edit_between

_QUIET_WINDOWS = 20
"""Normal windows in a row that end an alarm with no incident."""


def carry_learned(state: State, edit: Edit) -> State:
    if edit.obstacle:
        raise NotCarriedError(edit.obstacle)
    incidents, notices = state["incidents"], state["notices"]
    recent, closed = incidents["recent"], state.get("closed")
    return state | {
        "detection": carry_detection(state["detection"], edit) | _trouble(state, edit, False),
        "analyses": _analyses(state["analyses"], edit),
        "incidents": incidents
        | {
            "recent": recent and shrink(edit.windows(regrow(recent))),
            "open": incidents["open"] and _incident(incidents["open"], edit),
        },
        "notices": notices
        | {k: edit.channels.move(notices[k], 0) for k in ("announced", "recent")},
        "closed": carry_closed(closed, edit),
    }


def restart_learned(state: State, blank: State, profile: Profile, edit: Edit | None) -> State:
    """In place of `carry_learned`, when the baseline does not carry over. The incident does."""
    incidents, trouble = state["incidents"], {}
    if not profile.pretrained.detection:
        trouble = _trouble(state, edit, True)
    if incident := incidents["open"]:
        incident = _incident(incident, edit) if edit else incident | {"channels": []}
    kept = {key: incidents[key] for key in ("shelved_until", "last_alarm")}
    return blank | {
        # Settings can be put back, but conditions are numbered anew, so an id must never return.
        "baseline_id": checksum(state["baseline_id"], profile.fingerprint),
        "detection": blank["detection"] | trouble,
        "incidents": blank["incidents"] | kept | {"open": incident},
    }


def _trouble(state: State, edit: Edit | None, restarts: bool) -> State:
    """What to add to a snapshot of detection, if anything is to be learned during trouble."""
    if not (trouble := _present_trouble(state, edit)):
        return {}
    unlearned = None
    if edit and not (restarts or trouble.unlearned is None):
        waits = {*edit.new.machine.signals} - ({*edit.kept_channels} - {*(trouble.unlearned or ())})
        unlearned = sorted(waits)
    if unlearned == [] or (edit and _is_dismissed(trouble, edit.new)):
        return {}
    return {"trouble": vars(replace(trouble, unlearned=unlearned))}


def _present_trouble(state: State, edit: Edit | None) -> Trouble | None:
    """A shelved machine may be in alarm with no incident."""
    detection, incident = state["detection"], state["incidents"]["open"] or {}
    if "trouble" in detection:
        return Trouble(**detection["trouble"])
    if detection["warming"] or not (incident or detection["standing"]):
        return None
    quiet_needed = incident.get("quiet_needed", _QUIET_WINDOWS)
    if not edit:
        return Trouble("", {}, [], [], quiet_needed)
    names, contexts = edit.old.layout.channels, edit.old.machine.contexts
    shown = [names[at] for at in incident.get("channels", ())] or names
    judged = [name for name in shown if name not in contexts]
    return Trouble(edit.old.settings, detection, judged, [], quiet_needed)


def _is_dismissed(trouble: Trouble, profile: Profile) -> bool:
    """Its channels are contexts now, or are gone, and none has come that may be one renamed."""
    if not trouble.settings:
        return False
    signals, contexts = {*profile.machine.signals}, {*profile.machine.contexts}
    if {*trouble.channels} <= contexts:
        return True
    added = signals - {*edit_between(trouble.settings, profile.settings).kept_channels}
    return not ({*trouble.channels} & signals | added) - contexts


def carry_closed(closed: State | None, edit: Edit) -> State | None:
    """An incident that a command closed, and that an undo may open again."""
    return closed and closed | {"incident": _incident(closed["incident"], edit)}


def _incident(incident: State, edit: Edit) -> State:
    old, new = edit.old.groups[1], edit.new.groups[1]
    sources = {*incident["sources"]} - {group.name for group in old}
    for group in new:
        if (at := edit.forerunner(group)) is not None and old[at].name in incident["sources"]:
            sources.add(group.name)
    names, new_contexts = edit.new.layout.channels, {*edit.new.machine.contexts}
    new_contexts -= {*edit.old.machine.contexts}
    shown = np.flatnonzero(np.isin(edit.channels.sources, incident["channels"])).tolist()
    channels = [at for at in shown if names[at] not in new_contexts]
    return incident | {"sources": sorted(sources), "channels": channels}


def _analyses(states: State, edit: Edit) -> State:
    """Those that hold spectra start from nothing once the lead sensor's channels change."""
    if edit.lead_is_unchanged:
        return states
    kept = {name: state for name, state in states.items() if name == IsoZones.NAME}
    if wear := states.get(Wear.NAME):
        series = edit.series.among(_vibration(edit.old), _vibration(edit.new))
        history = wear["history"]
        fits = history and len(history["counts"]) == series.old_width
        kept[Wear.NAME] = wear | {"history": stages.remap(history, series) if fits else None}
    return kept


def _vibration(profile: Profile) -> Ints:
    channels = vibration_channels(profile.machine) or profile.machine.lead_sensor.signals
    return np.array([at for name in channels for at in profile.layout.series_of(name)], int)
