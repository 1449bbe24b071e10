"""The plant file's tables for what lies outside Brinell: the broker, receivers, and secrets."""

import os
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, IPvAnyNetwork, model_validator

from brinell.core.errors import InputError
from brinell.core.settings.schema import LocalPath, Table

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")]


def check_url(url: str) -> str:
    """The message leaves the address out, since a webhook's is often a secret."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
        raise ValueError("expected an address that begins with http:// or https://")
    return url


Url = Annotated[str, AfterValidator(check_url)]


class Secret(Table):
    """Where a secret is kept. It is read only by the process that needs it."""

    env: str | None = None
    file: LocalPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_place(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) != 1:
            raise ValueError('say where the secret is kept: { env = "NAME" } or { file = "PATH" }')
        return given

    def read(self) -> str:
        text = self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.env or "")
        if not text or not text.strip():
            where = self.file or f"the environment variable {self.env}"
            raise InputError(f"{where} should hold a secret, but is empty")
        return text.strip()


class Tls(Table):
    ca: LocalPath | None = None
    certificate: LocalPath | None = None
    key: LocalPath | None = None
    key_password: Secret | None = None


class Sasl(Table):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str
    password: Secret
    allow_cleartext: bool = False


class Kafka(Table):
    bootstrap: str = Field(pattern=r"^[^,\s/]+:\d{1,5}(,[^,\s/]+:\d{1,5})*$")
    prefix: TopicName = "brinell"
    partitions: int = Field(1, ge=1, le=256)
    tls: Tls | None = None
    sasl: Sasl | None = None

    @model_validator(mode="after")
    def _password_is_safe(self) -> Self:
        sasl = self.sasl
        if sasl and sasl.mechanism == "PLAIN" and not (self.tls or sasl.allow_cleartext):
            raise ValueError(
                "PLAIN would send the password unencrypted. Add tls = {}, or if the network is "
                "trusted, sasl.allow_cleartext = true"
            )
        return self

    def signals_topic(self, line: str) -> str:
        return f"{self.prefix}.{line}.signals"

    def events_topic(self, line: str) -> str:
        return f"{self.prefix}.{line}.events"


class Webhook(Table):
    url: Url | None = None
    secret_url: Secret | None = None
    token: Secret | None = None
    kinds: list[str] | None = None
    """All, if not given."""

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if (self.url is None) == (self.secret_url is None):
            raise ValueError("give either url or secret_url")
        return self


Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
Severity = Literal["routine", "info", "warning", "critical"]


class Notify(Table):
    url: Secret
    """An address of Apprise's, which usually holds a password."""
    severity: Severity = "warning"
    """The least that is sent."""
    weekly_summary: Weekday | None = None
    """The day on whose morning the plant's week is summed up."""


class SignOn(Table):
    """A proxy that signs people on, and passes each one's name in a header."""

    header: str = Field("X-Forwarded-User", pattern=r"^[A-Za-z0-9-]{1,100}$")
    proxies: list[IPvAnyNetwork] = Field(min_length=1)
    """The header is believed only from these addresses."""
