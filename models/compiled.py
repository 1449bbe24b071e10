"""How every Numba kernel is compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import config

F = TypeVar("F", bound=Callable[..., Any])

# Numba checks only a kernel's own file, and would go on running the old code of what it calls.
# So each state of the sources gets a cache of its own.
_HERE = Path(__file__).parent
_SOURCES = [*sorted(_HERE.glob("*.py")), _HERE.parent / "core" / "records.py"]
_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))
_settings: Any = config
_settings.CACHE_DIR = str(
    Path(_settings.CACHE_DIR or _HERE / "__pycache__") / f"kernels-{_STAMP:x}"
)


def compiled(function: F) -> F:
    """Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning."""
    options: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return cast(F, numba.njit(cache=True, nogil=True, **options)(function))


def exactly(function: F) -> F:
    """In the order written, so that a result cannot depend on its place in a vector."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
