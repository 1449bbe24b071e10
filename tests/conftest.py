import os
import secrets

import pytest
from hypothesis import settings

from processes import Broker, Process, brinell

pytest.register_assert_rewrite("browsing", "chaos")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Compiles the kernels before the workers start, so that no live test waits for them."""
    if getattr(session.config.option, "numprocesses", None) and not hasattr(
        session.config, "workerinput"
    ):
        brinell("compile", check=True)


@pytest.fixture
def start(tmp_path):
    """Starts processes, and kills any that the test leaves running."""
    started = []

    def start(*command):
        started.append(Process(command, tmp_path / f"process-{len(started)}.log"))
        return started[-1]

    yield start
    for process in started:
        process.popen.kill()
        process.popen.wait()
        print(process.popen.args, process.output[-3000:], sep="\n")


@pytest.fixture
def own_broker(start, tmp_path):
    return Broker(start, tmp_path / "broker")


@pytest.fixture
def kafka(own_broker):
    """A [kafka] table: for the cluster at KAFKA_BOOTSTRAP, or else for a broker of our own."""
    address = os.environ.get("KAFKA_BOOTSTRAP") or own_broker.up().address
    return {"bootstrap": address, "prefix": f"test-{secrets.token_hex(4)}"}
