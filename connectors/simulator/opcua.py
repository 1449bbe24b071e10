"""A real asyncua server for an OPC UA bus."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import numpy as np
from asyncua import ua
from asyncua.server.server import Server
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError

from brinell.connectors.simulator.signals import Played
from brinell.connectors.sources.opcua.session import node_id
from brinell.connectors.sources.opcua.settings import NODE, OpcUaBus, OpcUaSensor
from brinell.core.errors import InputError
from brinell.core.records import SECOND

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(
    name: str, bus: OpcUaBus, played: list[Played[OpcUaSensor]]
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    if bus.mode != "none":
        raise InputError(f"buses.{name}: the simulator has no certificate. Leave security out")
    server = Server()
    await server.init()
    server.set_endpoint(bus.opcua)
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    nodes = await _add_nodes(name, server, played)
    try:
        await server.start()
    except OSError as error:
        raise InputError(
            f"buses.{name}: cannot listen on {bus.opcua}. It is in use, or not on this computer"
        ) from error
    log.info("Simulating %d nodes on %s", len(nodes), bus.opcua)

    async def tick() -> None:
        for each in played:
            if report := each.report():
                taken = datetime.fromtimestamp(report[0] / SECOND, UTC)
                for channel, value in zip(each.sensor.channels.values(), report[1], strict=True):
                    failed = np.isnan(value).all()
                    status = ua.StatusCode(ua.UInt32(StatusCodes.BadSensorFailure * int(failed)))
                    data = ua.DataValue(ua.Variant(value, ua.VariantType.Double), status, taken)
                    await server.write_attribute_value(nodes[channel.node], data)

    try:
        await tick()
        yield tick
    finally:
        await server.stop()


async def _add_nodes(
    name: str, server: Server, played: list[Played[OpcUaSensor]]
) -> dict[str, ua.NodeId]:
    channels = {c.node: key for each in played for key, c in each.sensor.channels.items()}
    parts = [found for node in channels if (found := NODE.fullmatch(node))]
    for index in range(2, 1 + max(int(each["index"] or 0) for each in parts)):
        await server.register_namespace(f"urn:brinell:simulator:{index}")
    for uri in filter(None, (each["uri"] for each in parts)):
        await server.register_namespace(uri)
    namespaces, nodes = await server.get_namespace_array(), {}
    for node, label in channels.items():
        identity = nodes[node] = node_id(node, namespaces) or ua.NodeId()
        try:
            browse_name = ua.QualifiedName(label, identity.NamespaceIndex)
            await server.nodes.objects.add_variable_with_id(
                identity, browse_name, ua.Variant.double(0.0)
            )
        except UaError as error:
            raise InputError(f"buses.{name}: the simulator cannot add {node}: {error}") from error
    return nodes
