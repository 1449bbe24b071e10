"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning."""
    options: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return cast(F, numba.njit(cache=True, nogil=True, **options)(function))
