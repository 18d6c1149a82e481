"""Warnings about a fit that finished, but should not be taken at face value."""

import inspect
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

_muted: ContextVar[tuple[type[Warning], ...]] = ContextVar("muted", default=())
_held: ContextVar[list[Warning] | None] = ContextVar("held", default=None)
_swapping = threading.RLock()


class CollapseWarning(UserWarning):
    """A fitted component has no rows, or no spread of its own in some direction."""


class CoefficientWarning(UserWarning):
    """The rows do not settle some coefficients, whose terms are collinear or separate the
    outcome."""


class IdentificationWarning(UserWarning):
    """Other parameters fit the rows exactly as well, whatever their number."""


class HostWarning(UserWarning):
    """Part of a job that was given a device runs on the host. The result is the same."""


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn from the caller's line, so that Python's once-per-line filter hides no other fit."""
    warning = message if isinstance(message, Warning) else category(message)
    if isinstance(warning, _muted.get()):
        return
    if (held := _held.get()) is not None:
        return held.append(warning)
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("dualflat."):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


@contextmanager
def filtered(action: Literal["ignore", "error"]) -> Iterator[None]:
    """Treat the warnings of other people's code so. The filters are the whole process's, and two
    threads that swap them at once leave them changed for good, so ours take turns."""
    with _swapping, warnings.catch_warnings(action=action):
        yield


@contextmanager
def muted(*categories: type[Warning]) -> Iterator[None]:
    """Hold back our own warnings in this thread."""
    token = _muted.set((*_muted.get(), *categories))
    try:
        yield
    finally:
        _muted.reset(token)


@contextmanager
def collected() -> Iterator[list[Warning]]:
    """List our own warnings in this thread, in place of giving them."""
    token = _held.set(held := list[Warning]())
    try:
        yield held
    finally:
        _held.reset(token)
