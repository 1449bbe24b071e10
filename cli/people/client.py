"""Sending a command to a running monitor's API."""

import getpass
import secrets
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx

from brinell.connectors.plant_file import load_plant
from brinell.connectors.web.guard import MAX_UPLOAD, UPLOAD_PATH, is_loopback
from brinell.core.errors import InputError
from brinell.core.settings.plant import MONITOR_PORT, Plant
from brinell.core.settings.schema import seconds
from brinell.runtime.serving import read_token

_RETRY_SECONDS = 30


class Client:
    def __init__(
        self, machine: str, who: str | None, path: Path | None, line: str | None, url: str | None
    ) -> None:
        self._subject = {"machine": machine, "who": who or getpass.getuser()}
        plant = load_plant(path) if path else None
        if plant and not url:
            line = plant.line_of(machine, line)
            noted = plant.state / line / "address"
            url = noted.read_text().strip() if noted.exists() else plant.lines[line].url
            url = url or f"http://127.0.0.1:{plant.port(line)}"
        self._url, token = (
            (url or f"http://127.0.0.1:{MONITOR_PORT}").rstrip("/"),
            read_token(plant),
        )
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, action: str, **arguments: Any) -> None:
        command = {"action": action, "key": secrets.token_hex(16)} | arguments
        self._post("/api/commands", {}, json=self._subject | command)

    def teach(self, path: Path) -> None:
        if path.stat().st_size > MAX_UPLOAD:
            raise InputError(f"{path}: a conditions file may be {MAX_UPLOAD // 2**20} MB at most")
        kind = {"Content-Type": "application/octet-stream"}
        self._post(UPLOAD_PATH, kind, params=self._subject, content=path.read_bytes())

    def _post(self, path: str, headers: dict[str, str], **request: Any) -> None:
        try:
            url = httpx.URL(self._url + path)
            reply = _post_until_answered(url, headers=self._headers | headers, **request)
            answer = reply.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise InputError(
                f"no monitor answers at {self._url}. Start it, or give --plant or --url"
            ) from error
        if reply.is_error:
            raise InputError(answer.get("error", reply.reason_phrase))
        waiting = "It is logged, and applies once the monitor has caught up"
        print(f"Command {answer['number']}: {answer['outcome'] or waiting}")


def flush_store(plant: Plant, line: str) -> str:
    """Have a running monitor store the windows that it holds. Gives why it did not, or nothing."""
    if not (noted := plant.state / line / "address").exists():
        return ""
    try:
        token, url = read_token(plant), f"{noted.read_text().strip()}/api/flush"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        httpx.post(url, json={}, headers=headers, timeout=60, trust_env=False).raise_for_status()
    except httpx.ConnectError:
        pass  # It is not running, and stored them as it stopped.
    except httpx.HTTPStatusError as error:
        return f"its monitor answers with {error.response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL):
        return "its monitor does not answer"
    except InputError as error:
        return str(error)
    return ""


def _post_until_answered(url: httpx.URL, **request: Any) -> httpx.Response:
    """A command whose reply was lost is sent again. Its key keeps it from being logged twice."""
    deadline = None
    while True:
        try:
            # A proxy from the environment must not see a token meant for this computer.
            return httpx.post(url, timeout=120, trust_env=not is_loopback(url.host), **request)
        except httpx.TransportError as error:
            unsent = isinstance(
                error, httpx.ConnectError | httpx.ConnectTimeout | httpx.UnsupportedProtocol
            )
            if unsent and not deadline:
                raise
            deadline = deadline or time.monotonic() + _RETRY_SECONDS
            if time.monotonic() > deadline:
                raise InputError(
                    "the monitor's reply was lost, and it no longer answers. The command may have "
                    "been logged: look at the machine's page before giving it again"
                ) from error
            time.sleep(1)


def read_until(text: str) -> str:
    try:
        if text[-1:].isalpha() and text[-1] != "Z":
            return (datetime.now(UTC) + timedelta(seconds=seconds(text))).isoformat()
        return in_utc(datetime.fromisoformat(text)).isoformat()
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{text!r} is neither a duration such as 8h nor a time such as 2030-03-01T06:00"
        ) from error


def in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
