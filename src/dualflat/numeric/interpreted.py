"""Kernels run as plain Python, so that an answer for a few rows need not wait for Numba.

The formulas are the same. Only the last digits differ, since Python fuses no multiply-adds. A fit
could magnify that, so interpreting is allowed only where a caller asks for it.
"""

import functools
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

from dualflat.numeric.rebinding import Rebinder

FEW_ROWS = 100  # a request, as opposed to a batch
MOST_STEPS = 1_000_000  # of a kernel's loops: under a second, where compiling takes several
STEADY_STEPS = 200_000  # over all its calls, after which it is worth compiling for those to come


class TooLong(Exception):
    """The job is for the compiled kernel after all."""


class _Caller(threading.local):
    is_allowed = False
    steps = 0


caller = _Caller()
ALWAYS_COMPILE = os.environ.get("DUALFLAT_ALWAYS_COMPILE", "0") not in ("", "0")


@contextmanager
def allowed() -> Iterator[None]:
    """In this thread, let a kernel that has not been compiled yet run as Python."""
    outer, caller.is_allowed = caller.is_allowed, not ALWAYS_COMPILE
    try:
        yield
    finally:
        caller.is_allowed = outer


def allowed_for(X: Any) -> AbstractContextManager[None]:
    """The same, if X has few rows."""
    shape = (len(X),) if isinstance(X, list | tuple) else getattr(X, "shape", ())
    return allowed() if not shape or shape[0] <= FEW_ROWS else nullcontext()


def run(function: Any, arguments: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, int]:
    """The result, and the steps that it took. After `TooLong`, the `outputs` are as they were."""
    if sum(out.size for out in outputs) > MOST_STEPS:
        raise TooLong
    before, caller.steps = [out.copy() for out in outputs], 0
    try:
        with np.errstate(all="ignore"):
            return _in_python(function)(*arguments), caller.steps
    except (TooLong, ArithmeticError, ValueError):  # Python raises where a machine gives inf or NaN
        for out, old in zip(outputs, before, strict=True):
            out[...] = old
        raise TooLong from None


def _counted_range(*limits: Any) -> range:
    caller.steps += 1 + len(steps := range(*limits))
    if caller.steps > MOST_STEPS:
        raise TooLong
    return steps


# NumPy's give inf and NaN as compiled code does, where those of `math` would raise.
_MATH = vars(math) | {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt")}


@functools.cache
def _in_python(function: Any) -> Any:
    overrides = {"range": _counted_range, "math": SimpleNamespace(**_MATH)}
    return Rebinder(lambda copy, _: copy, overrides).copy(function)
