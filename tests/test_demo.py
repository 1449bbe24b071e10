"""The demo's plant in Chromium: every page, with three weeks of history in it."""

import pytest
from browsing import chromium, look, row, traces
from playwright.sync_api import expect

from processes import BRINELL, free_port


@pytest.fixture
def page():
    with chromium() as new_page:
        yield new_page()


def test_the_demo_has_two_lines_and_weeks_of_history(page, start):
    port = free_port()
    demo, url = start(BRINELL, "demo", "--port", port), f"http://127.0.0.1:{port}"
    demo.says("Monitoring line utilities", 240)

    # A record of a live machine comes through the monitor's own input.
    page.goto(f"{url}/spectra?machine=conveyor")
    spectrum = traces(page.locator("#spectrum"))["Spectrum"]
    highest = max(zip(spectrum["y"], spectrum["x"], strict=True))[1]
    assert highest in (pytest.approx(20, abs=1), pytest.approx(17 * 20, abs=1))

    page.goto(f"{url}/plant")
    expect(page.locator("tbody tr")).to_have_count(8)
    expect(row(page, "compressor")).to_contain_text("Outer race wear")
    look(page, "demo-plant")
    row(page, "compressor").get_by_role("link", name="See why").click()
    for plot in ("waveform", "spectrum", "map", "diagnosis", "timeline"):
        traces(page.locator(f"#{plot}"))
    look(page, "demo-incident")
    page.get_by_role("link", name="Spectra").click()
    page.get_by_label("View").select_option("envelope")
    page.get_by_label("Known line for the cursor").select_option(label="Outer race, drive_end")
    expect(page.locator("#waterfall .trace")).to_have_count(41)
    look(page, "demo-spectra")

    page.goto(f"{url}/plant")
    page.get_by_role("link", name="cooling-2", exact=True).click()
    page.get_by_label("Last").select_option(label="30 days")
    page.get_by_text("Beside its sister machines").click()
    expect(page.get_by_text("The odd one out is cooling-3")).to_be_visible()
    look(page, "demo-sisters")

    page.goto(f"{url}/results?days=30")
    expect(row(page, "blower, line utilities")).to_contain_text("False")
    expect(page.get_by_role("row").filter(has_text="WO-1042")).to_contain_text("Confirmed")
    look(page, "demo-results")
    row(page, "blower, line utilities").get_by_role("link").click()
    expect(page.get_by_text("None. It was named as normal running.")).to_be_visible()
    demo.stops_cleanly()
