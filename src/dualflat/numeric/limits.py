"""Numerical derivatives, with no step size to choose."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dualflat.numeric.arrays import Array


def limit(
    function: Callable[[Array], tuple[Array, Array]], batch_ndim: int, halvings: int
) -> Array:
    """The limit at h = 0 of an even function, by Richardson's extrapolation over halving steps.

    `function(steps)` gives values, NaN where a step is too long, and the size of the terms that
    cancel in them. Each batch entry takes the estimate whose error seems least.
    """
    with np.errstate(all="ignore"):
        values, sizes = function(0.5 ** np.arange(1, halvings))
        for power in (4, 16, 64):
            values = (power * values[1:] - values[:-1]) / (power - 1)
        axes = tuple(range(1 + batch_ndim, values.ndim))
        error = np.abs(values[1:] - values[:-1]) + 1e-15 * sizes[4:]
        error = error.max(axis=axes, keepdims=True)
    best = np.where(np.isfinite(error), error, np.inf).argmin(axis=0, keepdims=True)
    return np.take_along_axis(values[1:], best, axis=0)[0]


def jacobian(function: Callable[[Array], Array], x: Array) -> Array:
    """∂function/∂x_i on a new last axis, for x of shape (…, m) and NaN outside the domain."""

    # Steps are powers of two, from the size of x or of 1 down to the rounding of the smaller.
    exponents = np.frexp(x)[1]
    halvings = 48 - int(exponents.min(initial=0))

    def slopes(i: int, steps: Array) -> tuple[Array, Array]:
        h = np.multiply.outer(steps, np.ldexp(1.0, np.maximum(exponents[..., i], 0)))
        move = h[..., None] * (np.arange(x.shape[-1]) == i)
        ahead, behind = function(x + move), function(x - move)
        h = h.reshape(h.shape + (1,) * (ahead.ndim - h.ndim))
        return (ahead - behind) / (2 * h), (np.abs(ahead) + np.abs(behind)) / h

    columns = [limit(partial(slopes, i), x.ndim - 1, halvings) for i in range(x.shape[-1])]
    return np.stack(columns, axis=-1)
