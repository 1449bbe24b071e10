"""Numbers for what a window's record does not say: its machine, baseline and labels."""

import json
import sqlite3
from dataclasses import replace
from typing import NamedTuple

from brinell.connectors.store.schema import Shape
from brinell.models.profile import Profiles


class Series(NamedTuple):
    """One machine's windows under one baseline and one list of labels."""

    machine: str
    baseline_id: int
    labels: str
    """As JSON."""
    shape: int
    """Its id in the store."""


class SeriesIndex:
    """The numbers last for one run of the monitor, and are never stored."""

    def __init__(self, db: sqlite3.Connection, profiles: Profiles) -> None:
        self.shapes: dict[str, Shape] = {}
        """By machine. Machines that are alike share one object."""
        self.known: list[Series] = []
        """By number."""
        self._numbers: dict[tuple[str, int, tuple[str, ...]], int] = {}
        self._ids: dict[str, int] = {}
        alike: dict[str, tuple[int, Shape]] = {}
        for name, profile in profiles.items():
            if (shape := Shape.of(profile)).text not in alike:
                db.execute("INSERT OR IGNORE INTO shapes VALUES (NULL, ?)", [shape.text])
                found = db.execute("SELECT id FROM shapes WHERE shape = ?", [shape.text])
                alike[shape.text] = found.fetchone()[0], shape
            self._ids[name], self.shapes[name] = alike[shape.text]
        _adopt_shapes(db, [shape for _, shape in alike.values()])

    def number(self, machine: str, baseline_id: int, labels: tuple[str, ...]) -> int:
        if (key := (machine, baseline_id, labels)) not in self._numbers:
            self.known.append(Series(machine, baseline_id, json.dumps(labels), self._ids[machine]))
            self._numbers[key] = len(self.known) - 1
        return self._numbers[key]


def _adopt_shapes(db: sqlite3.Connection, todays: list[Shape]) -> None:
    """A shape from before settings were stored takes those of the one kind of machine it fits."""
    for number, text in db.execute("SELECT id, shape FROM shapes").fetchall():
        if (stored := Shape(**json.loads(text))).settings:
            continue
        if len(fitting := [each for each in todays if each.reads(stored)]) == 1:
            adopted = replace(stored, settings=fitting[0].settings).text
            db.execute("UPDATE OR IGNORE shapes SET shape = ? WHERE id = ?", [adopted, number])
