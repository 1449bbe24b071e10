"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

from brinell.models.numerics.kernel_cache import KernelCache


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning."""
    return _kernel(function, fastmath={"reassoc", "contract"})


def unallocating[F: Callable[..., Any]](function: F) -> F:
    """As `compiled`, for a kernel that makes no array and returns none.

    It counts no references, which for short slices costs as much as the arithmetic.
    """
    return _kernel(function, fastmath={"reassoc", "contract"}, _nrt=False)


def exactly[F: Callable[..., Any]](function: F) -> F:
    """In the order written, so that a result cannot depend on its place in a vector."""
    return _kernel(function, fastmath=False)


def exactly_unallocating[F: Callable[..., Any]](function: F) -> F:
    return _kernel(function, fastmath=False, _nrt=False)


def _kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # `fastmath` and `_nrt` are always said, or they would come from whichever kernel calls first.
    usual: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}
    kernel: Any = numba.njit(**usual | options)(function)
    if numba.extending.is_jitted(kernel):
        KernelCache(kernel)
    return cast(F, kernel)
