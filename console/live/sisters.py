"""One trend of a machine beside its sisters'. That shows a fault which was there in warm-up."""

import numpy as np

from brinell.connectors.live_status import LiveStatus
from brinell.connectors.store.schema import Phase, Shape
from brinell.console.live.timeline import Period, trend_at
from brinell.console.live.views import Views
from brinell.console.plots.plot_data import numbers
from brinell.console.plots.trends import Trend
from brinell.core.records import SECOND, Floats, State

_MOST = 8
_POINTS, _FEWEST_POINTS = 200, 10
_APART = 3
_ZONE_STEP = 1.6
"""The least ratio from one ISO 20816-3 zone's limit to the next. Mounting can explain less."""


def sisters_of(live_status: LiveStatus, name: str) -> list[str]:
    """Those with the same channels, units, rates and windows. The nearest in the plant file."""
    entries, columns = live_status.entries, live_status.profile(name).columns
    alike = [other for other, entry in entries.items() if entry.profile.columns == columns]
    own = alike.index(name)
    nearest = sorted(range(len(alike)), key=lambda place: abs(place - own))
    return [alike[place] for place in nearest[1:_MOST]]


def overlaid(views: Views, name: str, series: int, period: Period) -> State | None:
    trend, shown, levels = trend_at(views, name, series), [], dict[str, Floats]()
    machines = name, *sisters_of(views.live_status, name)
    with views.reading(*machines) as store:
        if not (stored := store.span(name)):
            return None
        for machine in machines:
            profile = views.live_status.profile(machine)
            shape, channel = Shape.of(profile), profile.layout.channel_of[trend.column]
            records = store.timeline(machine, shape, period.within(stored), _POINTS)
            records = records[
                (records["phase"] != Phase.IDLE) & (records["faults"][:, channel] == 0)
            ]
            level = trend.read(trend.stored(shape, records))
            times = (records["time"] // (SECOND // 1000)).tolist()
            shown.append({"machine": machine, "time": times, "level": numbers(level, 5)})
            if len(known := level[np.isfinite(level)]) >= _FEWEST_POINTS:
                levels[machine] = known
    return {
        "title": trend.title,
        "unit": trend.unit,
        "machines": shown,
        "compared": len(levels),
        "odd": odd_one_out(levels, trend),
    }


def odd_one_out(levels: dict[str, Floats], trend: Trend) -> str | None:
    """The machine whose median is much further from the others' than those are from each other."""
    if len(levels) < 3:
        return None
    low, medians, high = np.array([np.quantile(v, [0.25, 0.5, 0.75]) for v in levels.values()]).T
    furthest = int(np.abs(medians - np.median(medians)).argmax())
    own, others = medians[furthest], np.delete(medians, furthest)
    apart = np.abs(others - own).min() > _APART * max(np.ptp(others), np.median(high - low))
    if trend.feature in ("rms", "velocity_rms"):
        smaller, larger = sorted([own, np.median(others)])
        apart &= larger > _ZONE_STEP * smaller
    return list(levels)[furthest] if apart else None
