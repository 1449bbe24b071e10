"""What is shown of an incident."""

from brinell.connectors.outputs.evidence import read_evidence
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import (
    LoggedCommand,
    StoreReader,
    resolution,
)
from brinell.console.live.summary import summarise
from brinell.console.live.timeline import trend_choices
from brinell.console.live.views import Views
from brinell.console.plots import plot_data
from brinell.console.plots.feature_map import feature_map
from brinell.core.actions import Acknowledge, CallFalse, Label, Note
from brinell.core.errors import NotFoundError
from brinell.core.outcomes import EventKind
from brinell.core.records import SECOND, State
from brinell.models.analyses.diagnosis.scheduler import DIAGNOSED

_WARMUPS_SEARCHED = 30


def incident(views: Views, incident_id: str) -> State:
    with views.reading() as store:
        story = _story(store, incident_id)
        machine = story[0]["machine"]
        commands = store.commands(machine)
    found = incident_of(story, commands)
    return found | {
        "events": story,
        "series": trend_choices(views, machine, found["reasons"])["first"],
        "now": summarise(views.live_status.entry(machine)),
        "names": label_history.kinds(commands, views.live_status.baseline_id(machine)),
    }


def incident_plots(views: Views, incident_id: str) -> State:
    found = incident(views, incident_id)
    profile = views.live_status.profile(found["machine"])
    with views.reading(profile.name) as store:
        ends = store.events(profile.name, [EventKind.WARMUP_DONE], _WARMUPS_SEARCHED)
        span = label_history.incident_span(found["events"])
        mapped = feature_map(store, profile, span, found["reasons"])
        # A later warm-up may be that of a maintenance which was taken back.
        own = store.baseline_at(profile.name, span[0])
        baseline = next(
            (
                each["id"]
                for each in ends
                if each["nanoseconds"] <= span[0]
                and store.baseline_at(profile.name, each["nanoseconds"]) in (own, None)
            ),
            "none",
        )
    windows = {
        "incident": read_evidence(views.evidence, incident_id),
        "normal": read_evidence(views.evidence, baseline),
    }
    named = [each["channel"] for each in found["reasons"]]
    channel = next(
        (name for name in [*named, *windows["incident"]] if name in windows["incident"]), None
    )
    rate, diagnosed = profile.machine.lead_sensor.rate, found["diagnosis"]
    signal = profile.machine.signals.get(channel or "")
    return {
        "channel": channel,
        "unit": signal.unit if signal else "",
        "windows": {
            key: plot_data.waveform(each[channel], rate)
            for key, each in windows.items()
            if channel in each
        },
        "diagnosis": diagnosed
        and plot_data.diagnosis(profile, diagnosed, read_evidence(views.evidence, diagnosed["id"])),
        "map": mapped,
    }


def _story(store: StoreReader, incident: str) -> list[State]:
    if not (story := store.story(incident)):
        raise NotFoundError("there is no such incident, or it is older than the store keeps")
    return story


def incident_of(story: list[State], commands: list[LoggedCommand]) -> State:
    opened, latest = story[0], {each["kind"]: each for each in story}
    own = [each for each in commands if each.in_force and each.action.incident == opened["id"]]
    labels = [each.action for each in own if isinstance(each.action, Label)]
    notes = [
        {"who": each.who, "time": each.time, **each.action.model_dump(exclude={"incident"})}
        for each in own
        if isinstance(each.action, Note)
    ]
    done_by = {each.action.NAME: each.who for each in own}
    # A name that the monitor recognised holds only while the command that taught it does.
    known = label_history.kinds(commands, 0)
    told = next((each["name"] for each in reversed(story) if each.get("name") in known), None)
    worst, resolved = latest.get(EventKind.INCIDENT_ESCALATED, opened), resolution(story)
    return {
        **{
            key: opened[key] for key in ("id", "machine", "time", "nanoseconds", "onset", "message")
        },
        **{key: worst[key] for key in ("level", "reasons", "components")},
        "resolved": resolved and resolved["time"],
        "seconds": resolved and (resolved["nanoseconds"] - opened["nanoseconds"]) / SECOND,
        "name": labels[-1].name if labels else told,
        "named_normal": bool(labels) and not labels[-1].fault,
        "acknowledged_by": done_by.get(Acknowledge.NAME),
        "called_false_by": done_by.get(CallFalse.NAME),
        "notes": notes,
        "work_order": next((n["work_order"] for n in reversed(notes) if n["work_order"]), None),
        "diagnosis": latest.get(DIAGNOSED),
    }
