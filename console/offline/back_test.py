"""The answer of a back-test, as figures and as the tables that the report and the shell show."""

from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from brinell.connectors.recordings.maintenance import Entry
from brinell.console.templates import when
from brinell.core.events import show_time, span_in_words
from brinell.core.quantities import DAY


@dataclass(frozen=True)
class Failure:
    machine: str
    time: int
    """Nanoseconds."""
    what: str
    warning_days: float | None
    """None if it was missed."""
    channel: str | None
    """The first reason of the incident that warned."""
    judged: bool
    """Whether the machine was judged at all in the days before."""


@dataclass(frozen=True)
class Figures:
    failures: int
    failures_warned: int
    median_warning_days: float | None
    incidents: int
    false_incidents: int
    machine_months: float
    """Of 30 days, after the warm-up."""
    false_incidents_per_machine_month: float | None
    share_judged: float | None
    """Of the running windows, warm-up included."""
    share_in_incident: float | None
    """Of the judged windows."""


@dataclass(frozen=True)
class Tally:
    """One machine's counts, which add up to `Figures`."""

    warnings: list[float | None]
    outcomes: list[str]
    months: float
    running: int
    judged: int
    in_incident: int


def add_up(tallies: list[Tally]) -> Figures:
    warnings = [each for tally in tallies for each in tally.warnings]
    days = [each / DAY for each in warnings if each is not None]
    outcomes = [each for tally in tallies for each in tally.outcomes]
    months, false = sum(each.months for each in tallies), outcomes.count("false")
    running, judged = sum(each.running for each in tallies), sum(each.judged for each in tallies)
    return Figures(
        len(warnings),
        len(days),
        median(days) if days else None,
        len(outcomes),
        false,
        months,
        false / months if months else None,
        judged / running if running else None,
        sum(each.in_incident for each in tallies) / judged if judged else None,
    )


@dataclass(frozen=True)
class Shown:
    title: str
    headings: tuple[str, ...]
    rows: list[list[str]]
    numbers: range
    """The columns that align to the right."""


_HEADINGS = ("Warned of", "Warning", "False", "Per month", "In incident")


@dataclass(frozen=True)
class BackTest:
    total: Figures
    machines: dict[str, Figures]
    failures: list[Failure]
    sensitivities: dict[float, Figures]
    """By the limit on the score. All but 1 are estimates."""
    outcomes: dict[str, str]
    """By incident: warning, late or false."""
    entries: dict[str, list[Entry]]
    notes: list[str]
    dated: bool

    def as_json(self) -> dict[str, Any]:
        return asdict(self.total) | {
            "machines": {name: asdict(each) for name, each in self.machines.items()},
            "log": [
                asdict(each) | {"time": show_time(each.time, self.dated)} for each in self.failures
            ],
            "sensitivities": [
                {"limit": at} | asdict(each) for at, each in self.sensitivities.items()
            ],
            "notes": self.notes,
        }

    def answer(self) -> str:
        total = self.total
        if not total.machine_months:
            return "Nothing was judged: every machine ends within its warm-up."
        ahead = f", a median of {_days(total.median_warning_days)} ahead" * bool(
            total.failures_warned
        )
        return (
            f"Warned of {total.failures_warned} of {total.failures} logged failures{ahead}. "
            f"{total.false_incidents} of {total.incidents} incidents were false, which is "
            f"{_rate(total.false_incidents_per_machine_month)} per machine-month. "
            f"Judged {_percent(total.share_judged)} of the running time."
        )

    def tables(self) -> list[Shown]:
        failures = [
            [
                each.machine,
                when(each.time, self.dated),
                each.what,
                each.channel or "",
                _warning(each),
            ]
            for each in self.failures
        ]
        machines = [
            [name, *_cells(each), _percent(each.share_judged)]
            for name, each in self.machines.items()
        ]
        limits = [
            [f"{limit:g}" + " (as run)" * (limit == 1), *_cells(each)]
            for limit, each in self.sensitivities.items()
        ]
        time = "Time (UTC)" if self.dated else "Time"
        tables = [
            Shown(
                "Failures",
                ("Machine", time, "What failed", "Seen in", "Warning"),
                failures,
                range(4, 5),
            ),
            Shown("Machines", ("Machine", *_HEADINGS, "Judged"), machines, range(1, 7)),
            Shown(
                "Other limits on the score, estimated", ("Limit", *_HEADINGS), limits, range(1, 6)
            ),
        ]
        return [each for each in tables if each.rows]


def _cells(figures: Figures) -> list[str]:
    return [
        f"{figures.failures_warned} of {figures.failures}",
        _days(figures.median_warning_days),
        str(figures.false_incidents),
        _rate(figures.false_incidents_per_machine_month),
        _percent(figures.share_in_incident),
    ]


def _warning(failure: Failure) -> str:
    if failure.warning_days is None:
        return "missed" if failure.judged else "not judged"
    return _days(failure.warning_days)


def _days(days: float | None) -> str:
    return "-" if days is None else span_in_words(days * DAY)


def _rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:,.{2 if rate < 10 else 0}f}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.{1 if 0 < share < 0.1 else 0}%}"
