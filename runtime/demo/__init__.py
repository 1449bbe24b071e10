"""The demo: a simulator and two lines' monitors in one process."""

import asyncio
import secrets
import tomllib
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event as Flag

from brinell.connectors.plant_file import plant_from
from brinell.connectors.simulator.servers import serve_plant
from brinell.core.quantities import DAY
from brinell.core.settings.plant import Plant
from brinell.runtime.compiling import prepare_monitor
from brinell.runtime.demo import past
from brinell.runtime.gateway import gateway
from brinell.runtime.monitor import run
from brinell.runtime.service import in_thread, spare_ports
from brinell.runtime.serving import Serving

HOST = "127.0.0.1"
_WITH_HISTORY = "utilities"

_WELCOME = """
A simulated plant of two lines is running.

Line demo has a pump, a fan, and a conveyor whose load changes. Brinell learns them for 16
seconds. At 25 seconds the pump's bearing starts to wear. That ends and comes back, so name it
and see it known again. At 75 seconds the fan takes on a new load.

Line utilities joins it once Brinell has judged its last three weeks. Its compressor's bearing
was replaced and is wearing again. Compare cooling-3 with its sisters, and look at its spectra.

  Console  http://{host}:{port}/plant
  Events   appear below
  Metrics  http://{host}:{port}/metrics (look for brinell_alarm)

Press Ctrl-C to stop.
"""


def demo(port: int, kafka: str | None, state: Path | None, stop: Flag) -> None:
    tables = tomllib.loads(files(__name__).joinpath("plant.toml").read_text(encoding="utf-8"))
    *bus_ports, gateway_port, tables["lines"][_WITH_HISTORY]["port"] = spare_ports(4)
    for bus, bus_port in zip(tables["buses"].values(), bus_ports, strict=True):
        bus["port"] = bus_port
    if kafka:
        # Topics of its own, or it would begin by reading the last demo's fault.
        tables["kafka"] = {"bootstrap": kafka, "prefix": f"brinell-demo-{secrets.token_hex(3)}"}
        tables["lines"]["demo"]["gateway_port"] = gateway_port
    if state:
        tables["state"] = str(state.resolve())

    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="brinell-demo-"))
        plant, listening = plant_from(tables, "the demo", Path(folder)), Flag()
        prepare_monitor(plant, "demo", stop)
        ahead = {_WITH_HISTORY: past.DAYS * float(DAY)}
        stack.enter_context(
            in_thread(lambda: asyncio.run(serve_plant(plant, stop, listening.set, ahead)), stop)
        )
        while not listening.wait(0.1):
            if stop.is_set():
                return
        if kafka:
            stack.enter_context(
                in_thread(lambda: gateway(plant, "demo", stop, Serving(HOST, None)), stop)
            )

        def on_ready() -> None:
            print(_WELCOME.format(host=HOST, port=port), flush=True)
            one_box = plant.model_copy(update={"kafka": None})
            stack.enter_context(in_thread(lambda: _run_with_history(one_box, stop), stop))

        run(plant, "demo", stop, Serving(HOST, port), on_ready=on_ready)


def _run_with_history(plant: Plant, stop: Flag) -> None:
    past.make_history(plant, _WITH_HISTORY, stop)
    if not stop.is_set():
        run(plant, _WITH_HISTORY, stop, Serving(HOST, None))
