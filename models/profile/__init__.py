"""A machine as the operators know it: its settings, its columns and any pretrained model."""

import json
from dataclasses import dataclass, field
from functools import cached_property

from brinell.core.records import Arrays, Floats, Rows, State
from brinell.core.settings.plant import Machine
from brinell.core.settings.sensors import Sensor
from brinell.models.detectors.reduced import chosen_reduction
from brinell.models.features.editions import edition_of
from brinell.models.features.layout import Column, Layout, checksum, feature_layout
from brinell.models.groups import FeatureGroup, plan_groups
from brinell.models.profile.kind import kind_of

_OF_A_SENSOR = {"rate", "waveform", "wavelet", "levels", "bands", "velocity_from"}
_OF_A_CHANNEL = {"unit", "scale", "offset", "context"}


@dataclass(frozen=True)
class Pretrained:
    detection: State = field(default_factory=dict)
    lstm: Arrays = field(default_factory=dict)
    checksum: int = 0


@dataclass(frozen=True)
class Profile:
    line: str
    name: str
    machine: Machine
    pretrained: Pretrained = field(default_factory=Pretrained)
    stage_model: State = field(default_factory=dict)
    turn: float = 0.0
    """Its place in its line, from 0 to 1. Work that recurs is put off by this share of its period,
    or all of a line's machines would do it in the same moment."""
    first_of_kind: "dict[str, Profile]" = field(default_factory=dict, repr=False, compare=False)
    """One table for all of a line's profiles, so that like machines keep one layout among them."""

    @cached_property
    def kind(self) -> str:
        return kind_of(self.machine)

    @cached_property
    def layout(self) -> Layout:
        first = self.first_of_kind.setdefault(self.kind, self)
        return Layout(self.machine) if first is self else first.layout

    @cached_property
    def groups(self) -> tuple[FeatureGroup, list[FeatureGroup]]:
        first = self.first_of_kind.setdefault(self.kind, self)
        return plan_groups(self.name, self.machine, self.layout) if first is self else first.groups

    @cached_property
    def judged_series(self) -> list[str]:
        """Each channel that is not a context, or each segment of it."""
        levels = (self.layout.columns[index] for index in self.layout.levels)
        return [each.series for each in levels if each.channel not in self.machine.contexts]

    @property
    def forecasts(self) -> bool:
        return self.machine.lstm.enabled and bool(self.layout.rwe_bands)

    def evidence(self, rows: Rows, row: int) -> dict[str, Floats] | None:
        samples, names = rows.samples(row), self.machine.lead_sensor.signals
        return None if samples is None else dict(zip(names, samples, strict=True))

    @property
    def _first_edition(self) -> list[Column]:
        return [column for column in self.layout.columns if edition_of(column.feature) == 1]

    @cached_property
    def meaning(self) -> int:
        """Changes when a trained model would no longer apply."""
        operating, health = self.groups
        sensors = self.machine.ordered_sensors.values()
        places = {column.plain_name: place for place, column in enumerate(self._first_edition)}
        keys = [places.get(column.plain_name, column.plain_name) for column in self.layout.columns]
        return checksum(
            [column.plain_name for column in self._first_edition],
            [[each.rate, each.length, each.wavelet, each.is_waveform] for each in sensors],
            [[[keys[i] for i in g.select.columns], g.spec.hold] for g in (operating, *health)],
            self.machine.contexts,
            self.machine.detection.method,
            chosen_reduction(self.machine.detection),
        )

    @cached_property
    def columns(self) -> int:
        """Changes when one machine's windows could not stand for another's."""
        sensors = self.machine.ordered_sensors.values()
        return checksum(
            [[column.plain_name, column.unit] for column in self._first_edition],
            [[each.rate, each.length, each.wavelet] for each in sensors],
        )

    @cached_property
    def fingerprint(self) -> int:
        """Changes when stored state would no longer apply."""
        layouts = [[name, feature_layout(s)] for name, s in self.machine.ordered_sensors.items()]
        return checksum(layouts, self.meaning, self.pretrained.checksum)

    @cached_property
    def settings(self) -> str:
        """What gives stored rows and learning their meaning. It is stored with them, as JSON."""
        machine = self.machine
        tables = {
            "sensors": {name: _sensor_settings(each) for name, each in machine.sensors.items()},
            "lead": machine.lead_name,
            **machine.model_dump(include={"rpm", "tacho"}),
            "components": {name: each.model_dump() for name, each in machine.components.items()},
            "detection": machine.detection.model_dump(include={"method", "reduction", "features"}),
        }
        return json.dumps({"machine": tables, "model": self.pretrained.checksum})

    @classmethod
    def from_settings(cls, settings: str) -> "Profile":
        stored = json.loads(settings)
        machine = Machine.model_validate(stored["machine"])
        return cls("", "", machine, Pretrained(checksum=stored["model"]))


def _sensor_settings(sensor: Sensor) -> State:
    window = sensor.window.model_dump(include={"counter", "trigger", "segments"})
    window |= {"length": sensor.length, "step": None if sensor.window.marker else sensor.step}
    channels = {
        name: each.model_dump(include=_OF_A_CHANNEL, exclude_defaults=True)
        for name, each in sensor.channels.items()
    }
    return sensor.model_dump(include=_OF_A_SENSOR) | {"window": window, "channels": channels}


Profiles = dict[str, Profile]
