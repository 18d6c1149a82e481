"""A user's f-divergence, Σ q f(p/q)."""

from collections.abc import Callable

import numpy as np

from dualflat.numeric.arrays import Array

_FAR, _FARTHER = 1e75, 1e150


def f_terms(f: Callable[[Array], Array], log_p: Array, log_q: Array) -> Array:
    """q·f(p/q), which is p·lim f(u)/u where q is 0, and q·f(0+) where p is."""
    with np.errstate(all="ignore"):
        ends = np.array([1 / _FAR, 1 / _FARTHER, _FAR, _FARTHER, 1.0])
        probe = np.asarray(f(ends), dtype=float)
        if probe.shape != ends.shape or not abs(probe[-1]) < 1e-12:
            raise ValueError("f must act on each entry of an array, and have f(1) = 0")
        at_zero, slope = _limit(*probe[:2]), _limit(*probe[2:4] / ends[2:4])
        z = np.clip(log_p - log_q, -700, 700)
        terms = np.exp(np.maximum(log_p, log_q)) * (f(np.exp(z)) / np.exp(np.maximum(z, 0)))
        terms = np.where(log_q == -np.inf, np.exp(log_p) * slope, terms)
        terms = np.where(log_p == -np.inf, np.exp(log_q) * at_zero, terms)
        return np.where(np.exp(np.maximum(log_p, log_q)) > 0, terms, 0)


def _limit(far: float, farther: float) -> float:
    """A value that is still moving this far out has no finite limit."""
    return (
        farther if abs(farther - far) <= 1e-3 * max(abs(far), 1) else np.copysign(np.inf, farther)
    )
