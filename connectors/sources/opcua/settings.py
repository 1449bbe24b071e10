"""The plant file's keys for OPC UA."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from brinell.connectors.sources.urls import check_server_url
from brinell.core.settings.schema import Interval, LocalPath, Name
from brinell.core.settings.sensors import MAX_CHANNELS, Bus, Channel, Sensor
from brinell.core.settings.services import Secret

NODE = re.compile(
    r"(?:ns=(?P<index>\d{1,5});|nsu=(?P<uri>[^;]+);)?"
    r"(?P<name>i=\d{1,10}|s=.+|g=[0-9A-Fa-f]{8}(?:-?[0-9A-Fa-f]{4}){6}|b=[A-Za-z0-9+/]+=*)"
)


def check_node(node: str) -> str:
    found = NODE.fullmatch(node)
    number = int(found["name"][2:]) if found and found["name"].startswith("i=") else 0
    if not found or int(found["index"] or 0) >= 2**16 or number >= 2**32:
        raise ValueError(f'expected a node such as "ns=2;s=Pump.Oil" or "ns=3;i=1001": {node!r}')
    return node


class OpcUaBus(Bus):
    opcua: str
    security: Literal["none", "sign", "encrypt"] | None = None
    policy: Literal["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"] = (
        "Basic256Sha256"
    )
    certificate: LocalPath | None = None
    key: LocalPath | None = None
    key_password: Secret | None = None
    server_certificate: LocalPath | None = None
    username: str | None = None
    password: Secret | None = None
    allow_cleartext: bool = False
    user_certificate: LocalPath | None = None
    user_key: LocalPath | None = None
    timeout: Interval = 5.0

    @field_validator("opcua")
    @classmethod
    def _address(cls, url: str) -> str:
        parts = urlsplit(check_server_url(url, ("opc.tcp",), "opc.tcp://plc.example:4840"))
        return (parts if parts.port else parts._replace(netloc=f"{parts.netloc}:4840")).geturl()

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.mode != "none" and not (self.certificate and self.key):
            raise ValueError("signing and encryption need Brinell's own certificate and key")
        if self.mode != "none" and not self.server_certificate:
            raise ValueError(
                "give server_certificate, so that no other server can pose as this one. "
                "brinell probe --save-certificate fetches it"
            )
        if bool(self.user_certificate) != bool(self.user_key):
            raise ValueError("user_certificate and user_key go together")
        if self.username and self.user_certificate:
            raise ValueError("give username or user_certificate, not both")
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.password and self.mode != "encrypt" and not self.allow_cleartext:
            raise ValueError(
                "without encryption the password may be overheard. Give certificate, key and "
                "server_certificate, or if the network is trusted, allow_cleartext = true"
            )
        return self

    @property
    def mode(self) -> str:
        """Any sign of security asks for all of it."""
        asked = self.certificate or self.server_certificate or "policy" in self.model_fields_set
        return self.security or ("encrypt" if asked else "none")


class OpcUaChannel(Channel):
    node: Annotated[str, AfterValidator(check_node)]


class OpcUaSensor(Sensor):
    channels: Mapping[Name, OpcUaChannel] = Field(min_length=1, max_length=MAX_CHANNELS)

    @property
    def sampling(self) -> float:
        """Seconds between the server's looks at each node."""
        return min(1.0, self.capture.every / 4) if self.capture else max(1 / self.rate, 0.001)
