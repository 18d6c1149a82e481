"""The scoring half of a sweep: the ways in which k components can score a block of rows."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dualflat.engine.kernels import centred, expanded
from dualflat.engine.kernels.expanded import PRODUCTS, SQUARES
from dualflat.engine.lift import TOO_TIGHT, Lift, widest_expansion
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array, Matrix, is_dense
from dualflat.numeric.linalg import multiplicity, pack

# Stand-ins for −inf, so that a GEMM takes 0 · (−inf) as 0. A score below IMPOSSIBLE means −inf.
IMPOSSIBLE, _NEVER_THIS_VALUE, NEVER_THIS_COMPONENT = -1e230, -1e250, -1e300

# Responsibilities below e^cutoff of a row's largest, 4e-18, are below the rounding of any sum.
SUM_CUTOFF = -40.0


class Form(ABC):
    lift: Lift
    theta: Array | None = None  # (k, lift.width), if θ·T alone gives every score
    includes_carrier = False  # whether the term that all components share is in the scores
    needs_doubles = True  # unless it is known to keep four digits or so in float32, once `centred`

    @abstractmethod
    def scores(self, rows: Rows, span: slice, x: Matrix) -> Array:
        """The (k, rows) scores of a block whose features are `x`."""

    def fuses(self, x: Matrix) -> bool:
        """Whether `fused` can take a block with these features."""
        return self.theta is not None and is_dense(x)

    def centred(self) -> "Form":
        """The same scores, with each component that has a centre taken about it."""
        return self

    def fused(self, x: Any, weights: Array, totals: Array, labels: Array, sums: Array) -> None:
        """Score, share and sum in one kernel. Empty `labels` or `weights` leave out their part."""
        lift, theta = self.lift, self.theta
        assert theta is not None
        tiles = lift.origin, lift.order, lift.tile
        expanded.sweep(x, *tiles, theta, weights, SUM_CUTOFF, totals, labels, sums)


class Affine(Form):
    """score_j = ⟨θ_j, t(x) − origin⟩ + b_j. Sparse rows need an origin of 0."""

    theta: Array

    def __init__(
        self,
        theta: Array,
        bias: Array,
        statistic: Callable[[Array], Array] | None = None,
        origin: Array | None = None,
        *,
        lift: Lift | None = None,
        includes_carrier: bool = False,
    ) -> None:
        """A `lift` takes the place of the plain one that `statistic` and `origin` make."""
        (k, m), self.includes_carrier = theta.shape, includes_carrier
        origin = np.zeros(m) if origin is None else origin
        self.lift = lift or Lift(origin[None].repeat(k, axis=0), origin, statistic=statistic)
        self.theta = np.empty((k, 1 + m))
        np.maximum(bias, NEVER_THIS_COMPONENT, out=self.theta[:, 0])
        np.maximum(theta, _NEVER_THIS_VALUE, out=self.theta[:, 1:])

    def scores(self, rows: Rows, span: slice, x: Matrix) -> Array:
        if is_dense(x):
            return _expanded_scores(x, self.lift, self.theta)
        return np.add((x @ self._slopes).T, self.theta[:, :1], order="C")

    @functools.cached_property
    def _slopes(self) -> Array:
        return np.ascontiguousarray(self.theta[:, 1:].T)


class Quadratic(Form):
    """score_j = b_j − ½‖W_j (x − c_j)‖², for diagonal (k, d) or lower triangular (k, d, d) W.

    Components are expanded about one origin, which makes scoring a single GEMM. Those that are
    too tight for that, and all wide triangular ones, are taken about their own centres.
    """

    def __init__(
        self,
        centres: Array,
        whiteners: Array,
        variances: Array,
        bias: Array,
        statistic: Callable[[Array], Array] | None = None,
    ) -> None:
        self.includes_carrier, self.needs_doubles = statistic is None, statistic is not None
        k, d = centres.shape
        order = SQUARES if whiteners.ndim == 2 else PRODUCTS
        self.centres = centres = np.ascontiguousarray(centres)
        self.whiteners = whiteners
        self.bias = bias = np.maximum(bias, NEVER_THIS_COMPONENT)
        origin = np.sort(centres, axis=0)[k // 2]  # a median: one stray component cannot move it
        if order == PRODUCTS and d > widest_expansion(k):
            self.expansion, self.lift = None, Lift(centres, origin, order, np.arange(k), statistic)
            return

        gap = centres - origin
        self.expansion = theta = np.empty(
            (k, 1 + d + (d if order == SQUARES else d * (d + 1) // 2))
        )
        if order == SQUARES:
            precision = sharpness = whiteners * whiteners
            slope, theta[:, 1 + d :] = precision * gap, -0.5 * precision
        else:
            precision = whiteners.mT @ whiteners
            slope, sharpness = (precision @ gap[..., None])[..., 0], precision.diagonal(0, 1, 2)
            theta[:, 1 + d :] = pack(precision) * (-0.5 * multiplicity(d))
        theta[:, 0], theta[:, 1 : 1 + d] = bias - 0.5 * np.vecdot(slope, gap), slope

        tight = np.vecdot(gap * gap + variances, sharpness) > TOO_TIGHT
        if tight.any():
            anchors = np.where(tight[:, None], centres, origin)
            self.lift = Lift(anchors, origin, order, np.flatnonzero(tight), statistic)
        else:
            anchors = origin[None].repeat(k, axis=0)
            self.theta, self.lift = theta, Lift(anchors, origin, order, None, statistic)

    def centred(self) -> "Quadratic":
        form, each = copy.copy(self), np.arange(len(self.bias))
        form.theta, form.lift = None, replace(self.lift, anchors=self.centres, apart=each)
        form._is_whitened_once = False
        return form

    def scores(self, rows: Rows, span: slice, x: Array) -> Array:
        apart, k = self.lift.apart, len(self.bias)
        if self.expansion is None or (apart is not None and len(apart) == k):
            table = np.empty((k, len(x)), like=x)
        else:
            table = _expanded_scores(x, self.lift, self.expansion)
        if apart is None:
            return table
        if self.lift.order == SQUARES:
            whiteners = np.ascontiguousarray(self.whiteners)
            centred.score_diagonal(x, apart, self.centres, whiteners, self.bias, table)
        elif self._is_whitened_once:
            z = (x - self.lift.origin) @ self.whiteners[0].T
            centred.score_diagonal(z, apart, *self._whitened_centres, self.bias, table)
        else:
            centred.score_triangular(x, apart, self.centres, *self._panels, self.bias, table)
        return table

    @functools.cached_property
    def _is_whitened_once(self) -> bool:
        """Whether all share one whitener, and lie near enough for their gaps to survive it."""
        return not self.whiteners.strides[0] and np.abs(self._whitened_centres[0]).max() < 1e4

    @functools.cached_property
    def _whitened_centres(self) -> tuple[Array, Array]:
        centres = (self.centres - self.lift.origin) @ self.whiteners[0].T
        return centres, np.ones_like(centres)

    @functools.cached_property
    def _panels(self) -> tuple[Array, int]:
        k, d = self.centres.shape
        height = 12 if d <= 128 else 96
        bands = [
            self.whiteners[:, top : top + height, : top + height] for top in range(0, d, height)
        ]
        panels = np.concatenate([band.reshape(k, -1) for band in bands], axis=1)
        return np.ascontiguousarray(panels), height


class Direct(Form):
    """score_j = f_j(x) + b_j, for functions whose affine form would cancel. Much slower."""

    includes_carrier = True

    def __init__(self, functions: list[Callable[[Array], Array]], bias: Array, lift: Lift) -> None:
        self._functions, self.bias, self.lift = functions, bias, lift

    def scores(self, rows: Rows, span: slice, x: Matrix) -> Array:
        table = np.empty((len(self.bias), span.stop - span.start))
        step = max(1, (1 << 18) // rows.columns)  # a sparse block may be huge once dense
        for start in range(span.start, span.stop, step):
            block = rows.block(slice(start, min(start + step, span.stop)))
            for out, function in zip(table[:, start - span.start :], self._functions, strict=True):
                np.maximum(function(block), _NEVER_THIS_VALUE, out=out[: len(block)])
        return table + np.maximum(self.bias, NEVER_THIS_COMPONENT)[:, None]


def _expanded_scores(x: Array, lift: Lift, theta: Array) -> Array:
    table = np.empty((len(theta), len(x)), like=x)
    expanded.score(x, lift.origin, lift.order, lift.tile, theta, table)
    return table
