"""What `run` and `gateway` start: one line in this process, or each line under a supervisor."""

import re
from functools import partial
from pathlib import Path
from threading import Event as Flag

from brinell.connectors.plant_file import load_plant
from brinell.core.errors import InputError
from brinell.runtime.service import spare_ports, tell_supervisor_prepared
from brinell.runtime.serving import Serving
from brinell.runtime.supervisor import supervise


def monitors(
    path: Path,
    line: str | None,
    serving: Serving,
    record: Path | None,
    processes: int | None,
    addresses: str | None,
    process: int,
    supervised: bool,
    stop: Flag,
) -> None:
    plant = load_plant(path)
    lines = [plant.choose_line(line)] if line or addresses else list(plant.lines)
    counts = {name: processes or plant.lines[name].processes for name in lines}
    if addresses or list(counts.values()) == [1]:
        from brinell.flows.execution import Cluster
        from brinell.runtime import compiling, monitor

        cluster = _cluster(addresses, process)
        compiling.prepare_monitor(plant, lines[0], stop)
        if supervised:
            tell_supervisor_prepared()
        monitor.run(
            plant,
            lines[0],
            stop,
            serving,
            record,
            Cluster(cluster, process) if cluster[1:] else None,
        )
        return

    def commands(place: int, name: str) -> list[list[str]]:
        shared, first = ["run", str(path), "--line", name], serving.arguments(place)
        first += ["--record", str(record / name if lines[1:] else record)] if record else []
        shared += ["--cluster", ",".join(f"127.0.0.1:{port}" for port in spare_ports(counts[name]))]
        return [[*shared, "--process", str(n), *([] if n else first)] for n in range(counts[name])]

    serving.access(plant, lines[0], console=True)
    supervise({name: partial(commands, place, name) for place, name in enumerate(lines)}, stop)


def gateways(path: Path, line: str | None, serving: Serving, supervised: bool, stop: Flag) -> None:
    plant = load_plant(path)
    if plant.kafka is None:
        raise InputError(
            "the plant file names no broker. Add [kafka], or use brinell run, which then reads "
            "the devices itself"
        )
    # A line with no bus has another sender, such as Telegraf.
    polled = [name for name, each in plant.lines.items() if each.buses] or list(plant.lines)[:1]
    if line or not polled[1:]:
        from brinell.runtime import compiling
        from brinell.runtime.gateway import gateway

        compiling.prepare_gateway(plant, line := plant.choose_line(line or polled[0]))
        if supervised:
            tell_supervisor_prepared()
        gateway(plant, line, stop, serving)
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
