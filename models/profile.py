"""A machine as the operators know it: its settings, its columns and any pretrained model."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from brinell.core.plant import Machine
from brinell.models.detector import Arrays, Task
from brinell.models.layout import Layout, checksum, feature_layout
from brinell.models.view import View


@dataclass(frozen=True)
class Pretrained:
    detector: Arrays = field(default_factory=dict)
    lstm: Arrays = field(default_factory=dict)
    checksum: int = 0


@dataclass(frozen=True)
class Profile:
    line: str
    name: str
    machine: Machine
    pretrained: Pretrained = field(default_factory=Pretrained)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.machine)

    @cached_property
    def view(self) -> View:
        return View(self.layout)

    @property
    def task(self) -> Task:
        sensor = self.machine.lead_sensor
        hold = 2 + math.ceil(sensor.length / sensor.step)
        return Task(self.machine.detection, sensor.period, hold, self.view.logarithmic)

    @property
    def forecasts(self) -> bool:
        return self.machine.lstm.enabled and bool(self.layout.rwe_bands)

    @cached_property
    def fingerprint(self) -> int:
        """Changes when stored learning would no longer apply."""
        sensors = self.machine.ordered_sensors
        return checksum(
            [[name, feature_layout(sensor)] for name, sensor in sensors.items()],
            self.layout.meaning,
            self.machine.detection.method,
            self.pretrained.checksum,
        )


Profiles = dict[str, Profile]
