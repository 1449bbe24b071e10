"""One machine in a line of text, and how much it needs a person."""

import time

from brinell.connectors.live_status import Entry, LiveStatus
from brinell.console.templates import when
from brinell.core.events import show_time, span_in_words
from brinell.core.outcomes import Blindness, MachineState, blind_spots_in_words
from brinell.core.records import State
from brinell.models.analyses import registry
from brinell.models.analyses.iso_zones import ZONE, ZONES
from brinell.models.analyses.prognosis.stages import Stage
from brinell.models.analyses.prognosis.wear import LIFE, STAGE

STATES = {
    "worsening": "Getting worse",
    "critical": "Critical wear",
    "incident": "Incident",
    "failed": "Model failed",
    "silent": "No data",
    "sensor": "Sensor fault",
    "unjudged": "Not judged",
    "acknowledged": "Acknowledged",
    "degraded": "Degraded",
    "rough": "ISO zone C or D",
    "shelved": "Shelved",
    "learning": "Learning",
    "waiting": "Waiting for data",
    "off": "Off",
    "normal": "Normal",
}
"""Worst first."""
_RANKS = {state: rank for rank, state in enumerate(STATES)}


def summarise(entry: Entry) -> State:
    state = entry.state
    age, silent = entry.age(state)
    facts = {"machine": entry.profile.name, "age_seconds": round(age, 1), "silent": silent}
    failure = entry.failure and f"Not fully judged: {entry.failure}"
    if failure and not state:
        return facts | {"state": state_of(entry, state, silent), "note": failure}
    if not state:
        note = "Nothing has come from it yet. Is its gateway running?" if silent else ""
        return facts | {"state": state_of(entry, state, silent), "note": note}
    status, channels = state.status, entry.profile.layout.channels
    broken = [name for name, fault in zip(channels, state.faults, strict=True) if fault]
    spots = {k: v for k, v in state.blind_spots.items() if k != Blindness.SENSOR_FAULT}
    shelved = status.shelved_until > time.time_ns()
    found = _findings(state, silent)
    diagnosis = found["diagnosis"] or ""
    life = [found[each.name] for each in LIFE]
    notes = [
        status.name,
        diagnosis[:1].upper() + diagnosis[1:],
        failure or (silent and _silence(entry, age)),
        broken and f"Not trusted: {', '.join(broken[:4])}{'…' * (len(broken) > 4)}",
        spots and f"Not fully judged: {blind_spots_in_words(spots)}",
        shelved and f"Shelved until {when(status.shelved_until)[:16]} UTC",
        _is_settling(state) and not (silent or failure) and "Settling, so not judged just now",
        state.warmup < 1 and f"{state.warmup:.0%} of warm-up",
    ]
    return (
        found
        | facts
        | {
            "state": state_of(entry, state, silent),
            "note": ". ".join(note for note in notes if isinstance(note, str) and note),
            "shelved_until": show_time(status.shelved_until, True)
            if status.shelved_until
            else None,
            "alarm": state.alarm,
            "incident": status.incident or None,
            "level": status.level,
            "acknowledged": status.acknowledged,
            "name": status.name or None,
            "condition": state.condition if state.warmup == 1 else None,
            "label": state.label or None,
            "warmup": state.warmup,
            "blind_spots": state.blind_spots,
            "life_hours": None if None in life else life,
        }
    )


def _is_settling(state: MachineState) -> bool:
    """After a start or a change of recipe: nothing else explains why it is not judged."""
    explained = state.warmup < 1 or state.blind_spots or any(state.faults) or not state.running
    return not (state.judged or explained)


def _silence(entry: Entry, age: float) -> str:
    if entry.has_arrived and not entry.age(None)[1]:
        late = span_in_words(age)
        return f"Its data comes {late} late: there is a backlog, or its sender's clock is behind"
    return f"No data for {span_in_words(age)}"


def _findings(state: MachineState, silent: bool) -> State:
    """Every analysis's measures and notes, by name. None is unknown."""
    found: State = {name: state.status.notes.get(name) or None for name in registry.notes()}
    for each in registry.measures():
        value = each.last(state, silent)
        found[each.name] = each.choices[int(value)] if each.choices and value is not None else value
    return found


def state_of(entry: Entry, state: MachineState | None, silent: bool) -> str:
    """One of `STATES`."""
    if not state:
        return "failed" if entry.failure else "silent" if silent else "waiting"
    if (status := state.status).shelved_until > time.time_ns():
        return "shelved"
    stage = state.measures.get(STAGE.name)
    unheeded = status.level and not status.acknowledged
    applies = {
        "worsening": unheeded and status.level > 1 and state.alarm,
        "critical": stage == Stage.CRITICAL,
        "incident": unheeded,
        "failed": entry.failure,
        "silent": silent,
        "sensor": any(state.faults),
        "unjudged": Blindness.SHORT_RUNS in state.blind_spots,
        "acknowledged": status.level,
        "degraded": stage == Stage.DEGRADED,
        "rough": state.measures.get(ZONE.name, -1) >= ZONES.index("C"),
        "off": not state.running,
        "learning": state.warmup < 1 or not state.judged or state.blind_spots,
    }
    return next((state for state, holds in applies.items() if holds), "normal")


def worst_first(live_status: LiveStatus) -> list[State]:
    summaries = map(summarise, live_status.entries.values())
    return sorted(summaries, key=lambda each: (_RANKS[each["state"]], each["machine"]))
