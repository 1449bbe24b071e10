"""report.html: one file that opens with no network."""

from pathlib import Path
from typing import Any

from brinell.console import plot_data
from brinell.console.history import History
from brinell.console.templates import PLOTLY, templates
from brinell.core.records import State


def write_report(
    path: Path, histories: list[History], notes: dict[str, list[str]], dated: bool
) -> None:
    worst_first = sorted(
        histories, key=lambda each: (-each.stage, -each.in_alarm / max(each.judged, 1))
    )
    plots = [_plots(each, dated) for each in worst_first]
    write_page("report.html", path, machines=worst_first, notes=notes, plots=plots, dated=dated)


def _plots(history: History, dated: bool) -> State | None:
    timeline, event = (
        plot_data.timeline(history.profile.layout, history.points, dated),
        history.diagnosed,
    )
    found = event and plot_data.diagnosis(event.details, event.evidence or {})
    return timeline and timeline | {"diagnosis": found}


def write_page(page: str, path: Path, **values: Any) -> None:
    text = templates().get_template(page).render(plotly=PLOTLY.read_text("utf-8"), **values)
    path.write_text(text, encoding="utf-8")
