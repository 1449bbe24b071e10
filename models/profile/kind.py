"""Which machines are alike in all that bears on a verdict."""

import sys

from brinell.core.settings.plant import Machine
from brinell.core.settings.sensors import Channel, Sensor

_EACH_ITS_OWN = {"sensors", "model", "criticality", "simulate", "rpm", "shafts", "bearings"}
_OF_A_SENSOR = Sensor.model_fields.keys() - {"channels", "bus", "tags"}
_OF_A_CHANNEL = Channel.model_fields.keys() - {"missing", "field", "tag"}


def kind_of(machine: Machine) -> str:
    """Every setting but those that a cohort's shared steps never read, such as addresses."""
    sensors = [
        (
            name,
            sensor.model_dump(include=_OF_A_SENSOR),
            [
                (key, each.model_dump(include=_OF_A_CHANNEL))
                for key, each in sensor.channels.items()
            ],
        )
        for name, sensor in machine.ordered_sensors.items()
    ]
    speed = machine.rpm if isinstance(machine.rpm, str) else bool(machine.rpm)
    asked_for_iso = "iso" in machine.model_fields_set
    return sys.intern(
        repr((machine.model_dump(exclude=_EACH_ITS_OWN), sensors, speed, asked_for_iso))
    )
