"""A spool's newest messages, in a plain file beside it until they are committed together.

Syncing it writes a page or two, where a commit writes many. It is written over from its start after
each commit, so its size and blocks seldom change.
"""

import json
import os
import struct
import time
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import zstandard

Messages = list[tuple[str, bytes]]
"""Each a machine and a payload."""
Numbers = dict[tuple[str, str], int]
"""The last sequence number, by machine and sensor."""

SYNC_SECONDS = 1
_sync_data = getattr(os, "fdatasync", os.fsync)  # macOS has only the second.
_HEADER = struct.Struct("<II")
"""A batch's length and checksum. The checksum begins from a key that says which commit it follows,
so nothing that is left from before passes."""


def path_beside(spool: Path) -> Path:
    return spool.with_name(f"{spool.name}-recent")


def recover(path: Path, key: bytes) -> Iterator[tuple[Messages, Numbers]]:
    """The batches that were written whole under this key."""
    file, checksum = BytesIO(path.read_bytes() if path.exists() else b""), zlib.crc32(key)
    stream = zstandard.ZstdDecompressor().decompressobj()
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        length, expected = _HEADER.unpack(header)
        checksum = zlib.crc32(block := file.read(length), checksum)
        if not length or checksum != expected:
            return
        text, _, payloads = stream.decompress(block).partition(b"\n")
        (sizes, numbers), body = json.loads(text), BytesIO(payloads)
        messages = [(machine, body.read(size)) for machine, size in sizes]
        yield messages, {(machine, sensor): last for machine, sensor, last in numbers}


class RecentFile:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        self._stream: zstandard.ZstdCompressionObj | None = None
        self._offset = self._checksum = self._synced_bytes = 0
        self._synced_at = time.monotonic()

    def begin(self, key: bytes) -> None:
        self._stream = zstandard.ZstdCompressor(level=1).compressobj()
        self._offset, self._synced_bytes, self._checksum = 0, 0, zlib.crc32(key)

    def add(self, messages: Messages, numbers: Numbers) -> bool:
        """False if the disk did not take them. It then takes no more until it begins again."""
        stream, self._stream = self._stream, None
        if not stream:
            return False
        sizes = [(machine, len(payload)) for machine, payload in messages]
        text = json.dumps([sizes, [(*key, last) for key, last in numbers.items()]])
        block = stream.compress(b"".join([text.encode(), b"\n", *(each[1] for each in messages)]))
        block += stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        self._checksum = zlib.crc32(block, self._checksum)
        batch = _HEADER.pack(len(block), self._checksum) + block
        try:
            if os.pwrite(self._file, batch, self._offset) < len(batch):
                return False
        except OSError:
            return False
        self._stream, self._offset = stream, self._offset + len(batch)
        return True

    def sync(self, after_seconds: float) -> bool:
        """Unless that was done so lately. False if it failed, with the same effect as in `add`."""
        now = time.monotonic()
        if self._synced_bytes < self._offset and now - self._synced_at >= after_seconds:
            try:
                _sync_data(self._file)
            except OSError:
                self._stream = None
                return False
            self._synced_bytes, self._synced_at = self._offset, now
        return True

    def close(self) -> None:
        os.close(self._file)
