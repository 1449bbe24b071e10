"""What a channel's unit says that it measures."""

from enum import Enum, auto

from brinell.core.settings.mechanics import ACCELERATIONS, VELOCITIES, plain_unit

DAY = 86_400
"""Seconds."""


class Quantity(Enum):
    UNKNOWN = auto()
    TEMPERATURE = auto()
    VIBRATION = auto()
    CURRENT = auto()
    DRIVE = auto()
    """Speed, power or torque: what the machine is asked to do."""
    SETTING = auto()
    """A percentage or a frequency. It may be a demand, or may be a result."""


_CELSIUS = ("degc", "°c", "ºc", "℃", "c", "celsius")
_FAHRENHEIT = ("degf", "°f", "ºf", "℉", "f", "fahrenheit")
_KELVIN = ("k", "kelvin")
_UNITS = {
    Quantity.TEMPERATURE: (*_CELSIUS, *_FAHRENHEIT, *_KELVIN),
    # A slow value in m/s is the speed of a belt or of the wind.
    Quantity.VIBRATION: (*ACCELERATIONS, *VELOCITIES.keys() - {"m/s"}, "ge", "um", "µm", "mil"),
    Quantity.CURRENT: ("a", "ka", "amp", "amps"),
    Quantity.DRIVE: ("rpm", "1/min", "r/min", "rad/s", "w", "kw", "mw", "hp", "kva", "nm", "knm"),
    Quantity.SETTING: ("%", "percent", "hz"),
}
_QUANTITIES = {plain_unit(unit): kind for kind, units in _UNITS.items() for unit in units}


def quantity_of(unit: str) -> Quantity:
    return _QUANTITIES.get(plain_unit(unit), Quantity.UNKNOWN)


def per_kelvin(unit: str) -> float:
    """The size of one kelvin in a unit of temperature."""
    return 1.8 if plain_unit(unit) in _FAHRENHEIT else 1.0


def to_celsius(value: float, unit: str) -> float:
    zero = 273.15 if plain_unit(unit) in _KELVIN else 32.0 * (per_kelvin(unit) != 1)
    return (value - zero) / per_kelvin(unit)
