"""Coordinates that do not depend on the columns' units."""

import operator

import numpy as np

from dualflat.classify.encoding import Encoding
from dualflat.classify.examples import Examples
from dualflat.data.ranges import blurred_outwards
from dualflat.engine.extremes import column_extremes, without_typos
from dualflat.engine.threads import fold, gather
from dualflat.numeric.arrays import Array

SCALINGS = "range", "standard"
_GRID = 2.0**32
_ENTRIES = 1 << 17  # of a block, which stays in cache for all its passes
_ROWS = 1000  # that set the grid to which the extremes are moved


class Scaler:
    """ "standard" gives each column variance 1. "range" gives each the same range, and all a mean
    variance of 1, which keeps nearly constant columns small. Both drop constant columns."""

    encoding: Encoding | None = None  # which a file of an early release lacks

    def __init__(self, examples: Examples, kind: str | None, exact: bool = False) -> None:
        """If `exact`, rows get the same bits in any units, so that units break no tie.
        A gross typo is then also drawn in, so that it does not flatten its column."""
        self._kind, self._exact, self.log_jacobian = kind, exact, 0.0
        self.encoding = Encoding.of(examples)
        if kind is None:
            return
        x, weights = self.encoding(examples.x), examples.row_weights
        low, high = column_extremes(x)
        reach = np.full(x.shape[1], 1e12)
        if exact and (usual := without_typos(x)) is not x:
            raw, (low, high) = high - low, column_extremes(x := usual)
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
            moments = fold(lambda s: self._moments(x[s], weights[s]), _blocks(x), operator.iadd)
            means, squares = moments / weights.sum()
            variances = np.maximum(squares - means**2, 1e-15 * squares)
            self._factor = (variances if kind == "standard" else variances.mean()) ** -0.5
            self.log_jacobian = float(np.log(self._factor / self._extent).sum())

    @property
    def sources(self) -> Array:
        """The table's column behind each coordinate."""
        assert self.encoding is not None
        if self._kind is None:
            return self.encoding.sources
        return self.encoding.sources[self._kept if len(self._kept) else [0]]

    def __call__(self, x: Array) -> Array:
        if self.encoding is not None:
            x = self.encoding(x)
        elif isinstance(x, np.ndarray) and np.isnan(x).any():
            raise ValueError(
                "X has missing values, and this model was saved before classifiers took those; "
                "fit it again"
            )
        if self._kind is None:
            return x
        if not len(self._kept):
            return np.zeros((len(x), 1))
        z = np.empty((len(x), len(self._kept)))
        gather(lambda span: self._scaled(x[span], z[span]), _blocks(x))
        return z

    def _moments(self, x: Array, weights: Array) -> Array:
        z = self._scaled(x)
        return np.array([weights @ z, weights @ np.square(z, out=z)])

    def _scaled(self, x: Array, out: Array | None = None) -> Array:
        x = x if len(self._kept) == x.shape[1] else x.take(self._kept, axis=1)
        z = np.subtract(x, self._middle, out=out)
        if not self._exact:
            z *= self._factor / self._extent
            return z.clip(-1e30, 1e30, out=z)
        with np.errstate(over="ignore"):
            z /= self._extent
        np.maximum(np.minimum(z, self._reach, out=z), -self._reach, out=z)
        z *= _GRID
        return np.multiply(np.rint(z, out=z), self._factor / _GRID, out=z)


def _blocks(x: Array) -> list[slice]:
    step = max(1, _ENTRIES // x.shape[1])
    return [slice(start, start + step) for start in range(0, len(x), step)]
