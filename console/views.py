"""What the console's pages and its API show of a machine and of an incident."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.outputs.evidence import read_evidence
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import (
    LoggedCommand,
    Span,
    StoreReader,
    reading_store,
    resolution,
)
from brinell.connectors.store.schema import Phase, Shape
from brinell.connectors.store.writer import StoreWriter
from brinell.console import plot_data
from brinell.console.feature_map import feature_map
from brinell.console.summary import summarise
from brinell.console.trends import NORMAL_WINDOWS, Trend, blamed, trends_of
from brinell.core.actions import Acknowledge, CallFalse, Label, Note
from brinell.core.errors import NotFoundError
from brinell.core.outcomes import EventKind
from brinell.core.records import SECOND, Floats, State
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.analyses.diagnosis.scheduler import DIAGNOSED
from brinell.models.analyses.registry import event_kinds, measures
from brinell.models.profile import Profile

POINTS = 900
_LISTED = 30
_MOST_TRENDS = 600
"""A machine with more offers only its levels, and the features that its incidents name."""


@dataclass(frozen=True)
class Period:
    """The last `seconds` that are stored, or as many `around` a time. 0 is all.

    `since` and `until` come before both. Times are in nanoseconds.
    """

    seconds: float = 0
    around: int | None = None
    since: int | None = None
    until: int | None = None

    def within(self, stored: Span) -> Span:
        (first, last), length = stored, int(self.seconds * SECOND)
        if (self.since, self.until) != (None, None):
            return max(first, self.since or 0), last if self.until is None else min(
                last, self.until
            )
        end = last if self.around is None else min(last, self.around + length // 2)
        return max(first, end - length if length else first), end


@dataclass(frozen=True)
class Views:
    live_status: LiveStatus
    store: StoreWriter
    evidence: Path

    @contextmanager
    def reading(self, *machines: str) -> Iterator[StoreReader]:
        """With the windows of these machines that were still held in memory."""
        if machines:
            self.store.flush(*(self.live_status.profile(each).name for each in machines))
        with reading_store(self.store.database.path) as store:
            yield store

    def machine(self, name: str) -> State:
        entry, baseline_id = self.live_status.entry(name), self.live_status.baseline_id(name)
        main = [each for each in trends_of(entry.profile) if each.main]
        others = [kind for kind in event_kinds() if not kind.startswith(("incident", "command"))]
        with self.reading(name) as store:
            commands, opened = (
                store.commands(name),
                store.events(name, [EventKind.INCIDENT_OPENED], _LISTED),
            )
            now = summarise(entry)
            return now | {
                "acknowledged_by": acknowledged_by(now, commands),
                "series": [
                    each.series + " velocity" * (each.feature == "velocity_rms") for each in main
                ],
                "conditions": _conditions(
                    store.conditions(name, baseline_id), commands, baseline_id
                ),
                "names": label_history.kinds(commands, baseline_id),
                "incidents": [incident_of(store.story(each["id"]), commands) for each in opened],
                "events": store.events(name, others, _LISTED),
                "commands": [each.shown() for each in commands[::-1][: 3 * _LISTED]],
            }

    def add_who_acknowledged(self, summaries: list[State]) -> None:
        with self.reading() as store:
            for each in (each for each in summaries if each.get("acknowledged")):
                each["acknowledged_by"] = acknowledged_by(each, store.commands(each["machine"]))

    def trend_choices(self, name: str, reasons: list[State]) -> State:
        """The titles that a page offers, by their place, and the place that it opens on."""
        trends = trends_of(self.live_status.profile(name))
        named, few = blamed(trends, reasons), len(trends) <= _MOST_TRENDS
        return {
            "main": {at: each.title for at, each in enumerate(trends) if each.main},
            "others": {
                at: each.title
                for at, each in enumerate(trends)
                if not each.main and (few or at in named or each.measure)
            },
            "first": next(iter(named), 0),
        }

    def trend(self, name: str, place: int) -> Trend:
        trends = trends_of(self.live_status.profile(name))
        if not 0 <= place < len(trends):
            raise NotFoundError(f"machine {name} has the series 0 to {len(trends) - 1}")
        return trends[place]

    def timeline(self, name: str, series: int, period: Period) -> State | None:
        """`series` is a place among the machine's trends."""
        profile, baseline_id = self.live_status.profile(name), self.live_status.baseline_id(name)
        layout, shape, trends = profile.layout, Shape.of(profile), trends_of(profile)
        trend = self.trend(name, series)
        with self.reading(name) as store:
            if not (stored := store.span(name)):
                return None
            records = store.timeline(name, shape, period.within(stored), POINTS)
            baselines = [store.baseline_at(name, time) for time in records["time"].tolist()]
            commands = store.commands(name)
            opened = store.events(name, [EventKind.INCIDENT_OPENED], POINTS)
            normal = {
                each: _normal_values(store, profile, trend, each, commands)
                for each in set(baselines)
                if each is not None and trend.expected is None and not trend.is_fault_line
            }
        if not len(records):
            return None
        features = shape.features_of(records)
        rwe, earlier = features[:, layout.rwe], np.array(baselines) != baseline_id
        kept = "time", "condition", "alarm", "score", "lstm_score", "expected"
        points = {key: records[key] for key in (*kept, *(m.name for m in measures(profile)))}
        for gone, into in label_history.merges(commands, baseline_id).items():
            merged = (records["condition"] == gone) & ~earlier
            points["condition"] = np.where(merged, into, points["condition"])
        points |= {"warmup": records["phase"] == Phase.WARMUP, "earlier": earlier}
        points["baseline_id"] = np.array(baselines)
        points |= {"rwe": rwe, "predicted": rwe * np.nan, "flags": np.zeros(rwe.shape, bool)}
        past = [each for each in opened if each["nanoseconds"] <= records["time"].max()]
        reason = blamed(trends, [why for each in past for why in each["reasons"]]).get(series)
        shown = plot_data.series(
            layout, points, trend, trend.stored(shape, records), normal, reason
        )
        onsets = [round(datetime.fromisoformat(e["onset"]).timestamp() * SECOND) for e in opened]
        names = {n: name for n, (name, _) in label_history.names(commands, baseline_id).items()}
        return plot_data.timeline(points, True, [shown], onsets) | {"names": names}

    def incident(self, incident: str) -> State:
        with self.reading() as store:
            story = self._story(store, incident)
            machine = story[0]["machine"]
            commands = store.commands(machine)
        found = incident_of(story, commands)
        return found | {
            "events": story,
            "series": self.trend_choices(machine, found["reasons"])["first"],
            "now": summarise(self.live_status.entry(machine)),
            "names": label_history.kinds(commands, self.live_status.baseline_id(machine)),
        }

    def incident_plots(self, incident: str) -> State:
        found = self.incident(incident)
        profile = self.live_status.profile(found["machine"])
        with self.reading(profile.name) as store:
            ends = store.events(profile.name, [EventKind.WARMUP_DONE], _LISTED)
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
            "incident": read_evidence(self.evidence, incident),
            "normal": read_evidence(self.evidence, baseline),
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
            and plot_data.diagnosis(
                profile, diagnosed, read_evidence(self.evidence, diagnosed["id"])
            ),
            "map": mapped,
        }

    @staticmethod
    def _story(store: StoreReader, incident: str) -> list[State]:
        if not (story := store.story(incident)):
            raise NotFoundError("there is no such incident, or it is older than the store keeps")
        return story


def _normal_values(
    store: StoreReader,
    profile: Profile,
    trend: Trend,
    baseline_id: int,
    commands: list[LoggedCommand],
) -> Floats:
    """A trend in the warm-up, and in each condition that was named as normal.

    Later healthy running would let a slow fault widen its own range. It serves only where no
    warm-up is stored, as with a trained model.
    """
    examples = label_history.Examples(store, profile, baseline_id)
    named = label_history.names(commands, baseline_id)
    warmup = store.sample(
        profile.name, examples.shape, baseline_id, 0, NORMAL_WINDOWS, phase=Phase.WARMUP
    )
    first = warmup if len(warmup) >= MIN_WARMUP else examples.healthy_windows(list(named))
    taught = examples.windows([number for number, (_, fault) in named.items() if not fault], False)
    windows = np.concatenate([first, taught])
    sound = windows["faults"][:, profile.layout.channel_of[trend.column]] == 0
    return trend.stored(examples.shape, windows[sound])


def acknowledged_by(now: State, commands: list[LoggedCommand]) -> str | None:
    """Who last acknowledged a machine's open incident, or called it false, if that still holds."""
    people = [
        each.who
        for each in commands
        if each.in_force
        and isinstance(each.action, Acknowledge)
        and each.action.incident == now.get("incident")
    ]
    return people[-1] if people and now.get("acknowledged") else None


def _conditions(
    stored: list[State], commands: list[LoggedCommand], baseline_id: int
) -> list[State]:
    merged, names, found = (
        label_history.merges(commands, baseline_id),
        label_history.names(commands, baseline_id),
        dict[int, State](),
    )
    for each in stored:
        number = merged.get(own := int(each["condition"]), own)
        name, fault = names.get(number) or (None, None)
        row = found.setdefault(
            number,
            each | {"condition": number, "windows": 0, "alarms": 0, "name": name, "fault": fault},
        )
        row |= {key: row[key] + each[key] for key in ("windows", "alarms")}
        row |= {"first": min(row["first"], each["first"]), "last": max(row["last"], each["last"])}
    recent = sorted(found.values(), key=lambda each: (not each["name"], -each["last"]))[
        : 2 * _LISTED
    ]
    return sorted(recent, key=lambda each: each["condition"])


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
        "acknowledged_by": done_by.get(Acknowledge.NAME),
        "called_false_by": done_by.get(CallFalse.NAME),
        "notes": notes,
        "work_order": next((n["work_order"] for n in reversed(notes) if n["work_order"]), None),
        "diagnosis": latest.get(DIAGNOSED),
    }
