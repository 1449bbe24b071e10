"""brinell export"""

import sys
from datetime import datetime
from pathlib import Path

from brinell.cli.people.client import flush_store, in_utc
from brinell.connectors.files import replacing
from brinell.connectors.outputs.claims import claim
from brinell.connectors.plant_file import load_plant
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.export import export as write_table
from brinell.connectors.store.export import export_summaries
from brinell.connectors.store.reader import EVER, reading_store
from brinell.connectors.store.schema import Tier
from brinell.core.errors import InputError
from brinell.core.records import SECOND


def export(
    path: Path,
    line: str | None,
    machine: str | None,
    moments: tuple[datetime | None, datetime | None],
    conditions: bool,
    every: str | None,
    out: Path,
    force: bool,
) -> None:
    plant, suffix = load_plant(path), out.suffix.lower()
    line = plant.line_of(machine, line) if machine else plant.choose_line(line)
    if conditions and not machine:
        raise InputError("give --machine, whose named conditions to write")
    if not conditions and suffix not in (".parquet", ".csv"):
        raise InputError(f"{out}: name a .parquet or a .csv file")
    since, until = (
        min(max(int(in_utc(moment).timestamp() * SECOND), EVER[0]), EVER[1]) if moment else end
        for moment, end in zip(moments, EVER, strict=True)
    )
    if since > until:
        raise InputError("--since is later than --until")
    if out.exists() and out.resolve().is_relative_to((plant.state / line).resolve()):
        raise InputError(f"{out} is part of the line's state: write the results elsewhere")
    claim([out], [path], force)
    if not conditions and (problem := flush_store(plant, line)):
        print(f"The last minutes may be missing: {problem}", file=sys.stderr)
    with replacing(out) as partial, reading_store(plant.state / line / "store.sqlite") as store:
        if machine and conditions:
            partial.write_bytes(label_history.for_a_sister(store, machine))
            written = f"the named conditions of {machine}"
        else:
            machines = [machine] if machine else list(plant.lines[line].machines)
            table = store, machines, (since, until), partial, suffix == ".csv"
            count = export_summaries(*table, Tier[every.upper()]) if every else write_table(*table)
            written = f"{count:,} {every or 'window'}s"
    print(f"Wrote {written} to {out}")
