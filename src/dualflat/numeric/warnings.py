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
    """A fitted component has no rows, or no spread of its own in some direction.

    Its density is then set by the variance floor and not by the data, which inflates the
    likelihood. The estimator's `collapsed_` says which components are affected.

    Examples
    --------
    >>> import warnings
    >>> from dualflat import CollapseWarning, GaussianMixture
    >>> X = [[0.0], [0.0], [0.0], [5.0], [6.0], [8.0]]
    >>> with warnings.catch_warnings(action="ignore", category=CollapseWarning):
    ...     model = GaussianMixture(2, means_init=[[0], [6]]).fit(X)
    >>> model.collapsed_
    array([ True, False])
    """


class CoefficientWarning(UserWarning):
    """The rows do not determine some coefficients of a regression or of covariates.

    Either their terms are collinear, or they separate the outcome perfectly.

    Examples
    --------
    >>> import warnings
    >>> from dualflat import MixtureRegressor
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 0, 1, 1, 1]
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = MixtureRegressor(1, "binomial").fit(X, y)
    >>> caught[-1].category.__name__
    'CoefficientWarning'
    """


class IdentificationWarning(UserWarning):
    """The model is not identified: other parameters fit as well, however many rows there are.

    Examples
    --------
    Two yes-or-no items have three free probabilities, and two latent classes need five.

    >>> import warnings
    >>> from dualflat import MixtureModel
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [1, 1], [0, 0]] * 10
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = MixtureModel(2, "auto", n_init=1, random_state=0).fit(X)
    >>> caught[-1].category.__name__
    'IdentificationWarning'
    """


class HostWarning(UserWarning):
    """Part of a job that was given a `device` runs on the CPU. It is slower, with the same result.

    Examples
    --------
    To make sure that a job stays on its device, turn the warning into an error.

    >>> import warnings
    >>> from dualflat import HostWarning
    >>> with warnings.catch_warnings(action="error", category=HostWarning):
    ...     pass  # fit and predict here
    """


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
