"""Kernels: loops that Numba compiles on first use, for one signature, and caches on disk."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import numpy as np

from dualflat.numeric import interpreted
from dualflat.numeric.rebinding import HELPERS

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

KERNELS: list["Kernel"] = []  # of the modules that have been imported
_CALL_STEPS = 100  # what an interpreted call costs before its first loop

_building = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a child would inherit Numba's locks, held for ever
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


class ArrayType(NamedTuple):
    ndim: int
    dtype: Any
    is_output: bool


def reads(ndim: int, dtype: Any = np.float64) -> ArrayType:
    """The type of a contiguous input. Writable arrays pass as read-only with no recompile."""
    return ArrayType(ndim, dtype, False)


def writes(ndim: int, dtype: Any = np.float64) -> ArrayType:
    return ArrayType(ndim, dtype, True)


def helper(function: F) -> F:
    """Mark a function that only kernels call. They must call it by a global name."""
    return _marked(function)


def summing(function: F) -> F:
    """A helper whose sums may be regrouped, without which they cannot vectorise."""
    return _marked(function, fastmath={"contract", "reassoc"})


def inlined(function: F) -> F:
    """A helper that must become part of its caller's loop, for that to vectorise."""
    return _marked(function, forceinline=True)


def _marked(function: F, **options: Any) -> F:
    HELPERS[function] = options
    return function


class Kernel:
    """Until it is built, it runs as Python where that is allowed and the job is small."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.module, self._arguments = function, function.__module__, arguments
        self.compiled: Any = None
        self._may_be_cached = True
        self._steps = 0  # that have been interpreted since a build was last asked for

    def build(self) -> Any:
        with _building:
            from dualflat.numeric import native

            if self.compiled is None:
                self.compiled = native.build(self.function, self._arguments)
        return self.compiled

    def call_unbuilt(self, *args: Any) -> Any:
        if interpreted.caller.is_allowed and not self._loads_at_once():
            with suppress(interpreted.TooLong):
                return self._interpret(args)
        return self.build()(*args)

    def _loads_at_once(self) -> bool:
        """Most of the cost of reading the cache is in starting Numba, which may be done."""
        native = sys.modules.get("dualflat.numeric.native")
        if native and self._may_be_cached and _building.acquire(blocking=False):
            try:
                self.compiled = native.build(self.function, self._arguments, may_compile=False)
            except native.NotCached:
                self._may_be_cached = False
            finally:
                _building.release()
        return self.compiled is not None

    def _interpret(self, args: tuple[Any, ...]) -> Any:
        pairs = list(zip(self._arguments, args, strict=True))
        typed = [x if isinstance(kind, ArrayType) else kind(x) for kind, x in pairs]
        outputs = [x for kind, x in pairs if isinstance(kind, ArrayType) and kind.is_output]
        result, steps = interpreted.run(self.function, typed, outputs)
        self._steps += _CALL_STEPS + steps
        if self._steps > interpreted.STEADY_STEPS:  # on another thread, so that no caller waits
            self._steps = 0
            with suppress(RuntimeError):  # no thread starts once the main one has ended
                threading.Thread(target=self.build, name="dualflat-compiler", daemon=False).start()
        return result


def kernel(*arguments: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a function, when it is first needed, for these argument types and no others."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        KERNELS.append(own := Kernel(function, arguments))

        @functools.wraps(function)
        def call(*args: Any) -> R:
            compiled = own.compiled
            return own.call_unbuilt(*args) if compiled is None else compiled(*args)

        return cast(Callable[P, R], call)

    return decorate


def either_precision(arguments: Callable[[Any], tuple[Any, ...]]) -> Callable[[F], F]:
    """A kernel for float32 and for float64, chosen by the dtype of its first argument."""

    def decorate(function: F) -> F:
        single, double = (kernel(*arguments(t))(function) for t in (np.float32, np.float64))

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
    loop.__module__ = function.__module__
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
