"""Chromium, and a line's console served from this process. SCREENSHOTS names a folder."""

import os
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bytewax.recovery import init_db_dir
from bytewax.testing import TestingSource
from playwright.sync_api import expect, sync_playwright

from brinell.connectors.command_service import CommandService
from brinell.connectors.inputs.log_reader import LogReader
from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.inputs.wire import Codec
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.metrics.pipeline import Pipeline
from brinell.connectors.outputs.evidence import keep_evidence
from brinell.connectors.spectra.archive import Archive
from brinell.connectors.spectra.recorder import Recorder
from brinell.connectors.spool.log import SpoolLog
from brinell.connectors.spool.queue import Spool
from brinell.connectors.store.writer import StoreWriter
from brinell.connectors.web import server
from brinell.connectors.web.guard import Access
from brinell.console.live.app import console_app
from brinell.console.live.plant import OtherLines
from brinell.console.live.views import Views
from brinell.core.records import SECOND
from brinell.core.settings.retention import Retention
from brinell.runtime.service import in_thread
from processes import free_port, wait_for
from support import RATE, blocks, program, run_flow

_PATIENCE_SECONDS = 60
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}

_CUT_OFF = """() => [...document.querySelectorAll(".js-plotly-plot:has(.modebar)")].flatMap((plot) => {
  const frame = plot.getBoundingClientRect(), bar = plot.querySelector(".modebar").getBoundingClientRect();
  return [...plot.querySelectorAll(".infolayer text")].filter((text) => {
    const box = text.getBoundingClientRect();
    const outside = box.left < frame.left - 3 || box.right > frame.right + 3 || box.top < frame.top - 3 || box.bottom > frame.bottom + 3;
    const area = plot.querySelector(".draglayer .xy .nsewdrag").getBoundingClientRect();
    const onData = text.matches(".legendtext") && box.bottom > area.top + 3;
    const onTicks = text.matches("[class^=y][class$=title]") && [...plot.querySelectorAll("g[class^=y][class$=tick] text")]
      .map((tick) => tick.getBoundingClientRect())
      .some((tick) => tick.left < box.right - 1 && tick.right > box.left && tick.top < box.bottom && tick.bottom > box.top);
    return box.width && (outside || onTicks || onData || (box.top < bar.bottom - 3 && box.right > bar.left));
  }).map((text) => text.textContent);
})"""  # noqa: E501


# Plotly keeps the ticks that outlast a redraw and adds the others after them, so order by place.
_CROWDED = """() => [...document.querySelectorAll(".xaxislayer-above")].flatMap((axis) =>
  [...axis.querySelectorAll(".xtick text:not([transform*=rotate])")]
    .map((text) => [text.getBoundingClientRect(), text.textContent])
    .sort(([a], [b]) => a.left - b.left)
    .filter(([box], index, all) => box.right > all[index + 1]?.[0].left)
    .map(([, label]) => label))"""


_UNFITTED = """() => [...document.querySelectorAll(".js-plotly-plot:has(.modebar)")]
  .filter((plot) => plot.clientWidth && plot.layout.width !== plot.clientWidth)
  .map((plot) => plot.id)"""


@contextmanager
def chromium():
    """Gives a function that opens a page. No page may raise, show a dialog or leave loopback."""
    problems, ours = [], ("http://127.0.0.1:", "data:", "blob:", "file:")

    def new_page(**options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}} | options)
        page.set_default_timeout(1000 * _PATIENCE_SECONDS)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on("request", lambda r: r.url.startswith(ours) or problems.append(r.url))
        return page

    expect.set_options(timeout=1000 * _PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        )
        yield new_page
        browser.close()
    assert not problems


def becomes(read, expected):
    """As `expect`, for any value: a page or a monitor may still be on its way to it."""
    with suppress(AssertionError):
        wait_for(lambda: read() == expected, expected, _PATIENCE_SECONDS)
        return
    assert read() == expected


def look(page, name):
    """At both widths nothing may stick out sideways, and no plot's label be cut off or covered."""
    expect(page.get_by_text("Loading…").filter(visible=True)).to_have_count(0)
    expect(page.locator(".plot[aria-busy]")).to_have_count(0)
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        becomes(lambda: page.evaluate(_UNFITTED), [])
        expect(page.locator("html")).to_have_js_property("scrollWidth", width)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=True)
        becomes(lambda: page.evaluate(_CUT_OFF) + page.evaluate(_CROWDED), [])


@contextmanager
def held_back(page, script):
    """The page gets this script only at the end, as on a slow link."""
    held = []
    page.route(f"**/{script}", lambda route: held.append(route), times=1)
    yield
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()


def row(page, machine):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=machine, exact=True))


def traces(plot):
    """By name, once it is drawn."""
    expect(plot.locator(".trace").first).to_be_attached()
    return {each.get("name"): each for each in plot.evaluate("plot => plot.data")}


class ServedLine(ExitStack):
    """The real console, store and flow. The flow runs only when there is something to judge."""

    def __init__(self, folder, profiles, name="line", access=None, others=None):
        super().__init__()
        folder.mkdir(exist_ok=True)
        init_db_dir(folder, 1)
        self._folder, self._profiles = folder, {each.name: each for each in profiles}
        self._codec, self._items, self.backlog = Codec(self._profiles), [], threading.RLock()
        self._played = dict.fromkeys(self._profiles, (int(time.time()) - 600) * SECOND)
        self.status, self.port = LiveStatus(name, self._profiles), free_port()
        self.url, self._position = f"http://127.0.0.1:{self.port}", 0
        store = StoreWriter(folder / "store.sqlite", self._profiles, Retention())
        self._store = self.enter_context(closing(store))
        self._spool = self.enter_context(closing(Spool(folder / "spool.sqlite", 100)))
        self.views, access = Views(self.status, store, folder), access or Access()
        commands = CommandService(self.status, store, self._spool)
        rejects = Rejects(folder / "rejected.jsonl")
        pipeline = Pipeline(name, "monitor", folder, rejects, live_status=self.status)
        pipeline.reader = LogReader(
            SpoolLog(self._spool), self._profiles, rejects, threading.Event(), False
        )
        pipeline.reader.heard = time.monotonic()
        archive = self.enter_context(closing(Archive(folder, Retention(), len(profiles))))
        self.recorder = Recorder(self.status, archive)
        self._stop = threading.Event()
        self.enter_context(in_thread(lambda: self.recorder.run(self._stop), self._stop))
        routes = [server.metrics_route(pipeline.metrics)]
        app = console_app(
            self.views, self.recorder, commands, access, str, routes, others or OtherLines()
        )
        self.enter_context(server.serving(app, access, server.listen("127.0.0.1", self.port)))
        flow = threading.Thread(target=self._follow)
        flow.start()
        self.callback(flow.join)
        self.callback(self._stop.set)

    def play(self, pause=0, **machines):
        with self.backlog:
            for name, samples in machines.items():
                start = self._played[name] + pause * SECOND
                self._played[name] = start + samples.shape[1] * SECOND // RATE
                sent = [replace(b, time=b.time + start) for b in blocks(samples, machine=name)]
                self._spool.publish(sent, self._codec)
            self._judge()

    def _follow(self):
        while not self._stop.wait(0.05):
            with self.backlog:
                self._judge()

    def _judge(self):
        if not (entries := self._spool.read(self._position, 2**30)):
            return
        self._position = entries[-1][0]
        messages = [self._codec.decode(each[2]) for each in entries]
        for message in messages:
            self.recorder.hear(message)
        self._items += [*messages, TestingSource.EOF()]
        run = run_flow(self._items, *self._profiles.values(), recovery=self._folder)
        self.status.write(run.outcomes)
        self._store.add(run.outcomes)
        keep_evidence(self._folder, self._profiles, run.events())
        self._store.keep_events(run.events())
        self._store.checkpoint()
