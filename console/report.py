"""report.html: one file that opens with no network."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from brinell.console.history import History
from brinell.core.events import show_time
from brinell.core.records import SECOND


def write_report(
    path: Path, histories: list[History], notes: dict[str, list[str]], dated: bool
) -> None:
    worst_first = sorted(histories, key=lambda each: -each.in_alarm / max(each.judged, 1))
    _render(
        "report.html",
        path,
        machines=worst_first,
        notes=notes,
        plots=[_plot_data(each, dated) for each in worst_first],
        when=lambda time: _when(time, dated),
    )


def write_loss_curve(path: Path, training: list[float], validation: list[float], loss: str) -> None:
    _render("loss.html", path, curve={"training": training, "validation": validation, "loss": loss})


def _render(page: str, path: Path, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("brinell.console", "pages"), autoescape=True
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    path.write_text(pages.get_template(page).render(plotly=plotly, **values), encoding="utf-8")


def _when(time: int, dated: bool) -> str:
    shown = show_time(time, dated)
    return shown[:19].replace("T", " ") if isinstance(shown, str) else f"{shown:,.2f} s"


def _plot_data(history: History, dated: bool) -> dict[str, Any] | None:
    points, layout = history.points, history.profile.layout
    if not points:
        return None
    series = []
    for position, index in enumerate(history.levels):
        column, bands = layout.columns[index], []
        if column.series in layout.rwe_series:
            at = layout.rwe_series.index(column.series)
            bands = [
                {
                    "name": name.upper(),
                    "real": _numbers(points["rwe"][:, at, band], 4),
                    "predicted": _numbers(points["predicted"][:, at, band], 4),
                    "flags": np.flatnonzero(points["flags"][:, at, band]).tolist(),
                }
                for band, name in enumerate(layout.rwe_bands)
            ]
        series.append(
            {
                "name": column.series,
                "feature": column.feature,
                "unit": column.unit,
                "level": _numbers(points["levels"][:, position], 7),
                "bands": bands,
            }
        )
    return {
        "dated": dated,
        "time": (points["time"] / (SECOND / 1000 if dated else SECOND)).round(6).tolist(),
        **{key: points[key].astype(int).tolist() for key in ("warmup", "condition", "alarm")},
        "score": _numbers(points["score"], 3),
        "lstmScore": _numbers(points["lstm_score"], 3),
        "series": series,
    }


def _numbers(values: NDArray[Any], digits: int) -> list[float | None]:
    """Short in JSON, which has no NaN."""
    finite = np.isfinite(values)
    size = np.abs(values[finite & (values != 0)])
    places = digits - int(np.floor(np.log10(np.median(size)))) if len(size) else 0
    shown: list[float | None] = np.where(finite, values.astype(float).round(places), None).tolist()  # type: ignore[call-overload]
    return shown
