"""The inverse gradient of a convex function, by Newton's method."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from dualflat.numeric.arrays import Array

Function = Callable[[Array], Array]  # of (n, m) points; the value is not finite outside the domain


def inverse_gradient(
    value: Function, gradient: Function, y: Array, start: Array | None, rough: bool = False
) -> Array:
    """For each row of y, the x that minimises F(x) − ⟨x, y⟩; NaN if there is none.

    If `rough`, the last x is given even where it has not settled, for the caller to judge.
    """
    with np.errstate(all="ignore"):
        x = np.tile(
            inner_point(value, gradient, y.shape[1]) if start is None else start, (len(y), 1)
        )
        x, active = x.astype(float), np.arange(len(y))
        for _ in range(300):
            if not len(active):
                break
            moved, done = _newton_step(value, gradient, x[active], y[active])
            x[active] = np.where(rough & np.isnan(moved), x[active], moved)
            active = active[~done]
        if not rough:
            x[active] = np.nan
    return x


def inner_point(value: Function, gradient: Function, m: int) -> Array:
    """A point where F is finite and convex, from among the likely ones."""
    with np.errstate(all="ignore"):
        for guess in _guesses(m):
            point = guess[None]
            if np.isfinite(value(point)).all():
                hessian = _hessian(value, gradient, point, gradient(point))
                if np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian).min() > 0:
                    return guess
    raise ValueError("found no point where F is finite and strictly convex; give one as `inside`")


def _guesses(m: int) -> Iterator[Array]:
    yield from (np.full(m, level) for level in (1 / (m + 1), -0.5, 2.5, -2.5))
    if m <= 5:
        yield from map(np.array, itertools.product((0.3, -0.5, 2.5, -2.5), repeat=m))


def _hessian(value: Function, gradient: Function, x: Array, slope: Array) -> Array:
    hessian = np.empty((*x.shape, x.shape[1]))
    for i, unit in enumerate(np.eye(x.shape[1])):
        h, todo = 1e-7 * np.abs(x[:, i]) + 1e-300, np.arange(len(x))
        for _ in range(60):  # until the step stays inside, and moves the gradient well but not far
            moved = x[todo] + h[todo, None] * unit
            change = gradient(moved) - slope[todo]
            hessian[todo, i] = change / h[todo, None]
            outside = ~np.isfinite(value(moved) + change.sum(axis=1))
            faint = np.abs(change[:, i]) <= 1e-10 * np.abs(slope[todo, i])
            faint &= h[todo] < 1e-2 * np.maximum(np.abs(x[todo, i]), 1)
            h[todo] = np.where(outside, h[todo] / 64, np.maximum(h[todo] * 32, 1e-12))
            todo = todo[outside | faint]
            if not len(todo):
                break
    return (hessian + hessian.mT) / 2


def _newton_step(value: Function, gradient: Function, x: Array, y: Array) -> tuple[Array, Array]:
    slope, level = gradient(x), value(x)
    hessian = np.nan_to_num(_hessian(value, gradient, x, slope))
    scale = np.sqrt(np.abs(hessian.diagonal(0, 1, 2))) + 1e-300
    values, vectors = np.linalg.eigh(hessian / scale[:, :, None] / scale[:, None, :])
    along = np.vecdot(vectors.mT, ((slope - y) / scale)[:, None]) / np.maximum(
        np.abs(values), 1e-12
    )
    step = np.vecdot(vectors, along[:, None]) / scale
    fall = np.vecdot(step, slope - y)
    rounding = 1e-14 * (np.abs(level) + np.vecdot(np.abs(x), np.abs(y)) + 1e-2)

    # Accepting any fall at all could strand x where F is flat.
    size, todo, moved = 1.0, np.arange(len(x)), x.copy()
    while len(todo) and size > 1e-30:
        trial = x[todo] - size * step[todo]
        rise = value(trial) - level[todo] + size * np.vecdot(step[todo], y[todo])
        good = np.isfinite(rise) & (rise <= rounding[todo] - size * fall[todo] / 4)
        good &= np.isfinite(gradient(trial)).all(axis=1)
        moved[todo[good]] = trial[good]
        todo, size = todo[~good], size / 2
    moved[todo] = np.nan
    matched = np.abs(slope - y) <= 1e-13 * np.abs(y) + 1e-15 * np.minimum(scale, 1) * (y == 0)
    settled = np.abs(step) <= 1e-12 * np.abs(x)
    return moved, (matched | settled).all(axis=1) | np.isnan(moved[:, 0])
