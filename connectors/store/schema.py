"""What the store holds.

Windows are kept in chunks: consecutive records of one machine that share a condition and a phase.
The index alone then sums up conditions and finds each stretch's worst chunk. A summary of a minute
or an hour is a chunk too, with one record, so the same queries cover all of a machine's history.
"""

import json
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brinell.connectors.database import SqlFormat
from brinell.connectors.store import migrations
from brinell.core.records import Floats
from brinell.models.analyses.registry import measures
from brinell.models.features.editions import first_edition
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit, edit_between

STORE = SqlFormat("store", migrations.to_version_2)

CHUNK_WINDOWS = 160
ROW_BYTES = 150
"""What a row and its index entries take besides their data. The triggers count the same."""
_IN_ALARM = 1e12

# `written` and `clock` are seconds of running. `base.chunk` is the newest chunk that was stored
# before the present recovery folder was made. Triggers keep `usage` up to date. Summaries, and
# chunks from format 1, are not `packed`.
TABLES = f"""
    CREATE TABLE base (chunk INTEGER, checkpoints INTEGER, clock INTEGER);
    INSERT INTO base VALUES (0, 0, 0);
    CREATE TABLE shapes (id INTEGER PRIMARY KEY, shape TEXT UNIQUE);
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, written INTEGER, machine TEXT, shape INTEGER,
        baseline_id INTEGER, condition INTEGER, phase INTEGER, first INTEGER, last INTEGER,
        windows INTEGER, alarms INTEGER, worst REAL, labels TEXT, records BLOB,
        tier INTEGER DEFAULT 0, source INTEGER, levels BLOB, packed INTEGER DEFAULT 0
    );
    CREATE INDEX chunks_in_time ON chunks (
        machine, first, shape, baseline_id, condition, phase, last, windows, alarms, worst, tier
    );
    CREATE INDEX chunks_in_tiers ON chunks (machine, tier);
    CREATE TABLE events (
        id TEXT UNIQUE, written INTEGER, machine TEXT, time INTEGER, kind TEXT, incident TEXT,
        body TEXT
    );
    CREATE INDEX events_in_time ON events (machine, kind, time);
    CREATE INDEX events_of_incidents ON events (incident) WHERE incident IS NOT NULL;
    CREATE TABLE commands (
        number INTEGER PRIMARY KEY AUTOINCREMENT, machine TEXT, baseline_id INTEGER, action TEXT,
        who TEXT, time INTEGER, arguments TEXT, undoes INTEGER, state TEXT, outcome TEXT,
        window TEXT, lessons BLOB, unsent BLOB, key TEXT
    );
    CREATE INDEX commands_of_machines ON commands (machine);
    {";".join(migrations.USAGE)};
"""

Records = NDArray[np.void]


class Phase(IntEnum):
    WARMUP = 0
    JUDGED = 1
    IDLE = 2
    """Off, settling or between contexts."""


class Tier(IntEnum):
    WHOLE = 0
    KEPT = 1
    """Older windows that stay whole: those around incidents, and some of each condition."""
    MINUTE = 2
    HOUR = 3
    EVENTS = 4
    """Only in `usage`."""


def severity(records: Records) -> Floats:
    """Each window's score, raised so that an alarm outranks any score."""
    ranks: Floats = np.fmin(np.fmax(records["score"], 0), 1e9) + records["alarm"] * _IN_ALARM
    return ranks


@dataclass(frozen=True)
class Shape:
    """The layout of one kind of machine's records. The store keeps it beside them."""

    features: list[str]
    exact: list[int]
    """The features that are single readings. They keep all their digits."""
    fields: list[list[Any]]
    """The dtype: each field's name, its NumPy type and, for an array, its length."""
    series: list[str] = field(default_factory=list)
    """Those that the field `expected` is of."""
    settings: str = ""
    """`Profile.settings`, by which records outlast an edit of the plant file."""

    @classmethod
    def of(cls, profile: Profile) -> "Shape":
        layout = profile.layout
        names, exact = [column.name for column in layout.columns], layout.find("value")
        fields: list[list[Any]] = [
            *([name, "<i8"] for name in ("time", "end")),
            ["exact", "<f8", len(exact)],
            ["rounded", "<f4", len(names) - len(exact)],
            *([name, "<f4"] for name in ("score", "lstm_score")),
            *([name, "<i4"] for name in ("condition", "context")),
            *([name, "i1"] for name in ("label", "activity", "phase")),
            ["alarm", "?"],
            ["faults", "u1", len(layout.channels)],
            ["fresh", "?", len(layout.widths)],
            ["expected", "<f4", len(profile.judged_series), 2],
            *([each.name, each.dtype] for each in measures(profile)),
        ]
        return cls(names, exact, fields, profile.judged_series, profile.settings)

    @cached_property
    def text(self) -> str:
        return json.dumps(asdict(self))

    @cached_property
    def layout(self) -> str:
        """The same for shapes whose records can share an array."""
        return json.dumps([self.features, self.exact, self.fields])

    @cached_property
    def rounded(self) -> NDArray[Any]:
        return np.setdiff1d(np.arange(len(self.features)), self.exact)

    @cached_property
    def levels(self) -> list[int]:
        """The features whose range a summary keeps. Changing this rule takes a migration."""
        kinds = "_rms", "_mean", "_value"
        return [at for at, name in enumerate(self.features) if name.endswith(kinds)]

    @cached_property
    def is_level(self) -> NDArray[np.bool_]:
        """For each of `rounded`."""
        return np.isin(self.rounded, self.levels)

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([(name, kind, tuple(length)) for name, kind, *length in self.fields])

    def reads(self, stored: "Shape") -> bool:
        """Whether they share a channel, or else differ only by what a release has added."""
        if edit := self._edit_from(stored):
            return bool(edit.kept_channels)
        return (
            set(stored.features) <= set(self.features)
            and first_edition(stored.features) == first_edition(self.features)
            and all(stored.dtype[name] == self.dtype[name] for name in ("faults", "fresh"))
        )

    def _edit_from(self, stored: "Shape") -> Edit | None:
        differ = stored.settings and self.settings and stored.settings != self.settings
        return edit_between(stored.settings, self.settings) if differ else None

    def blank(self, count: int) -> Records:
        """Records in which nothing is known."""
        records = np.zeros(count, self.dtype)
        for name, kind, *_ in self.fields:
            records[name] = np.nan if "f" in kind else -1 if "i" in kind else 0
        return records

    def convert(self, records: Records, stored: "Shape") -> Records:
        """Records of a shape that this one `reads`, matched by name."""
        if stored == self:
            return records
        converted = self.blank(len(records))
        shared = {each[0] for each in self.fields} & {each[0] for each in stored.fields}
        shared -= {"exact", "rounded"} | ({"expected"} if stored.series != self.series else set())
        if edit := self._edit_from(stored):
            old = {name: records[name] for name in ("faults", "fresh")}
            new = edit.windows(old | {"features": stored.features_of(records)})
            self.put_features(converted, new.pop("features"))
            for name in shared - {"expected"}:
                converted[name] = new.get(name, records[name])
            return converted
        for name in shared:
            converted[name] = records[name]
        features = np.full((len(records), len(self.features)), np.nan)
        features[:, list(map(self.features.index, stored.features))] = stored.features_of(records)
        self.put_features(converted, features)
        return converted

    def put_features(self, records: Records, features: Floats) -> None:
        with np.errstate(over="ignore"):
            records["exact"] = features[:, self.exact]
            records["rounded"] = features[:, self.rounded] if self.exact else features

    def features_of(self, records: Records) -> Floats:
        features = np.empty((len(records), len(self.features)))
        features[:, self.exact], features[:, self.rounded] = records["exact"], records["rounded"]
        return features
