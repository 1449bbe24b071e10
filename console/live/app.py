"""The console's pages and its JSON API."""

import asyncio
import time
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute

from brinell.connectors.command_service import CommandService
from brinell.connectors.spectra.record import recorded_channels
from brinell.connectors.spectra.recorder import Recorder
from brinell.connectors.store.commands import label_history
from brinell.connectors.web.guard import COOKIE, UPLOAD_PATH, Access, cookie_for
from brinell.connectors.web.server import Check
from brinell.console.live import incidents, machines, results, sisters, spectra
from brinell.console.live.plant import CRITICALITIES, Filter, OtherLines, overview, plant_overview
from brinell.console.live.refusals import explain
from brinell.console.live.summary import STATES, worst_first
from brinell.console.live.timeline import Period, timeline, trend_choices
from brinell.console.live.views import Views
from brinell.console.templates import PLOTLY, templates
from brinell.core import requests
from brinell.core.errors import InputError, NotFoundError
from brinell.core.quantities import DAY
from brinell.core.records import SECOND, State
from brinell.core.settings.schema import Name
from brinell.models.advisory.reasons import title
from brinell.models.analyses.diagnosis.tones import GROWN
from brinell.models.analyses.diagnosis.trends import LINES
from brinell.models.analyses.registry import measures

_PATIENCE_SECONDS = 20
_Days = Annotated[int, Query(ge=1, le=3660)]
_Wanted = Annotated[Filter, Depends()]
_Nanoseconds = Annotated[int | None, Query(ge=0, lt=2**62)]
_PAGES = files("brinell.console") / "pages"
_STATIC = {
    "plotly.js": PLOTLY,
    **{name: _PAGES / name for name in ("style.css", "console.css")},
    **{script.name: script for script in (_PAGES / "scripts").iterdir()},
}


def _period(
    seconds: Annotated[float, Query(ge=0, le=4e9)] = 0,
    around: _Nanoseconds = None,
    since: _Nanoseconds = None,
    until: _Nanoseconds = None,
) -> Period:
    return Period(seconds, around, since, until)


_Period = Annotated[Period, Depends(_period)]


def console_app(
    views: Views,
    recorder: Recorder,
    command_service: CommandService,
    access: Access,
    unready: Check,
    routes: list[BaseRoute],
    others: OtherLines,
) -> FastAPI:
    app = FastAPI(routes=routes, openapi_url=None)
    lines = sorted([views.live_status.line, *(each.name for each in others.lines)])

    def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
        shared = {
            "line": views.live_status.line,
            "lines": {name: name for name in lines},
            "user": access.user(request),
            "read_only": not access.may_command(request),
            "states": STATES,
            "criticalities": {each: each.capitalize() for each in CRITICALITIES},
            "trouble": unready(),
            "title_of": title,
            "has_spectra": lambda name: recorded_channels(views.live_status.profile(name).machine),
        }
        return HTMLResponse(templates().get_template(template).render(shared | values), status)

    def fail(request: Request, error: Exception) -> Response:
        status, message = explain(error)
        if request.url.path.startswith("/api/") or request.method != "GET":
            return JSONResponse({"error": message}, status)
        return page(request, "error.html", status, message=message)

    for kind in (InputError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, fail)

    @app.get("/")
    def line(request: Request, wanted: _Wanted) -> Response:
        return page(request, "line.html", wanted=wanted, **overview(views, wanted))

    @app.get("/plant")
    def plant(request: Request, wanted: _Wanted) -> Response:
        return page(
            request, "line.html", wanted=wanted, whole=True, **plant_overview(views, others, wanted)
        )

    @app.get("/results")
    def of_last_days(request: Request, days: _Days = 7) -> Response:
        lines = others.with_own(
            lambda: results.of_line(views, days), "/api/results", {"days": days}
        )
        shown = lines.shown | results.added_up(lines.reached)
        return page(request, "results.html", days=days, now=time.time_ns(), **shown)

    @app.get("/machine")
    def machine(request: Request, name: str) -> Response:
        shown = machines.machine(views, name)
        open_first = sorted(shown["incidents"], key=lambda each: bool(each["resolved"]))
        trends = trend_choices(views, name, [why for each in open_first for why in each["reasons"]])
        values: State = {"trends": trends, "sisters": sisters.sisters_of(views.live_status, name)}
        values["is_slow"] = views.live_status.profile(name).machine.lead_sensor.stale_after > 3600
        values |= {"fault_lines": LINES.values(), "grown": GROWN}
        return page(request, "machine.html", machine=shown, measures=measures(), **values)

    @app.get("/incident")
    def incident(request: Request, id: str) -> Response:
        shown = incidents.incident(views, id)
        trends = trend_choices(views, shown["machine"], shown["reasons"])
        settings = views.live_status.profile(shown["machine"]).machine
        return page(request, "incident.html", incident=shown, trends=trends, settings=settings)

    @app.get("/spectra")
    def of_vibration(request: Request, machine: str) -> Response:
        choices = spectra.choices(views.live_status.profile(machine).machine)
        return page(request, "spectra.html", name=machine, **choices)

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in _STATIC:
            raise NotFoundError("there is no such file")
        # Ours must match the pages, also just after an upgrade.
        lifetime = 3600 if name == "plotly.js" else 0
        return FileResponse(str(_STATIC[name]), headers={"Cache-Control": f"max-age={lifetime}"})

    @app.get("/login")
    def login_page() -> Response:
        return HTMLResponse(templates().get_template("login.html").render())

    @app.post("/login")
    async def login(request: Request, token: Annotated[str, Body(embed=True)]) -> Response:
        if not access.accepts(token):
            await asyncio.sleep(1)
            return JSONResponse({"error": "That is not this console's token"}, 401)
        reply, secure = JSONResponse({}), request.headers.get("origin", "").startswith("https:")
        reply.set_cookie(COOKIE, cookie_for(token), 30 * 86_400, httponly=True, secure=secure)
        return reply

    _add_readings(app, views)
    _add_spectra(app, views, recorder)
    _add_commands(app, views, command_service, access)
    return app


def _add_readings(app: FastAPI, views: Views) -> None:
    @app.get("/api/machines")
    def all_machines() -> Response:
        return JSONResponse(
            {"line": views.live_status.line, "machines": worst_first(views.live_status)}
        )

    @app.get("/api/overview")
    def most_urgent(wanted: _Wanted) -> Response:
        return JSONResponse(overview(views, wanted))

    @app.get("/api/results")
    def of_last_days(days: _Days = 7) -> Response:
        return JSONResponse(results.of_line(views, days))

    @app.get("/api/machine")
    def machine(name: str) -> Response:
        return JSONResponse(machines.machine(views, name))

    @app.get("/api/timeline")
    def of_trend(machine: str, period: _Period, series: int = 0) -> Response:
        return JSONResponse(timeline(views, machine, series, period))

    @app.get("/api/sisters")
    def beside_sisters(machine: str, period: _Period, series: int = 0) -> Response:
        return JSONResponse(sisters.overlaid(views, machine, series, period))

    @app.get("/api/incident")
    def incident(id: str) -> Response:
        return JSONResponse(incidents.incident(views, id))

    @app.get("/api/incident/plots")
    def incident_plots(id: str) -> Response:
        return JSONResponse(incidents.incident_plots(views, id))


def _add_spectra(app: FastAPI, views: Views, recorder: Recorder) -> None:
    @app.get("/api/spectrum")
    def latest(machine: str, channel: str, view: str, again: bool = False) -> Response:
        sensor = spectra.sensor_chosen(views.live_status.profile(machine).machine, channel, view)
        if again:
            recorder.ask(machine)
        return JSONResponse(spectra.latest(recorder, machine, sensor, channel, view))

    @app.get("/api/waterfall")
    def waterfall(
        machine: str, channel: str, view: str, days: Annotated[int, Query(ge=0, le=3660)] = 0
    ) -> Response:
        spectra.sensor_chosen(views.live_status.profile(machine).machine, channel, view)
        since = days and time.time_ns() - days * DAY * SECOND
        return JSONResponse(spectra.waterfall(recorder, machine, channel, view, since))


def _add_commands(
    app: FastAPI, views: Views, command_service: CommandService, access: Access
) -> None:
    def look_up(number: int) -> State:
        with views.reading() as store:
            if not (command := store.command(number)):
                raise NotFoundError(f"there is no command {number}")
        return command.shown()

    async def outcome(number: int) -> Response:
        """A command waits behind any backlog. The answer does not wait for ever."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        command = await run_in_threadpool(look_up, number)
        while command["state"] == "pending" and time.monotonic() < deadline:
            await asyncio.sleep(0.05)  # Not on a thread, since /metrics needs one of those too.
            command = await run_in_threadpool(look_up, number)
        if command["state"] == "failed":
            return JSONResponse(command | {"error": command["outcome"]}, 409)
        return JSONResponse(command, 202 if command["state"] == "pending" else 200)

    @app.post("/api/commands")
    async def command(
        request: Request, asked: Annotated[requests.Request, Body(discriminator="action")]
    ) -> Response:
        asked = asked.model_copy(update={"who": access.user(request) or asked.who})
        return await outcome(await run_in_threadpool(command_service.take, asked))

    @app.post("/api/flush")
    def flush() -> Response:
        views.store.flush()
        return JSONResponse({})

    @app.get("/api/command")
    def logged(number: Annotated[int, Query(ge=0, lt=2**62)]) -> Response:
        return JSONResponse(look_up(number))

    @app.get(UPLOAD_PATH)
    def conditions(machine: str) -> Response:
        with views.reading(machine) as store:
            packed = label_history.for_a_sister(store, machine)
        headers = {"Content-Disposition": 'attachment; filename="conditions.safetensors"'}
        return Response(packed, headers=headers, media_type="application/octet-stream")

    @app.post(UPLOAD_PATH)
    async def teach(request: Request, machine: str, who: Name) -> Response:
        packed, who = await request.body(), access.user(request) or who
        return await outcome(
            await run_in_threadpool(command_service.take_conditions, machine, who, packed)
        )
