"""What the console does, from a shell."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from brinell.cli.options import Force, Line, PlantFile
from brinell.core.errors import InputError

_WHERE = "Finding the monitor"
Machine = Annotated[str, Argument(metavar="MACHINE")]
Plant = Annotated[
    Path | None, Option(metavar="FILE", help="The plant file that it runs.", rich_help_panel=_WHERE)
]
OfLine = Annotated[
    str | None, Option("--line", help="If several have this machine.", rich_help_panel=_WHERE)
]
Url = Annotated[
    str | None,
    Option(help="Its console. By default http://127.0.0.1:9810.", rich_help_panel=_WHERE),
]
Who = Annotated[str | None, Option(help="For the log. By default, your user name.")]
Incident = Annotated[str | None, Option(metavar="ID", help="By default, the open one.")]
Moment = Annotated[
    datetime | None,
    Option(
        metavar="TIME", parser=datetime.fromisoformat, help="ISO 8601, in UTC unless it has a zone."
    ),
]


def label(
    machine: Machine,
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    fault: Annotated[bool | None, Option("--fault/--normal", help="Which it is.")] = None,
    condition: Annotated[
        int | None, Option(help="By default the open incident, or the present one.")
    ] = None,
    incident: Incident = None,
    taught: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="Learn a sister machine's named conditions."),
    ] = None,
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Name a condition or an incident, as a fault or as normal running."""
    from brinell.cli.people.client import Client

    if bool(taught) == (name is not None) or (fault is None) != bool(taught):
        raise InputError("give a NAME with --fault or --normal, or else --from FILE")
    client = Client(machine, who, plant, line, url)
    if taught:
        client.teach(taught)
    else:
        kind = "fault" if fault else "normal"
        client.send("label", name=name, kind=kind, condition=condition, incident=incident)


def merge(
    machine: Machine,
    condition: int,
    into: int,
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Make two conditions one, under the second's number."""
    from brinell.cli.people.client import Client

    Client(machine, who, plant, line, url).send("merge", condition=condition, into=into)


def ack(
    machine: Machine,
    incident: Incident = None,
    false: Annotated[bool, Option("--false", help="Call it a false alarm.")] = False,
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Acknowledge an incident. Its alert goes quiet unless it gets worse."""
    from brinell.cli.people.client import Client

    Client(machine, who, plant, line, url).send("false" if false else "ack", incident=incident)


def shelve(
    machine: Machine,
    until: Annotated[
        str,
        Argument(help="A duration such as 8h, or an ISO 8601 time, in UTC unless it has a zone."),
    ],
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Open no incident for a machine until a set time."""
    from brinell.cli.people.client import Client, read_until

    Client(machine, who, plant, line, url).send("shelve", until=read_until(until))


def note(
    machine: Machine,
    text: Annotated[str, Argument(metavar="[TEXT]", show_default=False)] = "",
    work_order: Annotated[
        str, Option(metavar="NUMBER", help="The work order that it led to.")
    ] = "",
    incident: Incident = None,
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Add a note or a work order's number to an incident."""
    from brinell.cli.people.client import Client

    client = Client(machine, who, plant, line, url)
    client.send("note", text=text, work_order=work_order, incident=incident)


def reset(
    machine: Machine,
    found: Annotated[str, Option(metavar="TEXT", help="The fault that was found, if any.")] = "",
    done: Annotated[str, Option(metavar="TEXT", help="What was done.")] = "",
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Record maintenance: learn a new baseline, and keep the named faults."""
    from brinell.cli.people.client import Client

    # Keys that are left out are not sent, since the monitor may be of an older release.
    said = {key: text for key, text in {"found": found, "done": done}.items() if text}
    Client(machine, who, plant, line, url).send("reset", **said)


def undo(
    machine: Machine,
    command: Annotated[int, Argument(help="The number that it was logged under.")],
    who: Who = None,
    plant: Plant = None,
    line: OfLine = None,
    url: Url = None,
) -> None:
    """Take back a command."""
    from brinell.cli.people.client import Client

    Client(machine, who, plant, line, url).send("undo", command=command)


def export(
    plant: PlantFile,
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet or .csv file.")],
    line: Line = None,
    machine: Annotated[str | None, Option(help="By default, every machine of the line.")] = None,
    since: Moment = None,
    until: Moment = None,
    conditions: Annotated[
        bool, Option("--conditions", help="Write the machine's named conditions, for label --from.")
    ] = False,
    every: Annotated[
        Literal["minute", "hour"] | None,
        Option(help="Write summaries, which reach further back than whole windows."),
    ] = None,
    force: Force = False,
) -> None:
    """Write a line's stored windows as a labelled table. The monitor need not be running."""
    from brinell.cli.people.export import export

    export(plant, line, machine, (since, until), conditions, every, out, force)


COMMANDS: list[Callable[..., None]] = [label, merge, ack, note, shelve, reset, undo, export]
