"""One trend of a machine over time, as `timeline.js` draws it."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import (
    LoggedCommand,
    Span,
    StoreReader,
)
from brinell.connectors.store.schema import Phase, Shape
from brinell.console.live.views import Views
from brinell.console.plots import plot_data
from brinell.console.plots.trends import NORMAL_WINDOWS, Trend, blamed, opening_trend, trends_of
from brinell.core.errors import NotFoundError
from brinell.core.outcomes import EventKind
from brinell.core.records import SECOND, Floats, State
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.analyses.registry import measures
from brinell.models.profile import Profile

POINTS = 900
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


def trend_choices(views: Views, name: str, reasons: list[State]) -> State:
    """The titles that a page offers, by their place, and the place that it opens on."""
    trends = trends_of(views.live_status.profile(name))
    named, few = blamed(trends, reasons), len(trends) <= _MOST_TRENDS
    return {
        "main": {at: each.title for at, each in enumerate(trends) if each.main},
        "others": {
            at: each.title
            for at, each in enumerate(trends)
            if not each.main and (few or at in named or each.measure)
        },
        "first": opening_trend(trends, reasons),
    }


def trend_at(views: Views, name: str, place: int) -> Trend:
    trends = trends_of(views.live_status.profile(name))
    if not 0 <= place < len(trends):
        raise NotFoundError(f"machine {name} has the series 0 to {len(trends) - 1}")
    return trends[place]


def timeline(views: Views, name: str, series: int, period: Period) -> State | None:
    """`series` is a place among the machine's trends."""
    profile, baseline_id = views.live_status.profile(name), views.live_status.baseline_id(name)
    layout, shape, trends = profile.layout, Shape.of(profile), trends_of(profile)
    trend = trend_at(views, name, series)
    with views.reading(name) as store:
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
    shown = plot_data.series(layout, points, trend, trend.stored(shape, records), normal, reason)
    onsets = [round(datetime.fromisoformat(e["onset"]).timestamp() * SECOND) for e in opened]
    names = {n: name for n, (name, _) in label_history.names(commands, baseline_id).items()}
    return plot_data.timeline(points, True, [shown], onsets) | {"names": names}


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
