"""Compiled kernels on disk, each in a file that is named after everything it was compiled from.

Numba's own cache looks only at a kernel's file, so it keeps running the old code of a kernel or a
constant from another file. It also numbers its files through a shared index, which two processes
that compile at once can mix up.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import EnumType
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.nrt import rtsys
from numba.extending import is_jitted
from numba.misc.appdirs import AppDirs


def folders() -> list[Path]:
    """All are read, and the first that allows it is written."""
    beside_code = Path(__file__).parent.parent / "__pycache__"
    own = Path(AppDirs("brinell", appauthor=False).user_cache_dir)
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return [each / "kernels" for each in ([Path(chosen)] if chosen else [beside_code, own])]


_listeners: list[Callable[[str], None]] = []
if sys.platform == "linux":  # They may print, and a lock that was held at the fork stays held.
    os.register_at_fork(after_in_child=_listeners.clear)


@contextmanager
def telling(listener: Callable[[str], None]) -> Iterator[None]:
    """Within it, `listener` hears the name of each kernel that is not on disk yet."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class KernelCache(NullCache):
    """Takes the place of a kernel's own cache. Of processes that lack a kernel, one compiles it."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._compile, self._locks = kernel, kernel.compile, ExitStack()
        kernel._cache, kernel.compile = self, self._compile_and_unlock

    def _compile_and_unlock(self, sig: Any) -> Any:
        with global_compiler_lock, self._locks:
            return self._compile(sig)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context)
        if not (stored := _read(name)):
            for listener in _listeners:
                listener(self._kernel.__name__)
            self._lock(name)
            if not (stored := _read(name)):
                return None
        # Numba's own cache would first load all that the compiler knows, in a third of a second.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *stored)

    def _lock(self, name: str) -> None:
        from filelock import FileLock

        for folder in folders():
            with suppress(OSError):
                self._locks.enter_context(FileLock(folder / "locks" / name))
                return

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        name, stored = self._file_name(sig, cres.target_context), serialize.dumps(cres._reduce())
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    with Path(scratch, name).open("wb") as file:
                        file.write(stored)
                        file.flush()
                        os.fsync(file.fileno())
                    Path(scratch, name).replace(folder / name)
                return

    def _file_name(self, sig: Any, target_context: Any) -> str:
        tools = sys.version_info[:2], numba.__version__, np.__version__
        processor = target_context.codegen().magic_tuple()
        made_from = (self._kernel, tuple(getattr(sig, "args", sig)), tools, processor)
        described = "\n".join(_describe(made_from, set()))
        return f"{self._kernel.__name__}-{hashlib.sha256(described.encode()).hexdigest()[:32]}"


def _read(name: str) -> Any:
    for folder in folders():
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads((folder / name).read_bytes())
    return None


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """All that compiled code can take from a value, in words that are the same in every process."""
    if is_jitted(value):
        yield from _describe((sorted(value.targetoptions.items()), value.py_func), seen)
    elif isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
        if value not in seen and value.__module__.partition(".")[0] not in ("numpy", "numba"):
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            yield from _describe((value.__code__, value.__defaults__, cells, _globals(value)), seen)
    elif isinstance(value, CodeType):
        arguments = value.co_varnames[: value.co_argcount]
        yield from _describe((value.co_code, value.co_names, arguments, value.co_consts), seen)
    elif isinstance(value, tuple | list | set | frozenset):
        yield f"{len(value)} of {getattr(value, '_fields', 'a sequence')}"
        for each in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
            yield from _describe(each, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, EnumType):
        yield repr(list[Any](value))
    elif isinstance(value, type):
        yield f"{value!r} {getattr(value, '_fields', '')} {getattr(value, '_field_defaults', '')}"
    elif isinstance(value, numba.types.Type):
        # The name of a named tuple's type does not give its fields, nor an enum's its members.
        yield str(value)
        parts = [getattr(value, name, None) for name in ("instance_class", "types", "dtype")]
        yield from _describe(parts, seen)
    elif wrapped := getattr(value, "__wrapped__", None):
        yield from _describe(wrapped, seen)
    else:
        yield repr(value)


def _globals(function: FunctionType) -> list[tuple[str, Any]]:
    """Those that it names, also as `module.name`. Numba compiles their values in."""
    names, found = _names(function.__code__), []
    spaces = [function.__globals__]
    for space in spaces:
        for name in sorted(names & space.keys()):
            found.append((name, value := space[name]))
            if isinstance(value, ModuleType) and value.__name__.startswith("brinell."):
                spaces += [] if any(vars(value) is each for each in spaces) else [vars(value)]
    return found


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
