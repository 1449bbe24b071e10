"""What a replay gives back."""

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from brinell.connectors.outputs import finished
from brinell.connectors.outputs.results import REPORT, WINDOWS
from brinell.console.offline.back_test import BackTest


@dataclass(frozen=True, repr=False)
class Replay:
    """The results of a replay. As the last line of a notebook's cell, it shows its report."""

    folder: Path
    """Holds windows.parquet, events.jsonl and report.html."""
    summary: str
    back_test: BackTest | None
    """The figures against the maintenance log, if one was given."""

    @cached_property
    def windows(self) -> pa.Table:
        """A row for each window, with its verdict and its features."""
        return pyarrow.parquet.read_table(self.folder / WINDOWS)

    @cached_property
    def incidents(self) -> pa.Table:
        """A row for each incident. With a log, `outcome` is warning, late or false."""
        events = finished.read_events(self.folder)
        table = finished.incidents_in(events, finished.is_dated(self.folder))
        if not self.back_test:
            return table
        outcomes = [self.back_test.outcomes[each] for each in table["incident"].to_pylist()]
        return table.append_column("outcome", pa.array(outcomes, pa.string()))

    @property
    def report(self) -> str:
        """One page of HTML that needs no network."""
        return (self.folder / REPORT).read_text(encoding="utf-8")

    def __repr__(self) -> str:
        return "\n".join([self.summary, *([self.back_test.answer()] if self.back_test else [])])

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and scripts stay apart from the notebook's.
        return (
            '<iframe sandbox="allow-scripts" title="Brinell replay" '
            'style="width:100%;height:900px;border:0" '
            f'srcdoc="{html.escape(self.report)}"></iframe>'
        )
