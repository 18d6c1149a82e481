"""Nodes and weights at which some functions can be integrated."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualflat.bayes.functions import Function
from dualflat.bayes.space import sampled_rule
from dualflat.mixtures import line
from dualflat.numeric import checks, domains, quadrature
from dualflat.numeric.arrays import Array

_SCALES = 2.0 ** np.arange(-40, 60, 0.5)
_COUNTS = 100_000  # that a callable is summed over, at the least


def nodes_for(
    functions: list[Function],
    interval: ArrayLike | None = None,
    points: ArrayLike = (),
    grid: Any = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Nodes, of shape (n,) for one variable and (n, d) for several, and their n weights."""
    if not (_is_nested(interval) or _is_nested(grid) or any(own.n_variables for own in functions)):
        _check_one_variable(functions)
    if grid is not None or any(own.table is not None for own in functions):
        return _on_grid(functions, grid, weights)
    if weights is not None:
        raise ValueError("weights need a grid")
    box = None if interval is None else _as_box(interval)
    d = _n_variables(functions, "interval", None if box is None else len(box))
    if d is not None and d > 1:
        if np.size(points):
            raise ValueError("points is for one variable; for several, narrow the interval")
        return sampled_rule(functions, box, d, functools.partial(_integrands, functions))
    return _on_line(functions, None if box is None else box[0], points)


def _is_nested(given: Any) -> bool:
    """Whether an interval or a grid lists its variables, and is no plain run of numbers."""
    return np.iterable(given) and np.iterable(next(iter(given), None))


def _check_one_variable(functions: list[Function]) -> None:
    """A callable of several may well accept one number, and take it for every variable."""
    for own in functions:
        if own.takes_vectors():
            raise ValueError(
                f"{own.name} gives one number for a vector, so say how many variables it has: give "
                f"interval=[(low, high), …] or grid=(axis, …), with an entry for each"
            )


def _as_box(interval: ArrayLike) -> Array:
    box = np.atleast_2d(checks.as_floats(interval, "interval"))
    if box.shape[1:] != (2,) or not (box[:, 0] < box[:, 1]).all():
        raise ValueError(f"interval must be (low, high), or one for each variable: {interval!r}")
    return box


def _n_variables(functions: list[Function], name: str, given: int | None) -> int | None:
    """The number that the densities and the argument `name` agree on, if any of them tells."""
    counts = {own.name: own.n_variables for own in functions} | {name: given}
    known = {key: count for key, count in counts.items() if count is not None}
    if len(set(known.values())) > 1:
        listed = ", ".join(f"{key} has {count}" for key, count in known.items())
        raise ValueError(f"the numbers of variables differ: {listed}")
    return next(iter(known.values()), None)


def _integrands(functions: list[Function], x: Array) -> Array:
    """Nodes that integrate these well are taken to suit any functional."""
    values = np.array([own.values(x) for own in functions])
    return np.vstack([np.abs(values), values**2, np.diff(values, axis=0) ** 2])


def _on_line(
    functions: list[Function], ends: Array | None, points: ArrayLike
) -> tuple[Array, Array]:
    if ends is None:
        spanning = [own for own in functions if own.is_periodic] or functions
        ends = np.ravel([own.interval for own in spanning])
    low, high = ends.min(), ends.max()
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
    return quadrature.adapted_rule(functools.partial(_integrands, functions), cuts)


def _counts(functions: list[Function]) -> Array:
    parts: list[Array | None] = []
    for own in functions:
        if own.call is not None:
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
    functions: list[Function], grid: Any, weights: ArrayLike | None
) -> tuple[Array, Array]:
    shapes = [own.table.shape for own in functions if own.table is not None]
    if grid is None and len(shapes) < len(functions):
        raise ValueError(
            "values on a grid compare with a callable or a density only given that grid"
        )
    if grid is not None and weights is None:
        x, w = _trapezium_rule(grid)
    else:
        x = np.zeros(shapes[0]) if grid is None else checks.as_floats(grid, "grid")
        w = checks.as_floats(1 if weights is None else weights, "weights")
        checks.check_values(w, domains.NON_NEGATIVE, 0, "a measure", "weights")
        w = w if w.ndim else np.full(shapes[0] if shapes else x.shape[:-1] or x.shape, w)
    if len({w.shape, *shapes}) > 1 or w.shape not in (x.shape, x.shape[:-1]):
        listed = sorted({x.shape, w.shape, *shapes})
        raise ValueError(f"the values, grid and weights differ in shape: {listed}")
    x = x.reshape(w.size, -1)
    _n_variables(functions, "grid", x.shape[1])
    return x[:, 0] if x.shape[1] == 1 else x, w.ravel()


def _trapezium_rule(grid: Any) -> tuple[Array, Array]:
    """On one axis, or on all combinations of the nodes of several."""
    is_nested = isinstance(grid, list | tuple) and _is_nested(grid)
    axes = [checks.as_floats(axis, "grid") for axis in (grid if is_nested else [grid])]
    if not all(axis.ndim == 1 and len(axis) > 1 and (np.diff(axis) > 0).all() for axis in axes):
        raise ValueError(
            "grid must be rising numbers, or a tuple of such axes, unless weights come with it"
        )
    size = np.prod([float(len(axis)) for axis in axes])
    checks.check_memory(size * (2 * len(axes) + 3), "this grid", "use fewer nodes")
    widths = [np.convolve(np.diff(axis), [0.5, 0.5]) for axis in axes]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return nodes, functools.reduce(np.multiply.outer, widths)
