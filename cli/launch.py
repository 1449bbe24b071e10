"""What `run` and `gateway` start: one line in this process, or each line under a supervisor."""

import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event as Flag

from brinell.cli.service import spare_ports
from brinell.cli.supervisor import supervise
from brinell.connectors.web.guard import Access, is_loopback
from brinell.core.errors import InputError
from brinell.core.plant import Plant
from brinell.core.plant_file import load_plant

TOKEN = "BRINELL_TOKEN"
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Serving:
    host: str
    port: int | None

    def access(self, plant: Plant, line: str, console: bool) -> Access:
        local, token = is_loopback(self.host), read_token(plant) if console else ""
        if console and not (local or token):
            raise InputError(
                f"on {self.host} others could use the console, so it needs a token: set {TOKEN}, "
                "or token in the plant file"
            )
        if token and len(token) < _SHORTEST_TOKEN:
            raise InputError(f"the token must have {_SHORTEST_TOKEN} characters or more")
        return Access(token, plant.lines[line].url or "", local)

    def arguments(self, place: int) -> list[str]:
        return ["--host", self.host, *(["--port", str(self.port + place)] if self.port else [])]


def read_token(plant: Plant | None) -> str:
    return plant.token.read() if plant and plant.token else os.environ.get(TOKEN, "").strip()


def monitors(
    path: Path,
    line: str | None,
    serving: Serving,
    record: Path | None,
    processes: int | None,
    addresses: str | None,
    process: int,
    stop: Flag,
) -> None:
    plant = load_plant(path)
    lines = [plant.choose_line(line)] if line or addresses else list(plant.lines)
    counts = {name: processes or plant.lines[name].processes for name in lines}
    if addresses or list(counts.values()) == [1]:
        from brinell.cli import run

        cluster = _cluster(addresses, process)
        run.run(
            plant,
            lines[0],
            stop,
            serving,
            record,
            run.Cluster(cluster, process) if cluster[1:] else None,
        )
        return

    def commands(place: int, name: str) -> list[list[str]]:
        shared, first = ["run", str(path), "--line", name], serving.arguments(place)
        first += ["--record", str(record / name if lines[1:] else record)] if record else []
        shared += ["--cluster", ",".join(f"127.0.0.1:{port}" for port in spare_ports(counts[name]))]
        return [[*shared, "--process", str(n), *([] if n else first)] for n in range(counts[name])]

    serving.access(plant, lines[0], console=True)
    supervise({name: partial(commands, place, name) for place, name in enumerate(lines)}, stop)


def gateways(path: Path, line: str | None, serving: Serving, stop: Flag) -> None:
    plant = load_plant(path)
    if plant.kafka is None:
        raise InputError(
            "the plant file names no broker. Add [kafka], or use brinell run, which then polls "
            "Modbus itself"
        )
    # A line with no bus has another sender, such as Telegraf.
    polled = [name for name, each in plant.lines.items() if each.buses] or list(plant.lines)[:1]
    if line or not polled[1:]:
        from brinell.cli.gateway import gateway

        gateway(plant, plant.choose_line(line or polled[0]), stop, serving)
        return

    def commands(place: int, name: str) -> list[list[str]]:
        return [["gateway", str(path), "--line", name, *serving.arguments(place)]]

    supervise({name: partial(commands, place, name) for place, name in enumerate(polled)}, stop)


def _cluster(addresses: str | None, process: int) -> list[str]:
    found = [each.strip() for each in addresses.split(",")] if addresses else []
    if not all(re.fullmatch(r"\S+:\d{1,5}", each) for each in found) or len(set(found)) < len(
        found
    ):
        raise InputError("--cluster is each process's own HOST:PORT, with commas between")
    if process >= max(1, len(found)):
        raise InputError(f"--process counts from 0, and --cluster names {len(found)} addresses")
    return found
