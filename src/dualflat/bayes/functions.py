"""Functions of any kind, and nodes at which they can be integrated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dualflat.families import Distribution, integration
from dualflat.mixtures import line
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, domains, quadrature
from dualflat.numeric.arrays import Array

_SCALES = 2.0 ** np.arange(-40, 60, 0.5)
_LEVELS = special.ndtr(np.arange(-7.5, 8, 0.5))
_COUNTS = 100_000  # that a callable is summed over, at the least


@dataclass(frozen=True)
class Function:
    """One of a callable, a density of one variable, or a table of values."""

    name: str
    call: Callable[[Array], Any] | None = None
    density: Mixture | None = None
    table: Array | None = None
    frozen: Any = None  # the SciPy distribution that `call` is of

    @property
    def is_counted(self) -> bool:
        if self.density is not None:
            return self.density.family.support.whole
        return hasattr(self.frozen, "pmf")

    @property
    def interval(self) -> tuple[float, float]:
        if self.density is not None:
            return self.density.family.interval
        return (-np.inf, np.inf) if self.frozen is None else self.frozen.support()

    def landmarks(self) -> Array:
        """Points that span a density's mass."""
        if self.density is not None:
            return integration.from_line(line.cuts(self.density), *self.interval)[0]
        return np.empty(0) if self.frozen is None else self.frozen.ppf(_LEVELS)

    def values(self, x: Array) -> Array:
        if self.table is not None:
            return self.table
        if self.density is not None:
            return self.density.pdf(x)
        assert self.call is not None
        with np.errstate(all="ignore"):
            try:
                values = np.broadcast_to(self.call(x), x.shape).astype(float)
            except (TypeError, ValueError):  # it takes one number at a time
                values = np.vectorize(self.call, otypes=[float])(x)
        if not np.isfinite(values).all():
            at = np.isfinite(values).argmin()
            raise ValueError(
                f"{self.name} is {values.flat[at]} at {x.flat[at]:g}; give its interval"
            )
        return values

    def logs(self, x: Array) -> Array:
        if self.density is not None:
            return self.density.logpdf(x)
        if self.frozen is not None:
            return self.frozen.logpmf(x) if self.is_counted else self.frozen.logpdf(x)
        values = self.values(x)
        checks.check_values(values, domains.NON_NEGATIVE, 0, "relative entropy", self.name)
        with np.errstate(divide="ignore"):
            return np.log(values)


def as_function(given: Any, name: str) -> Function:
    if isinstance(given, Distribution | Mixture):
        m = given if isinstance(given, Mixture) else Mixture([1], given)
        if (scalar := line.as_scalar(m)) is None:
            raise ValueError(
                f"{name} has several columns, so give two densities of one family and a named kind"
            )
        return Function(name, density=scalar)
    if hasattr(given, "dist") and hasattr(given, "ppf"):
        return Function(name, given.pmf if hasattr(given, "pmf") else given.pdf, frozen=given)
    if callable(call := getattr(given, "pdf", given)):
        return Function(name, call)
    table = np.atleast_1d(checks.as_floats(given, name))
    checks.check_values(table, domains.REAL, 0, "a function", name)
    return Function(name, table=table)


def nodes_for(
    functions: list[Function],
    interval: tuple[float, float] | None = None,
    points: ArrayLike = (),
    grid: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Nodes, and their weights."""
    tables = [own.table for own in functions if own.table is not None]
    if grid is not None or tables:
        return _on_grid(tables, len(tables) == len(functions), grid, weights)
    if weights is not None:
        raise ValueError("weights need a grid")
    ends = np.ravel([own.interval for own in functions])
    low, high = (
        (ends.min(), ends.max()) if interval is None else checks.as_floats(interval, "interval")
    )
    if not low < high:
        raise ValueError(f"interval must be (low, high), not {interval!r}")
    if any(own.is_counted for own in functions):
        x = _counts(functions)
        return (kept := x[(x >= low) & (x <= high)]), np.ones(len(kept))
    marks = np.concatenate(
        [
            np.ravel(checks.as_floats(points, "points")),
            [0],
            [end for end in (low, high) if abs(end) < 1e300],
        ]
    )
    parts = [np.add.outer(marks, np.concatenate([-_SCALES, [0], _SCALES])).ravel()]
    parts += [own.landmarks() for own in functions]
    parts += [np.linspace(low, high, 65)] if max(-low, high) < 1e300 else []
    cuts = np.unique(np.concatenate(parts).clip(max(low, -1e99), min(high, 1e99)))

    def integrands(x: Array) -> Array:
        values = np.array([own.values(x) for own in functions])
        return np.vstack([np.abs(values), values**2, np.diff(values, axis=0) ** 2])

    return quadrature.adapted_rule(integrands, cuts)


def _counts(functions: list[Function]) -> Array:
    parts: list[Array | None] = []
    for own in functions:
        if own.density is None and own.frozen is None:
            parts.append(np.arange(float(_COUNTS)))
        elif not own.is_counted:
            parts.append(None)
        elif own.density is not None:
            parts.append(line.counts(own.density))
        else:
            low, high = own.landmarks()[[0, -1]]
            parts.append(np.arange(low, high + 1) if high - low < 100 * _COUNTS else None)
    if any(part is None for part in parts):
        raise ValueError("counts compare with other counts or a callable, if they are not too many")
    return np.unique(np.concatenate([part for part in parts if part is not None]))


def _on_grid(
    tables: list[Array], all_tables: bool, grid: ArrayLike | None, weights: ArrayLike | None
) -> tuple[Array, Array]:
    if grid is None and not all_tables:
        raise ValueError(
            "values on a grid compare with a callable or a density only given that grid"
        )
    x = np.zeros(tables[0].shape) if grid is None else checks.as_floats(grid, "grid")
    if weights is not None or grid is None:
        w = checks.as_floats(1 if weights is None else weights, "weights")
        w = np.full(x.shape, w) if w.ndim == 0 else w
        checks.check_values(w, domains.NON_NEGATIVE, 0, "a measure", "weights")
    elif x.ndim != 1 or len(x) < 2 or not (np.diff(x) > 0).all():
        raise ValueError("grid must be rising numbers, unless weights come with it")
    else:
        w = np.convolve(np.diff(x), [0.5, 0.5])
    if len(shapes := {array.shape for array in (x, w, *tables)}) > 1:
        raise ValueError(f"the values, grid and weights differ in shape: {sorted(shapes)}")
    return x, w
