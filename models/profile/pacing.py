"""Judging a machine at the pace of the history that its model was trained on.

A model's limits and time constants count in rows. So where it learned from one reading a minute
and the sensor is polled every second, every sixtieth reading is a window.
"""

from typing import Any, cast

from brinell.core.records import State
from brinell.core.settings.plant import Machine
from brinell.core.settings.schema import Table
from brinell.core.settings.sensors import Sensor, Window

_SLOWEST = 0.999
"""Of the trained rate, which was measured from a recording's times."""


def paces_of(machine: Machine) -> State:
    """Each sensor's rate and samples from window to window, by its first channel. Lead first."""
    return {s.signals[0]: [s.rate, s.step] for s in machine.ordered_sensors.values()}


def at_trained_pace(machine: Machine, paces: State) -> tuple[Machine, Machine]:
    """The machine as it is to be judged, and as it would be at the trained rates."""
    judged, trained, lead = dict(machine.sensors), dict(machine.sensors), machine.lead_name
    for name, sensor in machine.sensors.items():
        rate, step = paces.get(sensor.signals[0], (sensor.rate, sensor.step))
        if sensor.rate != rate and sensor.rate >= _SLOWEST * rate and _is_single_readings(sensor):
            every = max(1, round(step * sensor.rate / rate))
            judged[name] = _changed(sensor, window=Window(length=1, step=every))
            trained[name] = _changed(sensor, rate=rate, window=Window(length=1, step=step))
        if sensor.signals[0] == next(iter(paces), None) and not machine.lead:
            lead = name
    if judged == machine.sensors:
        return machine, machine
    return _changed(machine, sensors=judged, lead=lead), _changed(
        machine, sensors=trained, lead=lead
    )


def _is_single_readings(sensor: Sensor) -> bool:
    """Whatever the rate: from 50 Hz a window would otherwise be that of a waveform."""
    return sensor.window.length in (None, 1) and not (sensor.capture or sensor.waveform)


def _changed[T: Table](table: T, **values: Any) -> T:
    """`model_copy` would keep the cached properties too."""
    fields = {name: getattr(table, name) for name in type(table).model_fields}
    return cast(
        T, type(table).model_construct(table.model_fields_set | values.keys(), **fields | values)
    )
