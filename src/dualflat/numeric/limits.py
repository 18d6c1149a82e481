"""Numerical derivatives, with no step size to choose."""

from collections.abc import Callable

import numpy as np

from dualflat.numeric.arrays import Array

_STEPS = 0.5 ** np.arange(1, 48)


def limit(function: Callable[[Array], tuple[Array, Array]], batch_ndim: int) -> Array:
    """The limit at h = 0 of an even function, by Richardson's extrapolation over halving steps.

    `function(steps)` gives values, NaN where a step is too long, and the size of the terms that
    cancel in them. Each batch entry takes the estimate whose error seems least.
    """
    with np.errstate(all="ignore"):
        values, sizes = function(_STEPS)
        for power in (4, 16, 64):
            values = (power * values[1:] - values[:-1]) / (power - 1)
        axes = tuple(range(1 + batch_ndim, values.ndim))
        error = np.abs(values[1:] - values[:-1]) + 1e-15 * sizes[4:]
        error = error.max(axis=axes, keepdims=True)
    best = np.where(np.isfinite(error), error, np.inf).argmin(axis=0, keepdims=True)
    return np.take_along_axis(values[1:], best, axis=0)[0]


def jacobian(function: Callable[[Array], Array], x: Array) -> Array:
    """∂function/∂x_i on a new last axis, for x of shape (…, m) and NaN outside the domain."""

    def slopes(i: int, steps: Array) -> tuple[Array, Array]:
        h = np.multiply.outer(steps, np.maximum(np.abs(x[..., i]), 1))
        move = h[..., None] * (np.arange(x.shape[-1]) == i)
        ahead, behind = function(x + move), function(x - move)
        h = h.reshape(h.shape + (1,) * (ahead.ndim - h.ndim))
        return (ahead - behind) / (2 * h), (np.abs(ahead) + np.abs(behind)) / h

    columns = [limit(lambda steps, i=i: slopes(i, steps), x.ndim - 1) for i in range(x.shape[-1])]  # type: ignore[misc]
    return np.stack(columns, axis=-1)
