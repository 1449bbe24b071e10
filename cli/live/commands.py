"""The commands that run until they are stopped, and those that prepare for them."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from brinell.cli.options import Line, PlantFile
from brinell.runtime.service import start_service

Host = Annotated[
    str, Option(help="The address to serve on. Off loopback, the console needs a token.")
]
Port = Annotated[
    int | None, Option(min=1, max=65_535, help="Where to serve. Further lines take the next ports.")
]
Supervised = Annotated[bool, Option(hidden=True)]
_CLUSTER = "A cluster across hosts"


def demo(
    port: Annotated[
        int, Option(min=1, max=65_535, help="Where the console and /metrics are.")
    ] = 9810,
    kafka: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Run through a gateway and this broker.")
    ] = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Keep what it learns here, for the next run.")
    ] = None,
) -> None:
    """Run a simulated plant of two lines, one with weeks of history and one about to fail."""
    stop = start_service()
    from brinell.runtime.demo import demo

    demo(port, kafka, state, stop)


def run(
    plant: PlantFile,
    line: Line = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Also write this run's windows and events here.")
    ] = None,
    processes: Annotated[
        int | None, Option(min=1, max=64, help="For each line, in place of the plant file's.")
    ] = None,
    cluster: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT,...", help="Every process's own address.", rich_help_panel=_CLUSTER
        ),
    ] = None,
    process: Annotated[
        int,
        Option(min=0, help="Which of them this is. 0 keeps the state.", rich_help_panel=_CLUSTER),
    ] = 0,
    supervised: Supervised = False,
) -> None:
    """Monitor every line, or one: from Kafka, or without it straight from the devices."""
    stop = start_service(supervised and line)
    from brinell.runtime import launch
    from brinell.runtime.serving import Serving

    serving = Serving(host, port)
    launch.monitors(plant, line, serving, record, processes, cluster, process, supervised, stop)


def gateway(
    plant: PlantFile,
    line: Line = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    supervised: Supervised = False,
) -> None:
    """Read the devices of every line, or of one, and publish to Kafka."""
    stop = start_service(supervised and line)
    from brinell.runtime import launch
    from brinell.runtime.serving import Serving

    launch.gateways(plant, line, Serving(host, port), supervised, stop)


def simulate(plant: PlantFile) -> None:
    """Serve the plant's devices, playing recordings or modelled machines."""
    stop = start_service()
    import asyncio

    from brinell.connectors.plant_file import load_plant
    from brinell.connectors.simulator.servers import serve_plant

    asyncio.run(serve_plant(load_plant(plant), stop))


def check(plant: PlantFile) -> None:
    """Validate a plant file, and print each bus's reads and load. No device is asked."""
    from brinell.cli.live.check import check

    check(plant)


def probe(
    address: Annotated[
        str,
        Argument(
            help="opc.tcp://HOST, mqtt://HOST, or a plant file for a bus with credentials. Or a "
            "Modbus register as the manual prints it, such as 40001; with --table, as on the wire."
        ),
    ],
    host: Annotated[str | None, Option(help="For Modbus TCP.")] = None,
    port: int = 502,
    serial: Annotated[str | None, Option(metavar="DEVICE", help="For Modbus RTU.")] = None,
    baud: int = 19_200,
    parity: Literal["N", "E", "O"] = "E",
    stop_bits: int = 1,
    framing: Annotated[
        Literal["tcp", "rtu"] | None, Option(help="rtu with --host is RTU over TCP.")
    ] = None,
    timeout: Annotated[str | None, Option(help="1s for Modbus, and otherwise 5s.")] = None,
    device_id: Annotated[int, Option(min=0, max=255)] = 1,
    table: Literal["holding", "input", "coil", "discrete"] | None = None,
    expect: Annotated[float | None, Option(help="Show only what reads near this value.")] = None,
    bus: Annotated[str | None, Option(help="Which of the plant file's buses.")] = None,
    under: Annotated[
        str | None, Option(metavar="NODE", help="Browse only from here.", rich_help_panel="OPC UA")
    ] = None,
    save_certificate: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fetch the server's certificate.", rich_help_panel="OPC UA"),
    ] = None,
    topic: Annotated[str, Option(help="A filter to listen to.", rich_help_panel="MQTT")] = "#",
    seconds: Annotated[
        float, Option(min=0, max=86_400, help="How long to listen.", rich_help_panel="MQTT")
    ] = 10,
    rebirth: Annotated[
        bool,
        Option("--rebirth", help="Ask Sparkplug nodes for their names.", rich_help_panel="MQTT"),
    ] = False,
) -> None:
    """Show what a device has, as channels to paste into a plant file."""
    from brinell.cli.live.probe import server_at
    from brinell.connectors.sources.mqtt.settings import MqttBus
    from brinell.connectors.sources.opcua.settings import OpcUaBus

    server = server_at(address, bus, timeout)
    if isinstance(server, OpcUaBus):
        from brinell.cli.live import probe_opcua

        probe_opcua.probe(server, under, save_certificate)
    elif isinstance(server, MqttBus):
        from brinell.cli.live import probe_mqtt

        probe_mqtt.probe(server, topic, seconds, rebirth)
    else:
        from brinell.cli.live import probe_modbus

        link = {"host": host, "port": port, "serial": serial, "baud": baud, "parity": parity}
        link |= {"stop_bits": stop_bits, "framing": framing, "timeout": timeout or "1s"}
        probe_modbus.probe(link, device_id, address, table, expect)


COMMANDS: list[Callable[..., None]] = [demo, run, gateway, simulate, check, probe]
