"""A user's f-divergence, Σ q f(p/q)."""

from collections.abc import Callable

import numpy as np

from dualflat.numeric.arrays import Array

Function = Callable[[Array], Array]


def f_terms(f: Function, log_p: Array, log_q: Array) -> Array:
    """q·f(p/q), which is p·lim f(u)/u where q is 0, and q·f(0+) where p is."""
    with np.errstate(all="ignore"):
        at_one = np.asarray(f(np.ones(2)), dtype=float)
        if at_one.shape != (2,) or not abs(at_one[0]) < 1e-12:
            raise ValueError("f must act on each entry of an array, and have f(1) = 0")
        z, larger = log_p - log_q, np.maximum(log_p, log_q)
        above = _weighted(lambda t: f(np.exp(t)) * np.exp(-t), np.abs(z), larger)
        below = _weighted(lambda t: f(np.exp(-t)), np.abs(z), larger)
        return np.where(larger > -np.inf, np.where(z > 0, above, below), 0)


def _weighted(g: Function, t: Array, log_weight: Array) -> Array:
    """weight·g(t) for t from 0 to inf, though f cannot be evaluated at every ratio e^t.

    Far out, the usual generators settle, or grow as t or as a power of the ratio. All three are
    a + b·(e^(ct) − 1)/c, which three values of g determine.
    """
    step = 100.0
    while not np.isfinite(probes := g(step * np.arange(1.0, 4))).all() and step > 1:
        step /= 2
    weight, beyond = np.exp(log_weight), t - 3 * step
    first, second = np.diff(probes)
    if abs(second) <= 1e-13 * abs(probes[2]) or first * second <= 0:
        rise = np.zeros_like(weight)
    elif abs(second / first - 1) < 1e-9:
        rise = np.where(weight > 0, weight * second * beyond / step, 0)
    else:
        rate = np.log(second / first) / step
        rise = (np.exp(log_weight + rate * beyond) - weight) * (second / -np.expm1(-rate * step))
    return np.where(beyond > 0, weight * probes[2] + rise, weight * g(np.minimum(t, 3 * step)))
