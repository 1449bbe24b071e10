"""Real processes on loopback. Each is ended by whoever started it."""

import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

BRINELL = str(Path(sys.executable).parent / "brinell")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise AssertionError(f"waited {seconds} s for {what}")


def fetch(port, path):
    with _direct.open(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
        return reply.read().decode()


def metric(port, name, **labels):
    """The sum of the matching series, or None if there is none."""
    values = [
        sample.value
        for family in text_string_to_metric_families(fetch(port, "/metrics"))
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


def brinell(*arguments, command=BRINELL, **options):
    done = subprocess.run(
        [command, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Process:
    def __init__(self, command, log):
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdout=file, stderr=file, cwd=log.parent
            )

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text):
        def said():
            ended = self.popen.poll() is not None
            found = text in self.output
            assert found or not ended, self.output
            return found

        return wait_for(said, repr(text))

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        return self.popen.wait(60)

    def stops_cleanly(self, how=signal.SIGTERM):
        assert self.stop(how) == 0, self.output
        assert "Traceback" not in self.output, self.output


class Broker:
    """A server of Kafka's protocol that keeps its data across a restart."""

    def __init__(self, start, folder):
        self._start, self._folder, self._port = start, folder, free_port()
        self.address = f"127.0.0.1:{self._port}"

    def up(self):
        self._process = self._start(
            *(files("noida_db") / "noida-db", "start", "--only", "kafka", "--host", "127.0.0.1"),
            *("--kafka-port", self._port, "--data-dir", self._folder),
        )
        wait_for(
            lambda: socket.create_connection(("127.0.0.1", self._port)).close() or True, "Kafka"
        )
        return self

    def down(self):
        self._process.stop()
