"""The plant file's keys for MQTT."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from brinell.connectors.sources.urls import check_server_url
from brinell.core.settings.schema import Interval, Name, Table
from brinell.core.settings.sensors import MAX_CHANNELS, Bus, Channel, Sensor
from brinell.core.settings.services import Secret, Tls


def _one_topic(topic: str) -> str:
    if not 0 < len(topic) <= 1000 or not topic.isprintable():
        raise ValueError("a topic must be 1 to 1,000 printable characters")
    if "+" in topic or "#" in topic:
        raise ValueError(f"name one topic, with no + or #: {topic!r}")
    return topic


Topic = Annotated[str, AfterValidator(_one_topic)]


class MqttBus(Bus):
    mqtt: str
    version: Literal["5", "3.1.1"] = "5"
    username: str | None = None
    password: Secret | None = None
    allow_cleartext: bool = False
    tls: Tls | None = None
    client_id: Name | None = None
    timeout: Interval = 5.0
    session: Interval = 7 * 86_400.0
    """How long the broker is asked to keep messages while Brinell is away."""
    rebirth: bool = True
    """Whether a Sparkplug node may be asked to announce itself again."""
    events: Topic | None = None
    simulator_joins: bool = False
    """Whether `brinell simulate` publishes to a running broker, and starts none of its own."""

    @field_validator("mqtt")
    @classmethod
    def _address(cls, url: str) -> str:
        check_server_url(url, ("mqtt", "mqtts"), "mqtt://broker.example:1883")
        if urlsplit(url).path.strip("/"):
            raise ValueError("leave the topic out of the address: each sensor names its own")
        return url

    @field_validator("version", mode="before")
    @classmethod
    def _as_text(cls, version: object) -> object:
        return "5" if version == 5 else version

    @model_validator(mode="after")
    def _password_is_safe(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.password and not (self.is_encrypted or self.allow_cleartext):
            raise ValueError(
                "the password would be sent unencrypted. Use mqtts://, or if the network is "
                "trusted, allow_cleartext = true"
            )
        return self

    @property
    def is_encrypted(self) -> bool:
        return self.tls is not None or urlsplit(self.mqtt).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.mqtt)
        return parts.hostname or "", parts.port or (8883 if self.is_encrypted else 1883)


class Status(Table):
    """Where a sender says that it is alive, and where its last will says that it is not."""

    topic: Topic
    online: str = "online"
    field: str | None = None


class MqttChannel(Channel):
    topic: Topic | None = None


class MqttSensor(Sensor):
    channels: Mapping[Name, MqttChannel] = Field(min_length=1, max_length=MAX_CHANNELS)
    topic: Topic | None = None
    timestamp: str = "timestamp"
    status: Status | None = None
    sparkplug: Topic | None = None

    @model_validator(mode="after")
    def _has_one_sender(self) -> Self:
        topics = {name: each.topic or self.topic for name, each in self.channels.items()}
        if self.sparkplug:
            if not re.fullmatch(r"[^/]+/[^/]+(/[^/]+)?", self.sparkplug):
                raise ValueError('sparkplug is "group/node" or "group/node/device"')
            if any(topics.values()) or self.status or self.tags:
                raise ValueError("sparkplug sets the topics: leave topic, status and tags out")
            return self
        for name, topic in topics.items():
            if topic is None and self.bus is not None:
                raise ValueError(f"channel {name!r} needs a topic, its own or the sensor's")
            if topic and topic.startswith("spBv1.0/"):
                raise ValueError('for Sparkplug B, give sparkplug = "group/node/device", not topic')
        return self

    @property
    def topics(self) -> dict[str, dict[int, str]]:
        """For each topic, its channels' numbers and their fields."""
        topics: dict[str, dict[int, str]] = {}
        for number, (name, channel) in enumerate(self.channels.items()):
            if topic := channel.topic or self.topic:
                topics.setdefault(topic, {})[number] = channel.field or name
        return topics
