"""Reaching the broker, and saying so once when it is away."""

import logging
from collections.abc import Callable
from threading import Event as Flag
from typing import Any

from kafka.errors import KafkaError

from brinell.connectors.tls import client_context
from brinell.core.settings.services import Kafka

log = logging.getLogger(__name__)


class _LastRefusal(logging.Handler):
    """Why a first connection failed. The client only logs that, and then raises a timeout."""

    cause: object = None

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.cause = record.args[1]


_refusal, _connections = _LastRefusal(), logging.getLogger("kafka.net.manager")
_connections.addHandler(_refusal)
_connections.setLevel(logging.WARNING)
_connections.propagate = False


class Broker:
    def __init__(self, settings: Kafka, stop: Flag) -> None:
        self.settings, self.stop = settings, stop
        self.reached = self._away = self._denied = False
        self.options: dict[str, Any] = {
            "bootstrap_servers": settings.bootstrap.split(","),
            "client_id": "brinell",
            "bootstrap_timeout_ms": 3000,
            "reconnect_backoff_max_ms": 2000,
            "security_protocol": "SSL" if settings.tls else "PLAINTEXT",
            "ssl_context": settings.tls and client_context(settings.tls, "kafka.tls"),
        }
        if sasl := settings.sasl:
            self.options |= {
                "security_protocol": f"SASL_{self.options['security_protocol']}",
                "sasl_mechanism": sasl.mechanism,
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password.read(),
            }

    def failed(self, cause: object) -> None:
        if "Unable to bootstrap" in str(cause):
            cause = _refusal.cause or cause
        denied = "AuthorizationFailed" in type(cause).__name__
        if denied:
            cause = f"this account lacks a right ({cause}). docs/kafka.md lists those it needs"
        if not self._away or denied > self._denied:
            log.warning("Kafka at %s: %s. Trying until it answers", self.settings.bootstrap, cause)
        self.reached, self._away = False, True
        self._denied |= denied

    def answered(self) -> None:
        if self._away:
            log.info("Kafka at %s answers again", self.settings.bootstrap)
        self.reached, self._away, self._denied = True, False, False

    def keep_trying[T](self, action: Callable[[], T]) -> T | None:
        """The action's result, or None if asked to stop first."""
        while not self.stop.is_set():
            try:
                result = action()
            except (KafkaError, OSError) as error:
                self.failed(error)
                self.stop.wait(1)
            else:
                self.answered()
                return result
        return None
