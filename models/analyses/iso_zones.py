"""ISO 20816-3 zones. They need no warm-up, so they catch a machine that is bad from the start."""

from typing import Self

import numpy as np

from brinell.core.errors import InputError
from brinell.core.outcomes import Assessed
from brinell.core.records import Activity, Bools, Floats, Ints, Rows, SensorFault, State
from brinell.core.settings.mechanics import SLOW_RPM, plain_unit
from brinell.models.analyses.protocol import Findings, Gauge, Measure, StackedAnalysis
from brinell.models.features import velocity
from brinell.models.features.shaft import rpm_of
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Each, Listed, listed
from brinell.models.profile import Profile

ZONES = "ABCD"
ZONE = Measure("zone", tuple(ZONES), "ISO 20816-3 zone")

_HOLD = 3
"""Windows in a row for a zone to be entered, so that a knock is not one."""
_RELEASE = 10
_BELOW = 0.9
"""It is left only for this share of its limit, so that a machine at the limit does not flap."""

_ZONE, _ABOVE, _UNDER, _LEAST = range(4)


def velocity_columns(profile: Profile) -> list[int]:
    """A level in mm/s could be a belt's speed, so it counts only if the machine has `iso`."""
    machine, layout = profile.machine, profile.layout
    asked = "iso" in machine.model_fields_set
    columns = [
        index
        for index, column in enumerate(layout.columns)
        if column.feature == "velocity_rms"
        or (
            asked
            and column.feature in ("value", "mean")
            and not column.waveform
            and plain_unit(column.unit) == "mm/s"
        )
    ]
    if asked and not columns:
        why = velocity.obstacle(machine.lead_sensor)
        raise InputError(f"machine {profile.name} has iso, but no vibration velocity: {why}")
    return columns


@compiled
def _follow(
    features: Floats,
    flags: tuple[Ints, Ints, Bools],
    plan: tuple[Ints, Ints, Floats],
    state: Ints,
    span: range,
    out: tuple[Ints, Ints],
) -> None:
    """Fills the zone to show, which is known from the first window, and the one that has held."""
    faults, activity, covered = flags
    columns, channels, bounds = plan
    for index in span:
        row, worst = features[index], -1.0
        for at, column in enumerate(columns):
            if faults[index, channels[at]] <= SensorFault.OVERLOADED.value and row[column] > worst:
                worst = row[column]
        out[0][index] = out[1][index] = -1
        if worst < 0 or activity[index] != Activity.RUNNING.value or not covered[index]:
            continue
        now, eased = (bounds <= worst).sum(), (bounds * _BELOW <= worst).sum()
        state[_LEAST] = min(state[_LEAST], now) if state[_ABOVE] else now
        state[_ABOVE] = state[_ABOVE] + 1 if now > state[_ZONE] else 0
        state[_UNDER] = state[_UNDER] + 1 if eased < state[_ZONE] else 0
        if state[_ABOVE] >= _HOLD or state[_UNDER] >= _RELEASE:
            state[_ZONE] = state[_LEAST] if state[_ABOVE] else eased
            state[_ABOVE] = state[_UNDER] = 0
        out[0][index], out[1][index] = now if state[_ZONE] < 0 else state[_ZONE], state[_ZONE]


@compiled
def _follow_each(
    machines: Listed,
    spans: Ints,
    features: Floats,
    flags: tuple[Ints, Ints, Bools],
    plan: tuple[Ints, Ints, Floats],
    out: tuple[Ints, Ints],
) -> None:
    for place, start, stop in spans:
        _follow(features, flags, plan, machines[place], range(start, stop), out)


class IsoZones(StackedAnalysis):
    NAME = "iso_zone"
    MEASURES = (ZONE,)
    GAUGES = (Gauge("iso_zone", "The ISO 20816-3 zone: 0 for A to 3 for D", ZONE),)

    @classmethod
    def applies(cls, profile: Profile) -> bool:
        return bool(velocity_columns(profile))

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._machine, self._layout = machine, layout = profile.machine, profile.layout
        self._columns = np.array(velocity_columns(profile), np.int64)
        self._plan = self._columns, layout.channel_of[self._columns], np.array(machine.iso.bounds)
        self._alarming = ZONES.find(machine.iso.alarm) if machine.iso.alarm in ZONES else len(ZONES)
        self._state = np.array([-1, 0, 0, 0])
        self.arrays = listed(self._state)
        # Under 600 rpm the band starts at 2 Hz, and one from 10 Hz would miss the shaft itself.
        self._needs_speed = isinstance(machine.rpm, str) and machine.lead_sensor.velocity_from > 2

    def measure_each(self, assessed: Assessed, each: Each[Self]) -> Findings:
        rows = assessed.rows
        zones = np.full(len(rows), -1, np.int8)
        covered = zones < 0
        if self._needs_speed:
            covered = ~(rpm_of(self._machine, self._layout, rows) < SLOW_RPM)
        flags, held = (rows.faults, rows.activity, covered), np.empty_like(zones)
        _follow_each(each.arrays, each.stack.spans, rows.features, flags, self._plan, (zones, held))
        return Findings({ZONE.name: zones}, alarm=held >= self._alarming)

    def reasons(self, rows: Rows, row: int) -> list[State]:
        values = np.where(rows.trusted[row, self._plan[1]], rows.features[row, self._columns], 0)
        at = int(np.nanargmax(values))
        return [
            {
                "channel": self._layout.columns[self._columns[at]].series,
                "feature": "velocity_rms",
                "value": float(f"{values[at]:.3g}"),
                "limit": float(self._plan[2][self._alarming - 1]),
                "unit": "mm/s",
                "zone": ZONES[self._alarming],
            }
        ]

    def snapshot(self) -> State:
        return {"state": self._state.copy()}

    def restore(self, state: State) -> None:
        self._state[:] = state["state"]
