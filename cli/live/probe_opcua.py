"""brinell probe, for OPC UA: browse a server, and print its numbers as channels."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import uacrypto
from asyncua.ua.object_ids import ObjectIds
from cryptography.hazmat.primitives.serialization import Encoding

from brinell.cli.live.probe import ChannelLines, comment
from brinell.connectors.sources.opcua.session import (
    Credentials,
    ServerError,
    in_words,
    node_id,
    session,
)
from brinell.connectors.sources.opcua.settings import OpcUaBus, check_node
from brinell.core.errors import InputError

_MOST_NODES, _NODES_A_REQUEST = 20_000, 50
_SECURITY = {"None_": "none", "Sign": "sign", "SignAndEncrypt": "encrypt"}
_UNITS = {"°C": "degC", "r/min": "rpm"}

Found = tuple[str, ua.NodeId]
"""A node's path of names, and its id."""


def probe(bus: OpcUaBus, under: str | None, save: Path | None) -> None:
    try:
        check_node(under or "i=85")
    except ValueError as error:
        raise InputError(f"--under: {error}") from error
    try:
        asyncio.run(_probe(bus, under or "i=85", save))
    except ServerError as error:
        raise InputError(f"{bus.opcua}: {error}") from error


async def _probe(bus: OpcUaBus, under: str, save: Path | None) -> None:
    credentials = await Credentials(bus).load()
    certificate = await _show_security(bus)
    if save:
        if not certificate:
            raise InputError(f"{bus.opcua} has no certificate")
        with save.open("xb") as file:
            file.write(certificate)
        print(f"# Saved as {save}. Compare its thumbprint with the one that the server shows.")
        return
    async with session(bus, credentials) as client:
        top = node_id(under, await client.get_namespace_array())
        if top is None:
            raise InputError(f"--under: the server has no such namespace: {under}")
        lines, shown = ChannelLines(), 0
        async for variables, units in _browse(client, top):
            for (path, node), data in zip(variables, await _read(client, variables), strict=True):
                if (value := _describe(data)) is not None:
                    keys = {"node": node.to_string(), "unit": units.get(node, "")}
                    print(lines.line(path, keys, value))
                    shown += 1
    if not shown:
        raise InputError(f"{bus.opcua} shows this user no numbers under {under}")


async def _show_security(bus: OpcUaBus) -> bytes:
    """The server's certificate, if it has one."""
    try:
        endpoints = await Client(bus.opcua, bus.timeout).connect_and_get_server_endpoints()
        chain = next(filter(None, (each.ServerCertificate for each in endpoints)), None)
        own = uacrypto.x509_from_der(chain)
        certificate: bytes = own.public_bytes(Encoding.DER) if own else b""
    except Exception as error:  # asyncua lets through whatever a strange answer causes.
        raise ServerError(in_words(error, bus, connected=True)) from error
    for each in endpoints:
        mode = _SECURITY.get(each.SecurityMode.name, "invalid")
        users = dict.fromkeys(token.TokenType.name for token in each.UserIdentityTokens or ())
        policy = (each.SecurityPolicyUri or "").rpartition("#")[2]
        print(comment(f"Offers security {mode}, policy {policy}, users: {', '.join(users)}"))
    if certificate:
        print(f"# Its certificate's thumbprint is {hashlib.sha1(certificate).hexdigest().upper()}")
    return certificate


async def _browse(
    client: Client, top: ua.NodeId
) -> AsyncIterator[tuple[list[Found], dict[ua.NodeId, str]]]:
    """Variables, a few at a time, and their units. The server's own namespace is left out."""
    waiting, seen, variables = [("", top)], {top}, {top}
    while waiting:
        some, waiting = waiting[:_NODES_A_REQUEST], waiting[_NODES_A_REQUEST:]
        nodes, units = [client.get_node(node) for _, node in some], {}
        for (path, node), (_, result) in zip(some, await client.browse_nodes(nodes), strict=True):
            for reference in result.References or ():
                name = reference.BrowseName.Name or ""
                child = ua.NodeId(reference.NodeId.Identifier, reference.NodeId.NamespaceIndex)
                if not reference.IsForward or reference.ReferenceTypeId in _NOT_CHILDREN:
                    continue
                if name == "EngineeringUnits":
                    units[node] = _unit((await _read(client, [(name, child)]))[0])
                elif child.NamespaceIndex and child not in seen and reference.NodeClass in _BROWSED:
                    seen.add(child)
                    waiting.append((f"{path} {name}", child))
                    if reference.NodeClass == ua.NodeClass.Variable:
                        variables.add(child)
        yield [each for each in some if each[1] in variables and each[1].NamespaceIndex], units
        if len(seen) - len(waiting) > _MOST_NODES:
            print(f"# Stopped after {_MOST_NODES:,} nodes. Choose a part with --under")
            return


_NOT_CHILDREN = {ua.NodeId(ua.Int32(ObjectIds.HasTypeDefinition))}
_BROWSED = ua.NodeClass.Object, ua.NodeClass.Variable


async def _read(client: Client, found: list[Found]) -> list[ua.DataValue]:
    return await client.read_attributes([client.get_node(n) for _, n in found]) if found else []


def _unit(data: ua.DataValue) -> str:
    name = getattr(data.Value and data.Value.Value, "DisplayName", None)
    text = (name and name.Text) or ""
    return _UNITS.get(text, text)


def _describe(data: ua.DataValue) -> object:
    """None if it is no number."""
    value = data.Value and data.Value.Value
    if data.StatusCode and not data.StatusCode.is_good():
        return data.StatusCode.name if data.StatusCode.name != "BadAttributeIdInvalid" else None
    if isinstance(value, list) and value and isinstance(value[0], int | float):
        return f"{len(value)} samples: needs a sensor with rate and capture"
    return value if isinstance(value, int | float) else None
