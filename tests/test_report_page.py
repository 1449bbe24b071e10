"""The report of a replay of many files, good and bad, as a reader sees it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from browsing import chromium, look, row, traces
from playwright.sync_api import expect

from brinell.console.offline.history import History
from brinell.console.offline.report import Replayed, write_report
from brinell.core.outcomes import Event
from processes import brinell
from support import profile

ROWS, RATE = 1500, 4096


def process(path, seed, rise=0, dated=True, dropouts=False):
    level = np.random.default_rng(seed).normal(70, 0.5, ROWS * (4 if dropouts else 1))
    for start in range(600, 5600, 40) if dropouts else ():
        level[start : start + 20] = np.nan
    level[-200:] += rise
    seconds = np.arange(len(level))
    time = (
        np.datetime64("2024-03-01", "s") + seconds.astype("m8[s]")
        if dated
        else seconds.astype(float)
    )
    pyarrow.csv.write_csv(pa.table({"time": time, "oil (degC)": level}), path)
    return path


def vibration(path, velocity, whine=0.0):
    """`velocity` is in mm/s."""
    time = np.arange(50 * RATE) / RATE
    g = velocity * 1e-3 * 2**0.5 * 2 * np.pi * 25 / 9.81 * np.sin(2 * np.pi * 25 * time)
    x, y = np.random.default_rng(0).normal(0, 0.01, (2, len(time)))
    x += whine * np.sin(2 * np.pi * 1500 * time) * (time > 42)
    pq.write_table(pa.table({"time": time, "x (g)": x, "y (g)": y + g}), path)
    return path


def damaged(path):
    """Its later half is garbage."""
    table = pyarrow.csv.read_csv(process(path.with_suffix(".csv"), 9))
    table = pa.table({"time": np.arange(2**20) * 1.0, "oil": np.resize(table[1], 2**20)})
    pq.write_table(table, path, row_group_size=2**16, use_dictionary=False)
    start = pq.read_metadata(path).row_group(8).column(0).data_page_offset
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 1000)
    return path


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "broken.parquet").write_text("not Parquet")
    files = [
        folder / "broken.parquet",
        process(folder / "hot.csv", 0, rise=10, dropouts=True),
        process(folder / "undated.csv", 1, dated=False),
        vibration(folder / "smooth.parquet", 0.5),
        vibration(folder / "rough.parquet", 5.5),
        vibration(folder / "shaking.parquet", 9),
        vibration(folder / "whining.parquet", 0.5, whine=0.1),
        damaged(folder / "half.parquet"),
        *(process(folder / f"spare{seed}.csv", seed) for seed in range(2, 4)),
    ]
    brinell("replay", *files, "--rpm", 1500, "--out", folder / "out")
    with chromium() as new_page:
        page = new_page()
        page.goto((folder / "out/report.html").as_uri())
        yield page


def section(page, machine):
    row(page, machine).get_by_role("link").click()
    return page.locator(".machine:target")


def test_the_summary_ranks_by_severity_and_calls_nothing_unread_normal(page):
    names = page.locator("#machines tbody a").all_text_contents()
    assert set(names[:3]) == {"hot", "shaking", "whining"}
    assert names[3:5] == ["rough", "half"]
    for name, result in {"rough": "ISO zone C", "half": "Partly read", "smooth": "Normal"}.items():
        expect(row(page, name).locator(".status")).to_have_text([result])
    expect(row(page, "hot").locator(".status").first).to_have_text(re.compile("open", re.I))
    expect(page.locator("#unread li")).to_have_text([re.compile("broken"), re.compile("half")])


def test_each_machine_opens_on_what_its_incident_blames(page):
    hot = section(page, "hot")
    assert "Expected" in traces(hot.locator(".plot").first)
    expect(hot.locator(".incident_opened")).to_contain_text("2024-03-01 01:36")
    assert hot.locator(".sensor_fault").count()

    shaking = section(page, "shaking")
    assert shaking.locator("option:checked").inner_text() == "y velocity"
    assert any(name.startswith("Zone D") for name in traces(shaking.locator(".plot").first))
    expect(shaking.locator("figcaption").first).to_contain_text(re.compile(r" s, at 1,\d+ rpm"))
    expect(shaking.locator("figure").first).to_contain_text("of y (g)")

    whining = section(page, "whining")
    plot, band = whining.locator(".plot").first, whining.locator("option", has_text=" Hz").first
    traces(plot)
    plot.locator(".nsewdrag").first.hover()
    plot.get_by_label("Zoom in").click()
    zoomed = plot.evaluate("plot => plot.layout.xaxis.range")
    whining.get_by_label("Trend").select_option(label="y RMS")
    whining.get_by_label("Trend").select_option(label=band.inner_text())
    assert plot.evaluate("plot => plot.layout.xaxis.range") == zoomed
    shown = traces(plot)
    levels = [y for name, each in shown.items() if name.startswith("Cond") for y in each["y"]]
    assert max(levels) == pytest.approx(0.1 / 2**0.5, rel=0.1)
    assert any(name.startswith("Normal at the incident") for name in shown)
    band = [each for each in shown["Learned as normal"]["y"] if each is not None]
    assert min(band) < np.quantile(levels, 0.3) < max(band) < max(levels) / 10
    look(page, "report")
    whining.get_by_role("link", name="All machines").click()
    expect(page.locator("#machines")).to_be_in_viewport()


def test_starts_and_stops_are_counted_and_not_listed(tmp_path):
    history = History(profile())
    for time in range(40):
        history.note(Event("m", time, ("machine_stopped", "machine_started")[time % 2], "Turned"))
    history.note(Event("m", 40, "sensor_fault", "Stuck"))
    write_report(tmp_path, [Replayed(history, [], False, False)], [], None)
    text = (tmp_path / "report.html").read_text().partition("<script>")[0]
    assert ("Stuck" in text, "Turned" in text) == (True, False)
    assert "It stopped 20 times and started 20 times" in text


def test_printing_draws_every_plot(page, tmp_path):
    page.goto(page.url.partition("#")[0])
    assert page.locator(".plot > .empty").count()
    page.pdf(path=tmp_path / "report.pdf")
    assert page.locator(".plot > .empty").count() == 0
