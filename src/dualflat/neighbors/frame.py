"""Coordinates in which an affine loss can be rounded, even to float32, with a known error."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from dualflat.engine.kernels.screen import add_bias, place, place_single
from dualflat.engine.rows import Rows
from dualflat.neighbors.loss import Loss
from dualflat.numeric.arrays import Array
from dualflat.numeric.rounding import rounding


class _Axes(NamedTuple):
    origin: Array
    scale: Array
    offset: float  # the size of the origin, once scaled

    @classmethod
    def of(cls, origin: Array, scale: Array) -> "_Axes":
        return cls(origin, scale, float(np.abs(origin * scale).sum()))


class Frame:
    """Scores b − ⟨t, θ⟩ that differ from the loss by a term of the point alone.

    With t measured from a point p, the three-point law makes b the loss D(p, c), which has a
    stable formula. Columns are scaled so that t and θ are alike in size, and about 1.
    """

    def __init__(self, loss: Loss, points: Array, centres: Array) -> None:
        """`points` and `centres` are samples. Any will do; typical ones make the bounds tight."""
        self.loss, m = loss, points.shape[1]
        t, theta = loss.of_points(points), loss.of_centres(centres)
        self._keeps_points = t is points
        if loss.is_separable:
            self.point = points[_origins(t[:, :m]), np.arange(m)]
        else:
            self.point = loss.typical(points)
        t_origin = loss.of_points(self.point[None])[0]
        theta_origin = theta[_origins(theta), np.arange(theta.shape[1])]
        with np.errstate(all="ignore"):
            a = np.abs(t - t_origin).mean(axis=0)
            b = np.abs(theta - theta_origin).mean(axis=0)
            self.unit = float(np.clip(np.nan_to_num(a @ b / len(a)) or 1, 1e-280, 1e280))
            balance = np.sqrt(b) / np.sqrt(a)
        known = np.isfinite(balance) & (balance > 0)
        balance[~known] = np.exp(np.log(balance[known]).mean()) if known.any() else 1
        self._t = _Axes.of(t_origin, balance / self.unit**0.5)
        self._theta = _Axes.of(theta_origin, -1 / balance / self.unit**0.5)
        self.width = len(balance) + 2

    def rounding(self, dtype: Any) -> float:
        """The error of a score, as a share of its terms."""
        return max(rounding(dtype, self.width), self.loss.accuracy)

    def points(self, x: Array, out: Array) -> Array:
        """Fill `out` with rows (t, 1, ‖t‖)."""
        self._place(self.loss.of_points(x), self._t, out, out.dtype)
        return out

    def block(self, rows: Rows, span: slice) -> Array:
        """For `points` in float32, which can take rows that are their own t as they are."""
        is_ready = self._keeps_points and rows.table.dtype == np.float32 and not rows.is_sparse
        return rows.table[span] if is_ready else rows.block(span)

    def centres(self, c: Array, out: Array, dtype: Any = None) -> Array:
        """Fill `out` with rows (−θ, b − e_b, −e_θ). Returns (e_b, e_θ) for a `dtype` product."""
        dtype, errors = dtype or out.dtype, np.empty((len(c), 2))
        self._place(self.loss.of_centres(c), self._theta, out, dtype)
        bias = self.loss.finite(self.point, c)
        add_bias(out, self.width - 2, bias, self.unit, self.rounding(dtype), largest(dtype), errors)
        return errors

    def _place(self, features: Array, axes: _Axes, out: Array, dtype: Any) -> None:
        # The features were rounded before their origin was taken away.
        blur = 1e-15 / rounding(dtype, 0) * axes.offset + largest(dtype) ** -2
        placed(
            out,
            np.ascontiguousarray(features, like=features),
            axes.origin,
            axes.scale,
            blur,
            largest(dtype),
        )


@singledispatch
def placed(out: Array, features: Array, origin: Array, scale: Array, *limits: float) -> None:
    kernel = place_single if features.dtype == np.float32 else place
    kernel(out, features, origin, scale, *limits)


def sample_of(rows: Rows) -> Array:
    """Enough of them to set up a frame."""
    return rows.thinned(min(200, max(16, 200_000 // rows.columns))).block()


def largest(dtype: Any) -> float:
    """The longest vector that a frame takes. Its cube, and its square's square, are in range."""
    return 1e7 if dtype == np.float32 else 1e60


def _origins(values: Array) -> Array:
    """For each column, the row of a typical value; or, if they span decades, of the smallest."""
    few = values[:: (step := max(1, len(values) // 25))]
    columns, sizes = np.arange(values.shape[1]), np.abs(values)
    middle, least = step * few.argsort(axis=0)[len(few) // 2], sizes.argmin(axis=0)
    smallest = sizes[least, columns]
    return np.where((smallest > 0) & (1000 * smallest < sizes[middle, columns]), least, middle)
