"""One list for a plant of several lines, and who may use it."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import pytest
from browsing import ServedLine, becomes, chromium, look, row, traces
from playwright.sync_api import expect

from brinell.connectors.store.reader import LoggedCommand
from brinell.connectors.web.guard import Access, cookie_for
from brinell.console.live.plant import OtherLine, OtherLines
from brinell.console.live.results import outcome
from brinell.core.actions import Acknowledge, CallFalse, Reset
from brinell.core.settings.services import SignOn
from processes import client
from stored_plant import silent_port
from support import during, hum, profile, waveform, whine

DAY = 86_400 * 10**9
TOKEN = "a long enough token"
READ_TOKEN = "a token for the wall"
ACCESS = Access(TOKEN, read_token=READ_TOKEN, sign_on=SignOn(proxies=["127.0.0.1"]))


def machine(name, **settings):
    return profile(name, sensors={"s": waveform(max_age="1h")}, **settings)


@pytest.fixture(scope="module")
def new_page():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """The console of line `east`. `west` has 1,000 machines, and three lines cannot be reached."""
    folder, faulty = tmp_path_factory.mktemp("plant"), whine(hum(300), during(250, 300))
    spare = machine("spare")
    many = [replace(spare, name=f"spare {number}") for number in range(999)]
    with ExitStack() as stack:
        # A line that a busy computer holds up must not count as away.
        stack.enter_context(patch("brinell.console.live.plant._PATIENCE_SECONDS", 60))
        press = machine("press", criticality="high")
        west = stack.enter_context(ServedLine(folder / "west", [press, *many], "west", ACCESS))
        locked = stack.enter_context(ServedLine(folder / "l", [spare], "locked", Access("x" * 16)))
        urls = {"west": west.url, "locked": locked.url, "new": None}
        urls["down"] = f"http://127.0.0.1:{stack.enter_context(silent_port())}"
        lines = [OtherLine(name, 7, url, folder / "none") for name, url in urls.items()]
        own, others = [machine("fan"), machine("mixer")], OtherLines(tuple(lines), READ_TOKEN)
        east = stack.enter_context(ServedLine(folder / "east", own, "east", ACCESS, others))
        east.play(fan=faulty, mixer=hum(150))
        west.play(press=faulty)
        yield east


def signed_in(new_page, url, token):
    page = new_page()
    page.goto(url)
    page.get_by_label("token").fill(token)
    page.keyboard.press("Enter")
    page.wait_for_url(url)
    return page


def test_every_line_is_in_one_list_and_one_that_is_away_says_so(new_page, plant):
    page = signed_in(new_page, f"{plant.url}/plant", TOKEN)
    names = page.locator("tbody th")
    becomes(lambda: names.all_text_contents()[:2], ["press", "fan"])
    expect(page.get_by_text("The 300 that need you most, of 1,002")).to_be_attached()
    expect(page.locator(".unreached")).to_contain_text(["another token", "no url", "not answer"])
    expect(page.get_by_role("listitem").filter(has_text="Unknown")).to_contain_text("21")

    page.get_by_role("link", name="2 open incidents").click()
    expect(names).to_have_text(["press", "fan"])
    look(page, "plant")
    page.get_by_label("Criticality").select_option("high")
    expect(names).to_have_text(["press"])
    row(page, "press").get_by_role("link", name="See why").click()
    expect(page.get_by_text("On press")).to_be_visible()
    page.get_by_role("link", name="west").click()
    page.get_by_label("Find a machine").fill("spare 998")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["spare 998"])
    page.close()


def test_the_read_only_token_sees_all_and_gives_no_command(new_page, plant):
    page = signed_in(new_page, f"{plant.url}/", READ_TOKEN)
    expect(row(page, "fan").get_by_role("link", name="See why")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)
    look(page, "read-only")
    ack, url = {"action": "ack", "machine": "fan", "who": "x"}, f"{plant.url}/api/commands"
    assert page.request.post(url, data=ack).status == 403
    reply = client.post(url, json=ack, headers={"Authorization": f"Bearer {READ_TOKEN}"})
    assert (reply.status_code, reply.json()) == (403, {"error": "this token may only read"})
    assert client.post(url, json=ack, headers={"X-Forwarded-User": "x"}).status_code == 401
    page.close()


@pytest.mark.parametrize(("proxy", "who"), [("127.0.0.0/8", "Schicht Süd"), ("192.0.2.1", "typed")])
def test_a_name_is_believed_only_from_the_proxy(tmp_path, proxy, who):
    access = Access(sign_on=SignOn(proxies=[proxy]))
    headers = {"X-Forwarded-User": "Schicht Süd".encode(), "X-Forwarded-For": "192.0.2.1"}
    with ServedLine(tmp_path, [machine("m")], access=access) as line:
        line.play(m=hum(20))
        reset = {"action": "reset", "machine": "m", "who": "typed"}
        reply = client.post(f"{line.url}/api/commands", json=reset, headers=headers)
        assert reply.json()["who"] == who


def test_with_no_read_token_an_empty_one_opens_nothing(tmp_path):
    with ServedLine(tmp_path, [machine("m")], access=Access(TOKEN)) as line:
        for headers in ({"Authorization": "Bearer"}, {"Cookie": f"brinell={cookie_for('')}"}):
            assert client.get(f"{line.url}/api/machines", headers=headers).status_code == 401


def test_an_incident_is_handed_to_the_planner_and_counted_in_the_results(new_page, plant, tmp_path):
    page = signed_in(new_page, f"{plant.url}/machine?name=fan", TOKEN)
    page.get_by_role("link", name="See why").click()
    page.get_by_role("button", name="Add a note").click()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("#note-dialog .problem")).to_contain_text("give some text, or a work order")
    page.get_by_role("textbox", name="Note").fill("Loud <b>at the coupling</b>\nsince Monday")
    page.get_by_label("Work order").fill("WO-4711")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".prose")).to_have_text("Loud <b>at the coupling</b> since Monday")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_text("Acknowledged by")).to_be_visible()
    assert "Incident" in traces(page.locator("#waveform"))
    look(page, "planner")
    page.pdf(path=tmp_path / "planner.pdf")

    page.get_by_role("link", name="fan").click()
    page.get_by_role("button", name="Record maintenance").click()
    page.get_by_label("found").fill("A cracked coupling")
    page.get_by_label("What was done").fill("Replaced it")
    page.get_by_role("button", name="Start a new baseline").click()
    expect(page.get_by_role("status")).to_contain_text("Found: A cracked coupling")
    page.get_by_role("link", name="Results").click()
    expect(page.locator(".facts dd")).to_contain_text(["2 1 still open", "1", "0", "1"])
    expect(row(page, "fan, line east")).to_contain_text(["Confirmed", "Replaced it"])
    expect(row(page, "fan, line east").first).to_contain_text("Work order WO-4711")
    look(page, "results")
    page.close()


@pytest.mark.parametrize(
    ("given", "following", "expected"),
    [
        ({1: Acknowledge(incident="i"), 3: Reset(found="Worn")}, None, ("confirmed", 3, 1)),
        ({8: Reset(found="Worn")}, None, ("confirmed", 8, None)),
        ({10: Reset(found="Worn")}, None, ("undecided", None, None)),
        ({4: Reset(found="Worn")}, 3 * DAY, ("undecided", None, None)),
        ({1: Reset(done="Greased")}, None, ("undecided", None, None)),
        ({1: Reset(found="Worn"), 2: CallFalse(incident="i")}, None, ("false", None, 2)),
        ({1: CallFalse(incident="another")}, None, ("undecided", None, None)),
    ],
)
def test_the_outcome_of_an_incident_of_two_days(given, following, expected):
    opened = dict.fromkeys(
        ("machine", "time", "onset", "message", "level", "reasons", "components")
    )
    story = [
        opened | {"id": "i", "kind": "incident_opened", "nanoseconds": 0},
        {"kind": "incident_resolved", "nanoseconds": 2 * DAY, "time": "then"},
    ]
    commands = [LoggedCommand(day, "m", 0, each, "x", day * DAY) for day, each in given.items()]
    found = outcome(story, commands, following)
    days = (found[k] and found[k] / 86_400 for k in ("warning_seconds", "seconds_to_acknowledge"))
    assert (found["verdict"], *days) == expected
