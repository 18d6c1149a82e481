"""Numba compilation: on first use, for one signature, cached on disk."""

import functools
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# "contract" allows fused multiply-adds. No flag that assumes finite values belongs here.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,  # nothing is called from C, and a wrapper takes time to compile
}


def reads(ndim: int, dtype: Any = types.float64) -> Any:
    """The type of a contiguous input. Writable arrays pass as read-only with no recompile."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(ndim: int, dtype: Any = types.float64) -> Any:
    return types.Array(dtype, ndim, "C")


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)


def summing(function: Callable[P, R]) -> Callable[P, R]:
    """A helper whose sums may be regrouped, without which they cannot vectorise."""
    options = OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return numba.njit(no_cpython_wrapper=True, **options)(function)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A helper that must become part of its caller's loop, for that to vectorise."""
    build = numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)
    return build(function)


def kernel(*arguments: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a function, when it is first called, for these argument types and no others."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        build = functools.partial(numba.njit, [arguments], **OPTIONS)
        compiled = _on_first_use(build, function)

        @functools.wraps(function)
        def call(*args: Any) -> R:
            return compiled()(*args)

        return cast(Callable[P, R], call)

    return decorate


def either_precision(arguments: Callable[[Any], tuple[Any, ...]]) -> Callable[[F], F]:
    """A kernel for float32 and for float64, chosen by the dtype of its first argument."""

    def decorate(function: F) -> F:
        single, double = (kernel(*arguments(t))(function) for t in (types.float32, types.float64))

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return (single if args[0].itemsize == 4 else double)(*args)

        return cast(F, call)

    return decorate


def elementwise(function: Callable[..., float]) -> Callable[..., Any]:
    """Turn a function of up to four floats into a broadcasting function of arrays.

    One of Numba's ufuncs would compile its loop again in every process, which takes 25 ms.
    """
    count = function.__code__.co_argcount
    # Numba caches no closure over a function, so each loop gets its formula as a global.
    known = function.__globals__ | {"_formula": helper(function), "_count": count}
    loop = FunctionType(_each.__code__, known | {"__name__": __name__}, function.__name__)
    compiled, unused = kernel(*[reads(1)] * 4, writes(1))(loop), [np.zeros(1)] * (4 - count)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        arrays = [np.asarray(x, dtype=float) for x in args]
        out = np.empty(arrays[0].shape if count == 1 else np.broadcast(*arrays).shape)
        compiled(
            *[x.ravel() if x.size == 1 else _flat(x, out) for x in arrays], *unused, out.ravel()
        )
        return out[()]

    return call


_formula: Any
_count: int


def _each(a: Any, b: Any, c: Any, d: Any, out: Any) -> None:
    steps = len(a) > 1, len(b) > 1, len(c) > 1, len(d) > 1
    for i in range(len(out)):
        values = a[i * steps[0]], b[i * steps[1]], c[i * steps[2]], d[i * steps[3]]
        out[i] = _formula(*values[:_count])  # noqa: F821


def over_pairs(loop: Callable[[Any, Any, Any], None]) -> Callable[[Any, Any], Any]:
    """Turn a loop over flat p, q and out into a broadcasting function of p and q.

    Such a loop can vectorise, which is six times faster than `elementwise`.
    """
    compiled = kernel(reads(1), reads(1), writes(1))(loop)

    @functools.wraps(loop)
    def call(p: Any, q: Any) -> Any:
        p, q = np.asarray(p, dtype=float), np.asarray(q, dtype=float)
        out = np.empty(p.shape if p.shape == q.shape else np.broadcast(p, q).shape)
        compiled(_flat(p, out), _flat(q, out), out.ravel())
        return out[()]

    return call


def _flat(x: Any, out: Any) -> Any:
    if x.shape == out.shape:
        return x.ravel()
    whole = np.empty(out.shape)
    whole[...] = x
    return whole.ravel()


def _on_first_use(build: Callable[..., Any], function: Callable[..., Any]) -> Callable[[], Any]:
    @functools.cache
    def compiled() -> Any:
        # Numba sees edits to a kernel's own file only. Its cache goes by name, so naming the
        # kernel after its helpers' files makes an edit to one of those compile it afresh.
        used = (getattr(value, "py_func", None) for value in list(function.__globals__.values()))
        files = sorted({helper.__code__.co_filename for helper in used if helper})
        digest = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
        function.__qualname__ = f"{function.__name__}_{digest:08x}"
        try:
            try:
                return build(cache=True)(function)
            except (EOFError, pickle.UnpicklingError):  # a crash or a full disk cut a file short
                FunctionCache(function).flush()
                return build(cache=True)(function)
        except (RuntimeError, OSError):  # no writable cache directory, or a full one
            return build(cache=False)(function)

    return compiled
