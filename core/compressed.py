"""A quick and small pickle of a snapshot, for Bytewax, which stores only pickles."""

import io
import pickle
import threading
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType
from typing import Any

import numpy as np
import zstandard

from brinell.core.records import State


class Compressed:
    """It unpickles as the plain state itself, so whatever reads a snapshot need not know of it.

    Only the bytes are kept, since Bytewax gathers every machine's snapshot before it writes any.
    """

    def __init__(self, state: State) -> None:
        _ArrayPickler(plain := io.BytesIO(), protocol=5).dump(state)
        packed = _compressor(threading.get_ident()).compress(plain.getbuffer())
        self._data = bytes(memoryview(packed))  # `packed` still has room for the plain size.

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_Decompressing(self._data),)


@dataclass(frozen=True)
class _Decompressing:
    data: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return zstandard.decompress, (self.data,)


@cache
def _compressor(thread: int) -> zstandard.ZstdCompressor:
    """One takes longer to make than to use, and serves only one thread."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def _reduce_array(array: Any) -> tuple[Any, ...]:
    """NumPy's own way takes three times as long, and a snapshot holds dozens of small arrays."""
    return np.ndarray, (array.shape, array.dtype, bytearray(array.tobytes()))


class _ArrayPickler(pickle.Pickler):
    dispatch_table = MappingProxyType({np.ndarray: _reduce_array})
