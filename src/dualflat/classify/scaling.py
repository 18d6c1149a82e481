"""Coordinates that do not depend on the columns' units."""

import numpy as np

from dualflat.data.ranges import blurred_outwards
from dualflat.engine.extremes import without_extremes
from dualflat.numeric.arrays import Array

SCALINGS = "range", "standard"
_GRID = 2.0**32
_ROWS = 1000  # that set the grid to which the extremes are moved


class Scaler:
    """ "standard" gives each column variance 1. "range" gives each the same range, and all a mean
    variance of 1, which keeps nearly constant columns small. Both drop constant columns."""

    def __init__(self, x: Array, kind: str | None, exact: bool = False) -> None:
        """If `exact`, rows get the same bits in any units, so that units break no tie.
        A gross typo is then also drawn in, so that it does not flatten its column."""
        self._kind, self._exact, self.log_jacobian = kind, exact, 0.0
        if kind is None:
            return
        low, high = _extremes(x)
        reach = np.full(x.shape[1], 1e12)
        if exact:
            raw, (low, high) = high - low, _extremes(x := without_extremes(x, 10))
            reach[high - low < raw] = 1
        self._kept = np.flatnonzero(high - low > 1e-14 * np.abs(high))
        if not exact:  # such a model stores no rows, and its scale must not give the extremes away
            few = x[:: 1 + len(x) // _ROWS]
            extent = np.where(high > low, high - low, 1)
            sd = np.maximum(((few - low) / extent).std(axis=0), 0.01) * extent
            low, high = blurred_outwards(low, high, few.mean(axis=0), sd)
        self._middle, self._extent = (high + low)[self._kept] / 2, (high - low)[self._kept]
        self._reach = reach[self._kept]
        self._factor: Array | float = 1.0
        if len(self._kept):
            z = self(x)
            variances = np.einsum("ia,ia->a", z, z) / len(z) - (np.ones(len(z)) @ z / len(z)) ** 2
            self._factor = (variances if kind == "standard" else variances.mean()) ** -0.5
            self.log_jacobian = float(np.log(self._factor / self._extent).sum())

    def __call__(self, x: Array) -> Array:
        if self._kind is None:
            return x
        if not len(self._kept):
            return np.zeros((len(x), 1))
        z = (x if len(self._kept) == x.shape[1] else x.take(self._kept, axis=1)) - self._middle
        if not self._exact:
            z *= self._factor / self._extent
            return z.clip(-1e30, 1e30, out=z)
        with np.errstate(over="ignore"):
            z /= self._extent
        np.maximum(np.minimum(z, self._reach, out=z), -self._reach, out=z)
        z *= _GRID
        return np.multiply(np.rint(z, out=z), self._factor / _GRID, out=z)


def _extremes(x: Array) -> tuple[Array, Array]:
    """NumPy is slow to reduce down short rows, so take many of them as one."""
    many, d = max(1, min(len(x), 512 // x.shape[1])), x.shape[1]
    whole = len(x) // many * many
    long, rest = x[:whole].reshape(-1, many * d), x[whole:]
    low, high = (np.vstack([pick(long, 0).reshape(-1, d), rest]) for pick in (np.min, np.max))
    return low.min(axis=0), high.max(axis=0)
