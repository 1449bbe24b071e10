"""Reaching the broker, and saying so once when it is away."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from threading import Event as Flag
from typing import Any, TypeVar

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

from brinell.core.plant import Kafka

T = TypeVar("T")

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: Kafka, stop: Flag) -> None:
        self.settings, self.stop = settings, stop
        self._away = False

    @property
    def options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.settings.bootstrap.split(","),
            "client_id": "brinell",
            "bootstrap_timeout_ms": 3000,
            "reconnect_backoff_max_ms": 2000,
        }

    def failed(self, cause: object) -> None:
        if not self._away:
            log.warning("Kafka at %s: %s. Trying until it answers", self.settings.bootstrap, cause)
        self._away = True

    def answered(self) -> None:
        if self._away:
            log.info("Kafka at %s answers again", self.settings.bootstrap)
        self._away = False

    def keep_trying(self, action: Callable[[], T]) -> T | None:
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

    def partitions(self, topic: str) -> int:
        """Create the topic only if it is missing, since an account may not be allowed to."""
        with closing(KafkaAdminClient(**self.options)) as admin:
            if topic not in admin.list_topics():
                with suppress(TopicAlreadyExistsError):
                    settings = {"num_partitions": self.settings.partitions}
                    admin.create_topics({topic: settings}, wait_for_metadata=True)
            count = len(admin.describe_topics([topic])[0]["partitions"])
        if not count:
            raise KafkaError(f"topic {topic} has no partitions yet")
        return count
