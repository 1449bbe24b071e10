"""Messages as bytes. docs/formats.md gives the layout."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brinell.core.records import SECOND, Block, Features, Ints, Measured, Packet, Spectra
from brinell.core.settings.sensors import Sensor
from brinell.models.features.editions import widen
from brinell.models.features.layout import feature_layout, sample_layout
from brinell.models.profile import Profiles

VERSION = 1
MAX_PAYLOAD = 2**19
"""Half of what a Kafka broker accepts by default."""

MAX_MESSAGE = 2**20
MAX_PARTS = 128

REASONS = ("malformed", "oversized", "version", "unknown_sensor", "layout", "late")

_HEADER = struct.Struct("<BBBBIIQqIH")
_SAMPLES, _FEATURES, _SPECTRA, _PACKET = range(4)
_TYPES: tuple[np.dtype[Any], ...] = tuple(map(np.dtype, ("<i2", "<u2", "<f4", "<f8")))
_TIME, _LATEST = np.dtype("<i8"), 2**63 - 2**40


class RejectedError(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class _Stream:
    machine: str
    sensor: str
    period: float
    layouts: tuple[int, int, int]
    widths: tuple[int, int, int]
    editions: Ints
    earlier_widths: dict[int, int]
    """Of the features that an older gateway sends, by their checksum."""


def _stream(machine: str, name: str, sensor: Sensor, editions: Ints) -> _Stream:
    newest = int(editions.max())
    return _Stream(
        machine,
        name,
        SECOND / sensor.rate,
        (sample_layout(sensor), feature_layout(sensor, newest), sample_layout(sensor)),
        (len(sensor.channels), len(editions), len(sensor.signals)),
        editions,
        {feature_layout(sensor, n): int((editions <= n).sum()) for n in range(1, newest)},
    )


def _name(machine: str, sensor: str) -> bytes:
    return f"{machine}\0{sensor}".encode()


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE:
        raise RejectedError("oversized", f"{len(payload)} bytes, where {MAX_MESSAGE} may come")


def encode_command(machine: str, origin: int, number: int, packed: bytes) -> list[bytes]:
    name, starts = _name(machine, ""), range(0, len(packed), MAX_PAYLOAD)
    payloads = []
    for part, start in enumerate(starts):
        data, place = packed[start : start + MAX_PAYLOAD], part * 2**16 + len(starts)
        header = _HEADER.pack(
            VERSION, _PACKET, 2, 0, place, origin, number, 0, len(data), len(name)
        )
        payloads.append(header + name + data)
    return payloads


def renamed(payload: bytes, machine: str) -> bytes:
    """The same message, of another machine."""
    *fields, length = _HEADER.unpack_from(payload)
    name, body = payload[_HEADER.size :][:length], payload[_HEADER.size + length :]
    name = _name(machine, name.partition(b"\0")[2].decode())
    return _HEADER.pack(*fields, len(name)) + name + body


class Codec:
    """For one line. A checksum in each message proves that both ends read the sensor alike."""

    def __init__(self, profiles: Profiles) -> None:
        self._machines = {_name(machine, ""): machine for machine in profiles}
        self._streams = {
            _name(machine, name): _stream(
                machine, name, sensor, profile.layout.sensor_editions[name]
            )
            for machine, profile in profiles.items()
            for name, sensor in profile.machine.sensors.items()
        }

    def split(self, message: Measured) -> Iterator[Measured]:
        """Parts that each fit a payload."""
        if isinstance(message, Spectra):
            yield message
            return
        if isinstance(message, Features):
            step = max(1, MAX_PAYLOAD // (message.values[0].nbytes + 16))
            for at in range(0, len(message.time), step):
                span = slice(at, at + step)
                time, end, values = message.time[span], message.end[span], message.values[span]
                yield replace(message, time=time, end=end, values=values)
            return
        period = self._streams[_name(message.machine, message.sensor)].period
        step = max(1, MAX_PAYLOAD // message.samples[:, 0].nbytes)
        for at in range(0, message.samples.shape[1], step):
            yield replace(
                message,
                time=message.time + round(at * period),
                samples=message.samples[:, at : at + step],
                after_gap=message.after_gap and not at,
            )

    def encode(self, message: Measured) -> bytes:
        name = _name(message.machine, message.sensor)
        if isinstance(message, Block):
            kind, gap, time = _SAMPLES, message.after_gap, message.time
            count, arrays = message.samples.shape[1], [message.samples]
        elif isinstance(message, Spectra):
            kind, gap, time = _SPECTRA, False, message.time
            scale = np.append(message.resolution, message.bands).astype("<f8")
            count, arrays = message.values.shape[2], [scale, message.values]
        else:
            kind, gap, time = _FEATURES, False, int(message.time[0])
            count, arrays = len(message.time), [message.time, message.end, message.values]
        kinds = (
            VERSION,
            kind,
            _TYPES.index(arrays[-1].dtype),
            gap,
            self._streams[name].layouts[kind],
        )
        header = _HEADER.pack(*kinds, message.origin, message.sequence, time, count, len(name))
        return b"".join([header, name, *(array.tobytes() for array in arrays)])

    def decode(self, payload: bytes) -> Measured | Packet:
        """The arrays are views of the payload."""
        check_size(payload)
        if len(payload) < _HEADER.size:
            raise RejectedError("malformed", f"{len(payload)} bytes are too few for a header")
        version, kind, code, gap, layout, origin, sequence, time, count, name_length = (
            _HEADER.unpack_from(payload)
        )
        if version != VERSION:
            raise RejectedError(
                "version", f"the first byte is {version}, not Brinell's format version {VERSION}"
            )
        if kind > _PACKET or not (2 if kind else 0) <= code < len(_TYPES) or gap > 1 or not count:
            raise RejectedError("malformed", "the header's kind, type, flags or count is not valid")
        start = _HEADER.size + name_length
        name = payload[_HEADER.size : start]
        if kind == _PACKET and name in self._machines:
            part, parts = divmod(layout, 2**16)
            if len(payload) != start + count or not part < parts <= MAX_PARTS:
                raise RejectedError("malformed", "a command's length or part is not valid")
            return Packet(self._machines[name], origin, sequence, part, parts, payload[start:])
        stream = self._streams.get(name) if kind != _PACKET else None
        if stream is None:
            shown = name[:400].decode(errors="replace").replace("\0", "/")
            raise RejectedError("unknown_sensor", f"this line has no sensor {shown!r}")
        dtype, width = _TYPES[code], stream.widths[kind]
        if kind == _FEATURES and layout in stream.earlier_widths:
            width = stream.earlier_widths[layout]
        elif layout != stream.layouts[kind]:
            raise RejectedError(
                "layout",
                f"the sender's plant file gives {stream.machine}/{stream.sensor} other channels, "
                "scales, rate or windows than this one",
            )
        size = start + count * width * dtype.itemsize
        if kind:
            size += 16 * count if kind == _FEATURES else size - start + 8 + 16 * width
        if len(payload) != size:
            raise RejectedError("malformed", f"expected {size} bytes, but got {len(payload)}")

        if kind == _SAMPLES:
            if not 0 <= time < _LATEST - count * stream.period:
                raise RejectedError("malformed", f"the time {time} is out of range")
            samples = np.ndarray((width, count), dtype, payload, start)
            return Block(stream.machine, stream.sensor, time, samples, gap == 1, origin, sequence)
        if kind == _SPECTRA:
            scale = np.ndarray(1 + 2 * width, "<f8", payload, start)
            values = np.ndarray((2, width, count), dtype, payload, start + scale.nbytes)
            if not (1e-6 < scale[0] < 1e6 and 0 <= time < _LATEST and np.isfinite(scale).all()):
                raise RejectedError("malformed", "a spectrum's time or frequencies are not valid")
            facts = time, values, float(scale[0]), scale[1:].reshape(width, 2), origin, sequence
            return Spectra(stream.machine, stream.sensor, *facts)
        if max(struct.unpack_from(f"<{2 * count}Q", payload, start)) >= _LATEST:
            raise RejectedError("malformed", "a window's time is out of range")
        values = widen(
            np.ndarray((count, width), dtype, payload, start + 16 * count), stream.editions
        )
        times = np.frombuffer(payload, _TIME, count, start)
        ends = np.frombuffer(payload, _TIME, count, start + 8 * count)
        return Features(stream.machine, stream.sensor, times, ends, values, None, origin, sequence)
