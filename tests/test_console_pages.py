"""The console under a hasty hand, on a phone, and when the monitor is away."""

import re
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from browsing import PHONE, ServedLine, becomes, chromium, held_back, look, row, traces
from playwright.sync_api import TimeoutError as NotInTimeError
from playwright.sync_api import expect

from brinell.core.records import Block
from processes import client, wait_for
from support import during, hum, profile, waveform, whine

LONG = "Outer race of the drive end bearing, as it was found at the spring shutdown"


def machine(name, **settings):
    return profile(name, sensors={"s": waveform(max_age="1h")}, **settings)


def faulty():
    return whine(hum(330), during(250, 330))


@pytest.fixture(scope="module")
def new_page():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    names = "a", "b", "fan", "mended"
    with ServedLine(tmp_path_factory.mktemp("line"), list(map(machine, names))) as served:
        # Gravity is in every sample of the fan, and in none of its vibration.
        served.play(a=faulty(), b=faulty(), fan=hum(200) + 1, mended=faulty())
        served.play(pause=60, fan=hum(100, 1) + 1)
        yield served


def give(line, machine, action, **more):
    body = {"machine": machine, "action": action, "who": "shift B"} | more
    return client.post(f"{line.url}/api/commands", json=body)


def commands(line, machine):
    logged = client.get(f"{line.url}/api/machine?name={machine}").json()["commands"]
    return [each["action"] for each in reversed(logged)]


def slow_double_click(page, button, done):
    """The second click comes only when the first has changed the page."""
    button.click()
    done()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_gives_one_command_and_a_refresh_loses_none(new_page, line):
    page = new_page()
    page.goto(line.url)
    page.get_by_label("Your name").fill("shift A")
    slow_double_click(
        page,
        row(page, "a").get_by_role("button", name="Acknowledge"),
        lambda: expect(row(page, "a")).to_contain_text("Acknowledged by shift A"),
    )
    look(page, "line")
    assert (commands(line, "a"), commands(line, "b")) == (["ack"], [])

    row(page, "b").get_by_role("button", name="Acknowledge").hover()
    page.mouse.down()
    give(line, "a", "shelve", until=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    with page.expect_response(f"{line.url}/"):
        page.evaluate("void refresh()")
    page.mouse.up()
    expect(row(page, "b")).to_contain_text("Acknowledged by shift A")

    page.goto(f"{line.url}/machine?name=a")
    slow_double_click(
        page,
        page.get_by_role("button", name="Undo").first,
        lambda: expect(page.get_by_text("Taken back")).to_be_visible(),
    )
    assert commands(line, "a") == ["ack", "shelve", "undo"]
    page.close()


def test_a_click_is_not_lost_while_the_scripts_are_on_their_way(new_page, line):
    page = new_page()
    shelve = page.get_by_role("button", name="Shelve").first
    with held_back(page, "console.js"):
        page.goto(f"{line.url}/machine?name=fan", wait_until="commit")
        with pytest.raises(NotInTimeError):
            shelve.click(timeout=500)
    shelve.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.close()


def test_a_command_behind_a_backlog_shows_as_waiting(new_page, line):
    page = new_page()
    page.goto(f"{line.url}/machine?name=b")
    with line.backlog:
        page.get_by_role("button", name="False alarm").click()
        page.get_by_role("button", name="Call it false").click()
        expect(page.get_by_text("waits behind the machine's data")).to_be_attached()
    expect(page.get_by_text("waits behind")).to_have_count(0)
    page.close()


@pytest.mark.parametrize("failure", ["stopped", "hung"])
def test_no_state_is_shown_once_the_monitor_does_not_answer(new_page, line, failure):
    page = new_page(viewport={"width": 390, "height": 300})
    page.clock.install()
    page.goto(f"{line.url}/machine?name=fan" if failure == "hung" else line.url)
    expect(page.locator(".status.normal").first).to_be_visible()
    held = []
    page.route("**/*", lambda route: held.append(route) if failure == "hung" else route.abort())
    page.clock.run_for(20_000 if failure == "hung" else 3000)
    page.mouse.wheel(0, 2000)
    expect(page.get_by_text(re.compile(r"last updated at \d{4}-"))).to_be_in_viewport()
    becomes(lambda: set(page.locator(".status").all_text_contents()), {"Unknown"})
    for route in held:
        route.continue_()
    page.unroute("**/*")
    page.evaluate("void refresh()")
    expect(page.locator(".status.normal").first).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()
    page.close()


def test_a_trend_lies_in_its_band_with_gaps_and_finer_data_on_zooming(new_page, line):
    page = new_page(timezone_id="Asia/Kolkata")
    page.goto(f"{line.url}/machine?name=fan")
    plot = page.locator("#timeline")
    assert {"Expected", "Condition 0"} <= traces(plot).keys()
    look(page, "machine")
    data = client.get(f"{line.url}/api/timeline?machine=fan").json()
    (series,) = data["series"]
    level, low, _, high = np.array([series["level"], *series["expected"]], float)[:, 110:]
    assert np.mean((low < level) & (level < high)) > 0.95
    assert (data["gaps"], traces(plot)["Detector"]["y"][200]) == ([199], None)
    local = datetime.fromtimestamp(data["time"][0] / 1000, UTC) + timedelta(hours=5.5)
    assert traces(plot)["Detector"]["x"][0].startswith(f"{local:%Y-%m-%dT%H:%M:%S}")

    area = plot.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(area["x"] + area["width"] * 0.25, area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] * 0.35, area["y"] + 50, steps=3)
    with page.expect_response(re.compile("since=.*until=")) as zoomed:
        page.mouse.up()
    assert 40 < len(zoomed.value.json()["time"]) < 70
    page.get_by_label("Trend").first.select_option(label="y kurtosis")
    expect(plot.get_by_text("y kurtosis")).to_be_visible()
    assert len(traces(plot)["Detector"]["x"]) < 70
    page.close()


def test_every_trend_has_a_band_that_holds_healthy_windows_and_not_the_fault(line):
    page = client.get(f"{line.url}/machine?name=a").text
    titles = dict(re.findall(r'<option value="(\d+)"[^>]*>([xy] [^<]+)<', page))
    outside = {}
    for place, title in titles.items():
        if title.startswith("x") and (int(place) % 4 == 0 or "32" in title or "34" in title):
            (series,) = client.get(f"{line.url}/api/timeline?machine=a&series={place}").json()[
                "series"
            ]
            band = series.get("expected") or series["normal_range"]
            level, low, _, high = np.array([series["level"], *band], float)
            outside[title] = (level < low) | (level > high)
    assert len(outside) > 8
    assert np.mean([each[110:250] for each in outside.values()]) < 0.06
    assert any(each[255:].all() for title, each in outside.items() if " Hz" in title)


def test_on_a_phone_a_swipe_over_a_plot_scrolls(new_page, line):
    assert give(line, "mended", "label", name=LONG, kind="fault").is_success
    incident = client.get(f"{line.url}/api/machine?name=mended").json()["incidents"][0]
    page = new_page(**PHONE)
    page.goto(f"{line.url}/incident?id={incident['id']}")
    plot = page.locator("#timeline")
    assert "Onset" in traces(plot)
    traces(page.locator("#waveform"))
    expect(page.locator("#diagnosis")).to_contain_text("None yet")
    assert page.locator("#diagnosis").bounding_box()["height"] < 80
    plot.evaluate("plot => plot.scrollIntoView()")
    state = "plot => [scrollY, plot.layout.xaxis.range]"
    scrolled, shown = plot.evaluate(state)
    touch = page.context.new_cdp_session(page)
    for kind, y in [("Start", 200), *(("Move", y) for y in range(220, 420, 40)), ("End", 0)]:
        points = [{"x": 200, "y": y}] if y else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_function(f"() => scrollY < {scrolled - 100}")
    assert plot.evaluate(state)[1] == shown
    look(page, "incident")

    page.goto(f"{line.url}/machine?name=mended")
    page.get_by_role("button", name="Merge: condition 0").click()
    expect(page.get_by_label("Into condition")).to_contain_text(f"1: {LONG} (a known fault")
    look(page, "merge")
    assert give(line, "mended", "reset").is_success
    line.play(mended=hum(150, 2))
    page.reload()
    shown = traces(plot)
    assert (len(shown["Before maintenance"]["x"]), len(shown["Condition 0"]["x"])) == (230, 50)
    page.close()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"action": "merge", "condition": 0, "into": ""}, "into must be a whole number"),
        ({"action": "shelve", "until": "2020-01-01T00:00:00"}, "the end needs a time zone"),
        ({"action": "label", "name": "x"}, "the kind is missing"),
        ({"action": "label", "name": "x", "kind": "odd"}, "must be 'normal' or 'fault'"),
        ({"action": "dance"}, "must have one of these actions"),
    ],
)
def test_a_refusal_is_in_plain_words(line, body, words):
    assert words in give(line, "fan", **body).json()["error"]


def test_a_fault_that_was_there_from_the_start_stands_out_among_sisters(new_page, tmp_path):
    gains = {"p1": 1, "p2": 1.1, "p3": 2.5, "p4": 0.95}
    other = profile("other", sensors={"s": waveform(channels={"z": {}})})
    with ServedLine(tmp_path, [*map(machine, gains), other]) as line:
        line.play(**{name: gain * hum(40, int(name[1])) for name, gain in gains.items()})
        page = new_page()
        with held_back(page, "plotly.js"):
            page.goto(f"{line.url}/machine?name=p1", wait_until="commit")
            page.get_by_text("Beside its sister machines").click()
        assert set(traces(page.locator("#overlay"))) == {"p1", "p2", "p3 (odd one out)", "p4"}
        look(page, "sisters")
        page.get_by_label("Trend").first.select_option(label="y kurtosis")
        expect(page.get_by_text("No single one stands out")).to_be_visible()
        page.close()


def test_a_healthy_machine_shows_its_spectrum_with_cursors_and_a_waterfall(new_page, tmp_path):
    with ServedLine(tmp_path, [machine("m", rpm=31.3 * 60)]) as line:
        for hour in range(3):
            line.recorder.ask("m", for_waterfall=True)
            line.play(pause=hour, m=whine(hum(12, hour), slice(None), size=0.3 * hour))
            wait_for(lambda: not line.recorder.is_recording("m", "s"), "the record")
        page = new_page()
        page.goto(f"{line.url}/machine?name=m")
        page.get_by_role("link", name="Spectra").click()
        spectrum, waterfall = page.locator("#spectrum"), page.locator("#waterfall")
        expect(page.locator("#taken")).to_contain_text("Waiting for the sensor")
        assert max(traces(spectrum)["Spectrum"]["y"]) == pytest.approx(1, rel=0.1)
        line.play(m=2 * hum(12))
        expect(page.locator("#taken")).not_to_contain_text("Waiting")
        assert max(traces(spectrum)["Spectrum"]["y"]) == pytest.approx(2, rel=0.1)
        whines = [each["customdata"] for each in traces(waterfall).values()]
        whines = [max(each[len(each) // 2 :]) for each in whines]
        assert whines == pytest.approx([0, 0.3, 0.6], abs=0.1)

        # A click near a tone finds it to a small part of a line.
        area = spectrum.locator(".nsewdrag").first.bounding_box()
        page.mouse.click(area["x"] + area["width"] * 187.8 / 500, area["y"] + area["height"] / 2)
        expect(page.get_by_label("Harmonics of")).to_have_value(re.compile(r"^187\.[78]"))
        page.get_by_label("Known line for the spacing").select_option(label="Shaft input")
        page.get_by_label("Axis").select_option("orders")
        page.get_by_label("View").select_option("velocity")
        expect(spectrum.locator(".ytitle")).to_contain_text("mm/s")
        shown = traces(spectrum)
        assert shown["Harmonics"]["x"][::3] == pytest.approx([6, 12], abs=0.01)
        assert sorted(shown["Sidebands"]["x"][::3])[3:7] == pytest.approx([4, 5, 7, 8], abs=0.01)
        assert "Harmonics" in traces(waterfall)
        look(page, "spectra")
        page.close()


def test_each_sensor_has_its_own_spectra_and_waits_for_no_other(new_page, tmp_path):
    capture = {"samples": 4000, "every": "1h"}
    gearbox = {"rate": 400, "capture": capture, "channels": {"z": {"unit": "mm/s"}}}
    sensors = {"s": waveform(max_age="1h"), "gearbox": gearbox, "plc": {"channels": {"heat": {}}}}
    with ServedLine(tmp_path, [profile(sensors=sensors)]) as line:
        line.recorder.ask("m", for_waterfall=True)
        line.play(m=hum(12))
        wait_for(lambda: not line.recorder.is_recording("m", "s"), "the lead sensor's record")
        page = new_page()
        page.goto(f"{line.url}/spectra?machine=m")

        def peak():
            spectrum = traces(page.locator("#spectrum"))["Spectrum"]
            return max(zip(spectrum["y"], spectrum["x"], strict=True))

        assert peak() == pytest.approx((1, 31.3), rel=0.15)
        channel = page.get_by_label("Channel")
        expect(channel.get_by_role("option")).to_have_text(["x (s)", "y (s)", "z (gearbox)"])
        channel.select_option("z")
        page.get_by_label("View").select_option("velocity")
        expect(page.locator("#spectrum")).to_have_text("Recording…")
        tone = 3 * np.sin(2 * np.pi * 70 * np.arange(4000) / 400)
        line.recorder.hear(Block("m", "gearbox", time.time_ns(), tone[None]))
        assert peak() == pytest.approx((3, 70), rel=0.15)
        (kept,) = traces(page.locator("#waterfall")).values()
        assert np.argmax(kept["customdata"]) * kept["dx"] == pytest.approx(70, abs=0.5)
        look(page, "two-sensors")
        page.close()


def test_a_stopped_machine_shows_its_readings_and_is_in_no_condition(new_page, tmp_path):
    with ServedLine(tmp_path, [machine("m", running={"channel": "x", "above": 0.3})]) as line:
        line.play(m=np.hstack([hum(170), 0.1 * hum(20)]))
        page = new_page()
        page.goto(f"{line.url}/machine?name=m")
        shown = traces(page.locator("#timeline"))
        assert (
            min(shown["Condition 0"]["y"]) > 0.7 > 0.1 > max(shown["Off or not judged"]["y"][-20:])
        )
        expect(page.locator(".facts div").first).to_have_text(re.compile(r"x RMS\s*0\.0[89]\d* g"))
        line.play(m=hum(5))
        page.reload()
        expect(page.get_by_text("Settling, so not judged just now")).to_be_visible()
        page.close()


def test_a_fault_line_is_trended(new_page, tmp_path):
    with ServedLine(tmp_path, [machine("m", rpm=31.3 * 60)]) as line:
        line.play(m=whine(hum(500), during(300, 500), size=2, hertz=31.3))
        page = new_page()
        page.goto(f"{line.url}/machine?name=m")
        page.get_by_label("Trend").first.select_option(label="1x line, times normal")
        plot = page.locator("#timeline")
        expect(plot.locator(".ytitle")).to_contain_text("1x line")
        shown = [each["y"] for name, each in traces(plot).items() if name.startswith("Cond")]
        heights = np.concatenate(shown).astype(float)
        assert (np.nanmin(heights), np.nanmax(heights)) == pytest.approx((1, 3), rel=0.15)
        assert set(traces(plot)["Expected"]["y"]) == {0.5, 2, None}
        expect(page.locator(".lines .status")).to_have_text([re.compile(r"1x line (2\.[6-9]|3\.)")])
        look(page, "fault-line")
        page.close()
