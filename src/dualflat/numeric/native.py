"""Machine code for a kernel, from Numba or from its cache. Nothing else imports Numba."""

import logging
import pickle
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, registry

from dualflat.numeric.rebinding import Rebinder, is_helper

# "contract" allows fused multiply-adds. No flag that assumes finite values belongs here.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,  # nothing is called from C, and a wrapper takes time to compile
}
_CUT_SHORT = EOFError, pickle.UnpicklingError  # by a crash or a full disk

_log = logging.getLogger("dualflat.compiling")
_rebinder = Rebinder(
    lambda copy, options: numba.njit(no_cpython_wrapper=True, **_OPTIONS | options)(copy), {}
)


class NotCached(Exception):
    pass


def build(function: Any, arguments: Sequence[Any], may_compile: bool = True) -> Any:
    """The function for these argument types and no others."""
    copy = _rebinder.copy(function)
    # Numba sees edits to a kernel's own file only. Its cache goes by name, so naming the kernel
    # after its helpers' files makes an edit to one of those compile it afresh.
    files = sorted(_helper_files(function))
    digest = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
    copy.__qualname__ = f"{function.__name__}_{digest:08x}"
    compiled = numba.njit(**_OPTIONS)(copy)
    compiled._cache = _Caches(copy, may_compile)
    compiled.compile(tuple(map(_numba_type, arguments)))
    compiled.disable_compile()
    return compiled


def target() -> str:
    """The processor that code is made for. A cache serves no other."""
    return registry.cpu_target.target_context.codegen().magic_tuple()[1]


def _numba_type(argument: Any) -> Any:
    if not isinstance(argument, tuple):
        return numba.from_dtype(argument)
    ndim, dtype, is_output = argument
    return numba.types.Array(numba.from_dtype(dtype), ndim, "C", readonly=not is_output)


def _helper_files(function: Any) -> set[str]:
    files: set[str] = set()
    waiting = [function]
    while waiting:
        for helper in filter(is_helper, list(waiting.pop().__globals__.values())):
            if helper.__code__.co_filename not in files:
                files.add(helper.__code__.co_filename)
                waiting.append(helper)
    return files


class _ForReading:
    def ensure_cache_path(self) -> None:
        pass


class _Prefilled(caching.FunctionCache):
    """Numba passes over a folder that it cannot write to, such as a container image's."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = [
            type(locator.__name__, (_ForReading, locator), {})
            for locator in (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator)
        ]


class _Caches(caching.NullCache):
    """Reads a cache that was filled in advance, or else Numba's own. Neither need exist."""

    def __init__(self, function: Any, may_compile: bool) -> None:
        self._name, self._may_compile = function.__name__, may_compile
        self._prefilled = self._own = caching.NullCache()
        with suppress(RuntimeError):  # there is no source file
            self._prefilled = _Prefilled(function)
        with suppress(RuntimeError):  # or no folder that can be written to
            self._own = caching.FunctionCache(function)

    @property
    def cache_path(self) -> str | None:
        return self._own.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        for cache in self._prefilled, self._own:
            with suppress(OSError, *_CUT_SHORT):
                if (found := cache.load_overload(signature, context)) is not None:
                    return found
        if not self._may_compile:
            raise NotCached
        _log.info("compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # the disk is full
            try:
                self._own.save_overload(signature, result)
            except _CUT_SHORT:
                self._own.flush()
                self._own.save_overload(signature, result)
