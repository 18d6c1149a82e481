"""Warnings about a fit that finished, but should not be taken at face value."""

import inspect
import warnings


class CollapseWarning(UserWarning):
    """A fitted component has no rows, or no spread of its own in some direction."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the caller's line, so that Python's once-per-line filter hides no other fit."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("dualflat."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
