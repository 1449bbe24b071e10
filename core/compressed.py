"""A quick and small pickle of a snapshot, for Bytewax, which stores only pickles."""

import io
import pickle
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import zstandard

from brinell.core.records import State


@dataclass(frozen=True)
class Compressed:
    """It unpickles as the plain state itself, so whatever reads a snapshot need not know of it."""

    state: State

    def __reduce__(self) -> tuple[Any, ...]:
        pickler = _ArrayPickler(plain := io.BytesIO(), protocol=5)
        pickler.dump(self.state)
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        return pickle.loads, (_Decompressing(compressor.compress(plain.getbuffer())),)


@dataclass(frozen=True)
class _Decompressing:
    data: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return zstandard.decompress, (self.data,)


def _reduce_array(array: Any) -> tuple[Any, ...]:
    """NumPy's own way takes three times as long, and a snapshot holds dozens of small arrays."""
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()))


class _ArrayPickler(pickle.Pickler):
    dispatch_table = MappingProxyType({np.ndarray: _reduce_array})
