"""report.html: one file that opens with no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brinell.connectors.outputs.finished import features_at
from brinell.connectors.outputs.results import REPORT
from brinell.console.offline.back_test import BackTest
from brinell.console.offline.history import History
from brinell.console.plots import plot_data
from brinell.console.plots.trends import blamed, opening_trend
from brinell.console.templates import PLOTLY, templates
from brinell.core.outcomes import Blindness, EventKind
from brinell.core.records import SECOND, Floats, State
from brinell.models.analyses.iso_zones import ZONES
from brinell.models.analyses.prognosis.stages import Stage

_MOST_BLAMED = 12
"""Features that are plotted because an incident names them."""


@dataclass(frozen=True)
class Replayed:
    """One machine of a report."""

    history: History
    notes: list[str]
    dated: bool
    cut_short: bool

    @property
    def results(self) -> list[tuple[int, str, str]]:
        """All that holds of it, worst first: a rank, the style of its badge, and the words."""
        history = self.history
        worsened = history.worst and history.worst.details["level"] > 1
        blind = history.last and history.last.blind_spots.keys() - {Blindness.SENSOR_FAULT}
        zone = f"ISO zone {ZONES[history.zone]}"
        possible = [
            (history.stage == Stage.CRITICAL, "critical", "Critical wear"),
            (history.is_open and worsened, "worsening", "Open, got worse"),
            (history.is_open and not worsened, "incident", "Still open"),
            (history.zone == ZONES.index("D"), "incident", zone),
            (history.in_alarm and not history.is_open, "ended", "Alarmed, now over"),
            (history.stage == Stage.DEGRADED, "degraded", "Degraded"),
            (history.zone == ZONES.index("C"), "rough", zone),
            (self.cut_short, "unjudged", "Partly read"),
            (not history.judged, "unjudged", "Not judged"),
            (history.kinds[EventKind.SENSOR_FAULT], "sensor", "Sensor fault"),
            (history.judged and blind, "unjudged", "Partly judged"),
        ]
        found = [(at, style, words) for at, (holds, style, words) in enumerate(possible) if holds]
        return found or [(len(possible), "normal", "Normal")]

    @property
    def urgency(self) -> tuple[int, float]:
        return self.results[0][0], -self.history.in_alarm / max(self.history.judged, 1)


def write_report(
    folder: Path, machines: list[Replayed], problems: list[str], tested: BackTest | None
) -> None:
    """`folder` holds the replay's windows. `problems` tell of the files that could not be read."""
    machines = sorted(machines, key=lambda each: each.urgency)
    plots = [_plots(folder, each, tested) for each in machines]
    values = {"machines": machines, "problems": problems, "plots": plots, "tested": tested}
    write_page("report.html", folder / REPORT, **values)


def _plots(folder: Path, machine: Replayed, tested: BackTest | None) -> State | None:
    history, profile = machine.history, machine.history.profile
    if not history.windows:
        return None
    points, trends = history.points, history.trends
    reasons = blamed(trends, history.reasons)
    stored = dict(enumerate(points["levels"].T))
    # Which features would be blamed was not known in time to keep them, so they are read back.
    others = [place for place in reasons if place not in stored][:_MOST_BLAMED]
    names = [profile.layout.columns[trends[place].column].name for place in others]
    stored |= zip(others, features_at(folder, profile.name, names, points["index"]), strict=True)
    normal = _normal_values(folder, history, [p for p in stored if trends[p].expected is None])
    series = [
        plot_data.series(
            profile.layout, points, trends[place], values, normal.get(place, {}), reasons.get(place)
        )
        for place, values in stored.items()
    ]
    opened = [each for each in history.events if each.kind == EventKind.INCIDENT_OPENED]
    points = points | {"earlier": points["baseline_id"] != points["baseline_id"][-1]}
    onsets, unit = [e.details["onset"] for e in opened], SECOND / 1000 if machine.dated else SECOND
    return plot_data.timeline(points, machine.dated, series, onsets) | {
        "first": list(stored).index(opening_trend(trends, history.reasons)),
        "diagnoses": [plot for _, plot in history.diagnoses],
        "log": [
            {
                "span": [each.time / unit, each.end / unit],
                "what": each.what,
                "failure": each.failure,
                "repair": each.repair,
            }
            for each in (tested.entries.get(profile.name, []) if tested else [])
        ],
    }


def _normal_values(
    folder: Path, history: History, places: list[int]
) -> dict[int, dict[int, Floats]]:
    """Of these trends, in each baseline's warm-up."""
    profile, windows = history.profile, history.normal
    if not windows:
        return {}
    columns = [history.trends[place].column for place in places]
    names, kept = (
        [profile.layout.columns[at].name for at in columns],
        np.vstack([*windows.values()]),
    )
    read = features_at(folder, profile.name, names, kept[:, 0])
    read[kept[:, 1:][:, profile.layout.channel_of[columns]].T > 0] = np.nan
    ends = np.cumsum([len(each) for each in windows.values()])[:-1]
    return {
        place: dict(zip(windows, np.split(values, ends), strict=True))
        for place, values in zip(places, read, strict=True)
    }


def write_page(page: str, path: Path, **values: Any) -> None:
    text = templates().get_template(page).render(plotly=PLOTLY.read_text("utf-8"), **values)
    path.write_text(text, encoding="utf-8")
