"""The plant file's lines and machines."""

import math
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from brinell.core.errors import InputError
from brinell.core.settings.drivetrain import Drivetrain
from brinell.core.settings.mechanics import SLOW_RPM, Bearing, Iso, Shaft, Tacho
from brinell.core.settings.retention import Retention
from brinell.core.settings.schema import Duration, LocalPath, Name, Port, Table, seconds
from brinell.core.settings.sensors import Bus, Channel, Sensor
from brinell.core.settings.services import Kafka, Notify, Secret, SignOn, TopicName, Url, Webhook
from brinell.core.settings.simulation import Simulation

MIN_WARMUP = 10
MAX_LOOKBACK = 32
_SNAPSHOT_SECONDS, _MACHINES_A_SECOND, _MESSAGE_BYTES = 600, 8, 100
MAX_SERIES = 1024
MAX_MACHINES = 20_000
MAX_LINES = 100
MONITOR_PORT, GATEWAY_PORT = 9810, 9910


Criticality = Literal["high", "medium", "low"]
Reduction = Literal["none", "pearson", "pca", "laplacian", "fisher", "lda"]


class Detection(Table):
    method: Annotated[str, StringConstraints(to_lower=True)] = "aad-adp"
    """A name in the registry of detectors."""
    false_alarms_per_month: float = Field(0.1, gt=0, le=1000)
    features: list[str] = Field(default_factory=list)
    """Those that name the operating condition."""
    hold: int = Field(5, ge=1)
    """The paper's t1, in windows."""
    release: int = Field(5, ge=1)
    """The paper's t2."""
    reduction: Reduction | None = None
    keep: int = Field(8, ge=1, le=64)
    """Features that a ranking keeps."""
    variance: float = Field(0.95, ge=0.5, le=0.999)
    """The share that principal components keep."""
    graph: Literal["heat", "plain"] = "heat"
    """The weights of the Laplacian score's neighbours."""


class Lstm(Table):
    enabled: bool = True
    alarm: bool = True
    hidden: int = Field(8, ge=1, le=256)
    lookback: int = Field(4, ge=1, le=MAX_LOOKBACK)
    loss: Literal["mse", "mae"] = "mse"
    handover: int = Field(20, ge=0)
    """Windows between the end of warm-up and the first forecast."""


class Component(Table):
    channels: list[Name] = Field(min_length=1)
    features: list[str] = Field(default_factory=list)


class Running(Table):
    channel: Name
    above: float = 0.0


class Machine(Table):
    sensors: dict[Name, Sensor] = Field(min_length=1, max_length=64)
    lead: str | None = None
    criticality: Criticality = "medium"
    warmup: int | str = "24h"
    model: LocalPath | None = None
    components: dict[Name, Component] = Field(default_factory=dict, max_length=64)
    running: Running | None = None
    settle: Duration = 10.0
    run_down: Duration = 10.0
    detection: Detection = Field(default_factory=Detection)
    lstm: Lstm = Field(default_factory=Lstm)
    rpm: float | str | None = None
    """The shaft's speed, or the channel that gives it."""
    tacho: Tacho | None = None
    shafts: dict[Name, Shaft] = Field(default_factory=dict, max_length=16)
    bearings: dict[Name, Bearing] = Field(default_factory=dict, max_length=32)
    iso: Iso = Field(default_factory=Iso)
    stage_model: LocalPath | None = None
    simulate: Simulation = Field(default_factory=Simulation)

    @field_validator("warmup", mode="before")
    @classmethod
    def _windows_or_duration(cls, warmup: Any) -> Any:
        if not isinstance(warmup, int):
            seconds(warmup)
        elif warmup < MIN_WARMUP:
            raise ValueError(f"a warm-up needs at least {MIN_WARMUP} windows")
        return warmup

    @field_validator("rpm", mode="before")
    @classmethod
    def _speed_or_channel(cls, rpm: Any) -> Any:
        if not (isinstance(rpm, str | None) or (type(rpm) in (int, float) and 0 < rpm < math.inf)):
            raise ValueError(f"expected a speed above 0, or a channel's name: {rpm!r}")
        return rpm

    @model_validator(mode="before")
    @classmethod
    def _slow_shafts_start_lower(cls, tables: Any) -> Any:
        given = tables if isinstance(tables, dict) else {}
        rpm, sensors = given.get("rpm"), given.get("sensors")
        if not (isinstance(rpm, int | float) and rpm < SLOW_RPM and isinstance(sensors, dict)):
            return tables
        lowered = {name: _with_default(each, velocity_from=2) for name, each in sensors.items()}
        return given | {"sensors": lowered}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in (self.lead, *self.simulate.recordings):
            if name is not None and name not in self.sensors:
                raise ValueError(f"{name!r} is not one of the sensors: {', '.join(self.sensors)}")
        names = Counter(name for sensor in self.sensors.values() for name in sensor.channels)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two sensors have a channel called {repeated[0]!r}: rename one")
        if sum(len(s.signals) * s.window.segments for s in self.sensors.values()) > MAX_SERIES:
            raise ValueError(f"a machine may have {MAX_SERIES} channels, counting each segment")
        mentions = {f"components.{key}": each.channels for key, each in self.components.items()}
        mentions["running"] = [self.running.channel] if self.running else []
        mentions["rpm"] = [self.rpm] if isinstance(self.rpm, str) else []
        mentions["simulate.quantities"] = list(self.simulate.quantities)
        signals = [name for sensor in self.sensors.values() for name in sensor.signals]
        for key, mentioned in mentions.items():
            if unknown := set(mentioned) - set(signals):
                raise ValueError(
                    f"{key} names {min(unknown)!r}, but the channels are {', '.join(signals)}"
                )
        return self

    @model_validator(mode="after")
    def _drivetrain_holds_together(self) -> Self:
        for key in ("bearings", "shafts"):
            if getattr(self, key) and self.rpm is None:
                raise ValueError(f"{key} need rpm: the shaft's speed, or the channel that gives it")
        if self.tacho and not isinstance(self.rpm, float):
            raise ValueError("with a tacho, give rpm as a number: the shaft's usual speed")
        if self.tacho and self.tacho.channel not in self.lead_sensor.signals:
            raise ValueError(f"tacho must be a channel of the lead sensor, {self.lead_name}")
        Drivetrain.of(self.shafts, self.bearings)
        return self

    @cached_property
    def drivetrain(self) -> Drivetrain:
        return Drivetrain.of(self.shafts, self.bearings)

    @cached_property
    def lead_name(self) -> str:
        """The sensor whose windows set the pace: the fastest, unless one is named."""
        return self.lead or max(self.sensors, key=lambda name: self.sensors[name].rate)

    @property
    def lead_sensor(self) -> Sensor:
        return self.sensors[self.lead_name]

    @cached_property
    def ordered_sensors(self) -> dict[str, Sensor]:
        """The order of the features: the lead sensor first."""
        return {self.lead_name: self.lead_sensor} | self.sensors

    @cached_property
    def signals(self) -> dict[str, Channel]:
        return {
            name: sensor.channels[name]
            for sensor in self.ordered_sensors.values()
            for name in sensor.signals
        }

    @cached_property
    def contexts(self) -> list[str]:
        return [name for name, channel in self.signals.items() if channel.context]

    @cached_property
    def warmup_windows(self) -> int:
        if isinstance(self.warmup, int):
            return self.warmup
        return max(MIN_WARMUP, math.ceil(seconds(self.warmup) / self.lead_sensor.period))


def _with_default(sensor: Any, **keys: Any) -> Any:
    if isinstance(sensor, Sensor):
        unset = {key: value for key, value in keys.items() if key not in sensor.model_fields_set}
        return sensor.model_copy(update=unset)
    return keys | sensor if isinstance(sensor, dict) else sensor


class Line(Table):
    machines: dict[Name, Machine] = Field(min_length=1, max_length=MAX_MACHINES)
    publish: Literal["raw", "features"] = "raw"
    processes: int = Field(1, ge=1, le=64)
    port: Port | None = None
    gateway_port: Port | None = None
    url: Url | None = None
    """Where people reach the console, for links."""

    @property
    def buses(self) -> set[str]:
        sensors = (sensor for each in self.machines.values() for sensor in each.sensors.values())
        return {sensor.bus for sensor in sensors if sensor.bus}


class Plant(Table):
    lines: dict[TopicName, Line] = Field(min_length=1, max_length=MAX_LINES)
    buses: dict[Name, Bus] = Field(default_factory=dict)
    kafka: Kafka | None = None
    webhook: Webhook | None = None
    notify: dict[TopicName, Notify] = Field(default_factory=dict, max_length=16)
    token: Secret | None = None
    read_token: Secret | None = None
    sign_on: SignOn | None = None
    retention: Retention = Field(default_factory=Retention)
    state: LocalPath = Field(Path("brinell-state"), validate_default=True)
    spool_megabytes: int = Field(2048, ge=1)
    snapshot_seconds: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _buses_exist(self) -> Self:
        for line_name, line in self.lines.items():
            for machine_name, machine in line.machines.items():
                for name, sensor in machine.sensors.items():
                    if sensor.bus is not None and sensor.bus not in self.buses:
                        raise ValueError(
                            f"lines.{line_name}.machines.{machine_name}.sensors.{name}.bus: "
                            f"add a table [buses.{sensor.bus}], or use one of {list(self.buses)}"
                        )
        return self

    def snapshot_interval(self, line: str) -> int:
        """Seconds. A snapshot writes every machine's state, so by default they are far apart."""
        machines = self.lines[line].machines.values()
        # The pause for one grows with the line, and must stay a small share of the time.
        longest = max(_SNAPSHOT_SECONDS, len(machines) // _MACHINES_A_SECOND)
        if self.snapshot_seconds or self.kafka:
            return self.snapshot_seconds or longest
        sensors = (sensor for each in machines for sensor in each.sensors.values())
        rate = sum(
            (8 * len(each.channels) * min(each.length, each.step) + _MESSAGE_BYTES) / each.period
            for each in sensors
        )
        # On one box the spool must hold all that came since the third newest snapshot.
        return max(1, min(longest, int(self.spool_megabytes * 2**20 / rate / 5)))

    def sensors_on(self, bus: str) -> dict[tuple[str, str, str], Sensor]:
        """By line, machine and name."""
        return {
            (line, machine, name): sensor
            for line, tables in self.lines.items()
            for machine, settings in tables.machines.items()
            for name, sensor in settings.sensors.items()
            if sensor.bus == bus
        }

    def port(self, line: str, gateway: bool = False) -> int:
        """Its own, or else one more for each line before it."""
        own = self.lines[line].gateway_port if gateway else self.lines[line].port
        return own or (GATEWAY_PORT if gateway else MONITOR_PORT) + list(self.lines).index(line)

    def line_of(self, machine: str, line: str | None) -> str:
        lines = [self.choose_line(line)] if line else self.lines
        found = [name for name in lines if machine in self.lines[name].machines]
        if not found:
            names = dict.fromkeys(each for name in lines for each in self.lines[name].machines)
            raise InputError(
                f"the plant has no machine {machine!r}. It has {', '.join(names):.1000}"
            )
        if found[1:]:
            raise InputError(f"several lines have a machine {machine!r}: give --line")
        return found[0]

    def choose_line(self, name: str | None) -> str:
        if name is None and len(self.lines) == 1:
            return next(iter(self.lines))
        if name is None or name not in self.lines:
            raise InputError(f"choose a line with --line: the plant has {', '.join(self.lines)}")
        return name
