"""The list of machines, of one line or of all. Each line's monitor sums up its own."""

import heapq
import ssl
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

import httpx

from brinell.console.live.machines import add_who_acknowledged
from brinell.console.live.summary import STATES, state_of, summarise
from brinell.console.live.views import Views
from brinell.core.records import State
from brinell.core.settings.plant import Criticality

MAX_ROWS = 300
CRITICALITIES = get_args(Criticality)
OPEN = "open"
"""As a filter's `state`: any machine with an open incident."""

_PATIENCE_SECONDS = 5
_RANKS = {state: rank for rank, state in enumerate(STATES)}


@dataclass(frozen=True)
class Filter:
    """What is empty lets all through."""

    q: str = ""
    state: str = ""
    criticality: str = ""
    line: str = ""

    def admits(self, name: str, state: str, criticality: str, is_open: bool) -> bool:
        return (
            self.q.casefold() in name.casefold()
            and self.state in ("", state, OPEN if is_open else "")
            and self.criticality in ("", criticality)
        )


def _urgency(name: str, state: str, criticality: str) -> tuple[int, int, str]:
    # A state that only a newer release knows must not sink out of sight.
    return _RANKS.get(state, 0), CRITICALITIES.index(criticality), name


def _most_urgent(machines: list[State]) -> list[State]:
    def urgency(each: State) -> tuple[int, int, str]:
        return _urgency(each["machine"], each["state"], each["criticality"])

    return sorted(machines, key=urgency)[:MAX_ROWS]


def overview(views: Views, wanted: Filter) -> State:
    """This line's counts, and the most urgent of its machines that match."""
    line, entries = views.live_status.line, views.live_status.entries
    counts, opened, matching = Counter[str](), 0, []
    for name, entry in entries.items():
        last, criticality = entry.state, entry.profile.machine.criticality
        state, is_open = (
            state_of(entry, last, entry.age(last)[1]),
            bool(last and last.status.incident),
        )
        counts[state] += 1
        opened += is_open
        if wanted.line in ("", line) and wanted.admits(name, state, criticality, is_open):
            matching.append(_urgency(name, state, criticality))
    # Only the rows that are shown are put into words, which is most of the work.
    shown = [
        summarise(entries[name]) | {"line": line, "criticality": CRITICALITIES[place]}
        for _, place, name in heapq.nsmallest(MAX_ROWS, matching)
    ]
    add_who_acknowledged(views, shown)
    return {
        "line": line,
        "counts": counts,
        "open": opened,
        "matching": len(matching),
        "machines": shown,
    }


@dataclass(frozen=True)
class OtherLine:
    name: str
    machines: int
    url: str | None
    noted: Path
    """The file in which its monitor notes its address, if it runs on this computer."""

    @property
    def addresses(self) -> list[str]:
        """The direct one first, since a proxy may want a person to sign on."""
        here = self.noted.read_text().strip() if self.noted.exists() else None
        return [each.rstrip("/") for each in (here, self.url) if each]


@dataclass(frozen=True)
class Answers:
    reached: list[State]
    unreached: list[State]

    @property
    def shown(self) -> State:
        """What a page needs to link to each line, and to name those that are away."""
        consoles = {each["line"]: each.get("console", "") for each in self.reached}
        return {"consoles": consoles, "unreached": self.unreached}


@dataclass(frozen=True)
class OtherLines:
    lines: tuple[OtherLine, ...] = ()
    token: str = ""

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        """The system's authorities, among which a plant keeps its own."""
        return ssl.create_default_context()

    def with_own(self, own: Callable[[], State], path: str, query: State) -> Answers:
        """What each line answers to one request. This one's is worked out meanwhile."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with (
            httpx.Client(
                headers=headers, timeout=_PATIENCE_SECONDS, verify=self._trusted, trust_env=False
            ) as client,
            ThreadPoolExecutor(len(self.lines) or 1) as pool,
        ):
            asked = pool.map(lambda line: _ask(client, line, path, query), self.lines)
            answers = [own(), *asked]
        reached = [each for each in answers if "problem" not in each]
        return Answers(reached, [each for each in answers if "problem" in each])


def plant_overview(views: Views, others: OtherLines, wanted: Filter) -> State:
    answers = others.with_own(lambda: overview(views, wanted), "/api/overview", asdict(wanted))
    reached = answers.reached
    return answers.shown | {
        "counts": sum((Counter(each["counts"]) for each in reached), Counter[str]()),
        "open": sum(each["open"] for each in reached),
        "matching": sum(each["matching"] for each in reached),
        "machines": _most_urgent([one for each in reached for one in each["machines"]]),
    }


def _ask(client: httpx.Client, line: OtherLine, path: str, query: State) -> State:
    problem = "it has not yet run on this computer, and the plant file gives it no url"
    for address in line.addresses:
        try:
            reply = client.get(address + path, params=query)
            answer = reply.raise_for_status().json()
            if answer["line"] == line.name:
                return dict(answer, console=(line.url or address).rstrip("/"))
            problem = f"line {answer['line']} answers at its address"
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            problem = "it has another token" if status == 401 else f"it answers with {status}"
        except (httpx.HTTPError, httpx.InvalidURL):
            problem = "its monitor does not answer"
        except (ValueError, LookupError, TypeError):
            problem = "what answers at its address is not a monitor"
    return {"line": line.name, "machines": line.machines, "problem": problem}
