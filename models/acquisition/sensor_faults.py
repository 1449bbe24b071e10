"""Telling a broken sensor from a changed machine.

Missing, out of range and a flat waveform need no history. Clipping and a frozen level are judged
against how the channel behaved during warm-up, since square waves and flat levels are real too.
"""

import numpy as np

from brinell.core.records import Activity, Bools, Floats, Ints, SensorFault, State
from brinell.core.settings.plant import MIN_WARMUP, Machine
from brinell.models.features.layout import Layout
from brinell.models.numerics.column_map import ColumnMap
from brinell.models.numerics.compiled import compiled, unallocating
from brinell.models.numerics.side_by_side import Each, Listed, alone, listed

_LEAST_CLIPPING = 0.02
_LEAST_FROZEN = 30

_SEEN, _LAST, _REPEATS, _LONGEST, _CHANGES, _STEP, _LOW, _HIGH, _FLATTEST, _LOUDEST, _SWING = range(
    11
)
_LEVEL, _VARIANCE, _MAXIMUM, _PEAK_TO_PEAK, _CLIPPING = range(5)
_CHANNEL, _SENSOR, _TELLS_RUNNING = range(5, 8)


@unallocating
def _waveform_fault(row: Floats, where: Ints, habits: Floats, learning: bool) -> int:
    variance, swing, clipping = (
        row[where[_VARIANCE]],
        row[where[_PEAK_TO_PEAK]],
        row[where[_CLIPPING]],
    )
    if variance == 0:
        return SensorFault.STUCK.value
    if learning:
        habits[_FLATTEST] = max(habits[_FLATTEST], clipping)
        habits[_LOUDEST], habits[_SWING] = (
            max(habits[_LOUDEST], variance),
            min(habits[_SWING], swing),
        )
    # A signal that has shrunk to a few counts repeats its extremes too, and is not clipped.
    elif clipping > max(_LEAST_CLIPPING, 3 * habits[_FLATTEST]) and swing > habits[_SWING] / 8:
        return (
            SensorFault.OVERLOADED.value
            if variance > 2 * habits[_LOUDEST]
            else SensorFault.CLIPPED.value
        )
    return SensorFault.NONE.value


@unallocating
def _note_level(value: float, habits: Floats, learning: bool) -> None:
    step = abs(value - habits[_LAST])
    habits[_LAST], habits[_REPEATS] = value, habits[_REPEATS] + 1 if step == 0 else 0
    if learning:
        habits[_LONGEST] = max(habits[_LONGEST], habits[_REPEATS])
        habits[_LOW], habits[_HIGH] = min(habits[_LOW], value), max(habits[_HIGH], value)
        if step > 0:
            habits[_CHANGES], habits[_STEP] = habits[_CHANGES] + 1, min(habits[_STEP], step)


@unallocating
def _is_frozen(habits: Floats) -> bool:
    """A lively level has stopped at a usual value. Stopped anywhere else, it is the machine."""
    return bool(
        habits[_REPEATS] > max(_LEAST_FROZEN, 10 * habits[_LONGEST])
        and habits[_CHANGES] > habits[_SEEN] / 2
        and habits[_HIGH] - habits[_LOW] > 4 * habits[_STEP]
        and habits[_LOW] <= habits[_LAST] <= habits[_HIGH]
    )


@unallocating
def _find(
    features: Floats,
    flags: tuple[Ints, Bools, Bools],
    plan: tuple[Ints, Floats, Ints],
    habits: Floats,
    span: range,
    faults: Ints,
) -> None:
    activity, fresh, awaited = flags
    wheres, ranges, warmups = plan
    for index in span:
        row = features[index]
        running = activity[index] == Activity.RUNNING.value
        for series, where in enumerate(wheres):
            level, habit, sensor = row[where[_LEVEL]], habits[series], where[_SENSOR]
            highest = row[where[_MAXIMUM]] if where[_MAXIMUM] >= 0 else level
            lowest = highest - row[where[_PEAK_TO_PEAK]] if where[_MAXIMUM] >= 0 else level
            counts = running and fresh[index, sensor]
            learning = habit[_SEEN] < warmups[series]
            if not np.isfinite(level):
                fault = (
                    SensorFault.NONE.value if awaited[index, sensor] else SensorFault.MISSING.value
                )
            elif lowest < ranges[series, 0] or highest > ranges[series, 1]:
                fault = SensorFault.OUT_OF_RANGE.value
            elif where[_VARIANCE] >= 0:
                if running or (where[_TELLS_RUNNING] and row[where[_VARIANCE]] == 0 and level != 0):
                    fault = _waveform_fault(row, where, habit, learning)
                else:
                    fault = SensorFault.NONE.value
            else:
                if counts:
                    _note_level(level, habit, learning)
                frozen = running and not learning and _is_frozen(habit)
                fault = SensorFault.STUCK.value if frozen else SensorFault.NONE.value
            habit[_SEEN] += counts and learning and np.isfinite(level) and not fault
            faults[index, where[_CHANNEL]] = max(faults[index, where[_CHANNEL]], fault)


@compiled
def _find_each(
    machines: Listed,
    spans: Ints,
    features: Floats,
    flags: tuple[Ints, Bools, Bools],
    plan: tuple[Ints, Floats, Ints],
    faults: Ints,
) -> None:
    for place, start, stop in spans:
        _find(features, flags, plan, machines[place], range(start, stop), faults)


class SensorFaultFinder:
    def __init__(self, machine: Machine, layout: Layout) -> None:
        self._channels = len(layout.channels)
        position = {column.name: index for index, column in enumerate(layout.columns)}
        sensors = list(machine.ordered_sensors.values())
        sensor_of = {name: number for number, each in enumerate(sensors) for name in each.channels}
        wheres, ranges, warmups = [], [], []
        for level in layout.levels:
            column = layout.columns[level]
            variance, *extremes = (
                position.get(f"{column.series}_{feature}", -1) if column.feature == "mean" else -1
                for feature in ("variance", "maximum", "peak_to_peak", "clipping")
            )
            sensor = sensor_of[column.channel]
            tells_running = bool(machine.running and machine.running.channel == column.channel)
            facts = layout.channel_of[level], sensor, tells_running
            wheres.append([level, variance if column.waveform else -1, *extremes, *facts])
            low, high = machine.signals[column.channel].range
            slack = (high - low) / 1000  # A sample at the very end of the range is within it.
            ranges.append([low - slack, high + slack])
            pace = min(1.0, sensors[0].period / sensors[sensor].period)
            warmups.append(max(MIN_WARMUP, int(machine.warmup_windows * pace)))
        self._plan = np.array(wheres, np.int64), np.array(ranges), np.array(warmups, np.int64)
        self._habits = _no_habits(len(wheres))
        self.arrays = listed(self._habits)

    def forget(self) -> None:
        self._habits[:] = _no_habits(len(self._habits))

    def find(
        self,
        features: Floats,
        activity: Ints,
        fresh: Bools,
        awaited: Bools,
        each: "Each[SensorFaultFinder] | None" = None,
    ) -> Ints:
        """`awaited` marks the sensors whose first window is not yet due."""
        faults = np.zeros((len(features), self._channels), np.uint8)
        each, flags = each or alone(self, len(features)), (activity, fresh, awaited)
        _find_each(each.arrays, each.stack.spans, features, flags, self._plan, faults)
        return faults

    def snapshot(self) -> State:
        return {"habits": self._habits.copy()}

    def restore(self, state: State) -> None:
        self._habits[:] = state["habits"]

    def carried(self, state: State, series: ColumnMap) -> State:
        """A snapshot from before an edit of the plant file, for today's series."""
        old, new = state["habits"].T, _no_habits(len(series.sources)).T
        habits = series.move(old, new)
        for levels in (_LAST, _LOW, _HIGH):
            habits[levels] = series.forward(old[levels], new[levels])
        habits[[_STEP, _SWING, _LOUDEST]] *= series.gains ** np.array([[1], [1], [2]])
        return {"habits": habits.T}


def _no_habits(series: int) -> Floats:
    habits = np.zeros((series, _SWING + 1))
    habits[:, [_LAST, _STEP, _LOW, _HIGH, _SWING]] = np.nan, np.inf, np.inf, -np.inf, np.inf
    return habits
