"""Keeping the bad periods of a maintenance log out of a replay's warm-up."""

from dataclasses import replace

import numpy as np

from brinell.core.actions import Reset
from brinell.core.commands import Command
from brinell.core.records import Activity, Bools, Rows
from brinell.models.profile import Profile
from brinell.operators.join import Joined

Periods = dict[str, list[tuple[int, int]]]
"""By machine, each from its start up to its end."""


def during(rows: Rows, periods: list[tuple[int, int]]) -> Bools:
    found = np.zeros(len(rows), bool)
    for start, end in periods:
        found |= (rows.end >= start) & (rows.time < end)
    return found


def unjudged(rows: Rows, which: Bools) -> Rows:
    activity = rows.activity.copy()
    activity[which & rows.running] = Activity.SETTLING
    return replace(rows, activity=activity)


class Withholding:
    """Their windows count as settling, and so teach nothing. After the warm-up they are judged."""

    def __init__(self, profile: Profile, periods: list[tuple[int, int]]) -> None:
        self._periods, self._warmup = periods, profile.machine.warmup_windows
        self._lead_channels = len(profile.machine.lead_sensor.signals)
        self._to_learn = 0 if profile.pretrained.detection else self._warmup

    def process(self, items: list[Joined]) -> list[Joined]:
        out = []
        for item in items:
            if isinstance(item, Command) and isinstance(item.action, Reset):
                self._to_learn = self._warmup
            out.append(self._marked(item) if isinstance(item, Rows) and self._to_learn else item)
        return out

    def _marked(self, rows: Rows) -> Rows:
        bad = during(rows, self._periods)
        teaches = rows.running & ~bad & rows.trusted[:, : self._lead_channels].any(axis=1)
        warming = np.cumsum(teaches) - teaches < self._to_learn
        self._to_learn = max(0, self._to_learn - int(teaches.sum()))
        return unjudged(rows, bad & warming)
