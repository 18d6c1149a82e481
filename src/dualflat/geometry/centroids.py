"""The centroids that are more than one weighted mean. Each function finds k of them at once."""

from collections.abc import Callable

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from dualflat.engine.groups import Groups, Which
from dualflat.engine.rows import Rows
from dualflat.geometry.generator import Generator, Separable
from dualflat.geometry.matrix_generators import LogDet
from dualflat.geometry.simplex import OnSimplex
from dualflat.geometry.vector_generators import ItakuraSaito, KullbackLeibler
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array, Matrix, with_entries
from dualflat.numeric.roots import roots
from dualflat.numeric.warnings import warn

PRECISE = 1e-13
_MOST_STEPS = 5000


def symmetric(g: Generator, mean: Array, slope: Array) -> Array:
    """The minimisers of Σ w·(B(x : c) + B(c : x)), from the means of x and of ∇F(x)."""
    if g.ignores_origin:
        return mean
    if g == KullbackLeibler():
        return _jeffreys(mean, slope)
    if isinstance(g, OnSimplex) and g.whole == KullbackLeibler():
        slope = special.log_softmax(slope, axis=-1)
        low = (mean + slope).max(axis=1) - 1
        shift = roots(
            lambda s, j: _jeffreys(mean[j], slope[j] - s[:, None]).sum(1) - 1, low, 0 * low
        )
        return _jeffreys(mean, slope - shift[:, None])
    if g == ItakuraSaito():
        return np.sqrt(mean) / np.sqrt(-slope)
    if g == LogDet():
        return linalg.geometric_mean(mean, -slope)
    if isinstance(g, Separable):  # then each coordinate is a problem of its own
        return _descend(g, mean.reshape(-1, 1), slope.reshape(-1, 1)).reshape(mean.shape)
    found = _descend(g, mean, slope)
    return found / found.sum(axis=1, keepdims=True) if isinstance(g, OnSimplex) else found


def skew_jensen(
    g: Generator,
    points: Callable[[Which], Array],
    groups: Groups,
    share: float,
    start: Array,
    tol: float = PRECISE,
) -> Array:
    """The minimisers of Σ w·J(c : x), where c has this share of the mixed point, by the
    convex-concave procedure: c ← ∇F*(Σ w·∇F(share·c + (1 − share)·x))."""
    filled = groups.totals() > 0

    def step(c: Array) -> Array:
        slopes = groups.means(
            lambda which: g.gradient(share * c[groups.labels[which]] + (1 - share) * points(which))
        )
        c = c.copy()
        c[filled] = g.inverse_gradient(slopes[filled])
        return c

    return fixed_point(step, start, tol * (1 - share), g.ndim == 1 and g.domain.low >= 0)


def jensen_shannon(
    rows: Rows, groups: Groups, share: float, simplex: bool, start: Array, tol: float = PRECISE
) -> Array:
    """`skew_jensen` for KL, by Newton's method in log c: where most rows are 0 the other crawls.

    Each coordinate solves Σ w·log(1 + odds·x/c) = λ − log(share), with λ = 0 off the simplex.
    """
    odds = (1 - share) / share
    mean = groups.means(lambda which: rows.block(which, keep_sparse=True))
    present = mean > 0
    filled = present.any(axis=1)
    # The left side falls and is convex in log c, so any start converges.
    floor = np.log(np.where(present, mean, 1)) - 600

    def averaged(function: Callable[[Array], Array], c: Array) -> Array:
        def features(which: Which) -> Matrix:
            x, labels = rows.block(which, keep_sparse=True), groups.labels[which]
            if isinstance(x, np.ndarray):
                return function(odds * x / c[labels])
            ratios = odds * x.data / c[labels.repeat(np.diff(x.indptr)), x.indices]
            return with_entries(x, function(ratios))

        return groups.means(features)

    def step(before: Array) -> Array:
        c = np.where(present, np.maximum(before, np.maximum(np.exp(floor), 1e-300)), 1)
        steepness = np.where(present, averaged(lambda r: r / (1 + r), c), 1)
        excess = averaged(np.log1p, c) + np.log(share)

        def logs(level: Array, j: Array) -> Array:
            moved = np.log(c[j]) + (excess[j] - level[:, None]) / steepness[j]
            return np.where(present[j], np.maximum(moved, floor[j]), -np.inf)

        which, level = np.flatnonzero(filled), np.zeros(filled.sum())
        if simplex:
            low, high = (  # the levels at which the largest coordinate is 1, and 1/d
                np.where(present, excess + steepness * np.log(c * d), -np.inf)[which].max(axis=1)
                for d in (1, c.shape[1])
            )
            level = roots(lambda s, j: special.logsumexp(logs(s, which[j]), axis=1), low, high)
            level = np.maximum(level, np.log(share) * 0.99)
        after = np.zeros_like(before)
        after[which] = np.exp(logs(level, which))
        return after

    return fixed_point(step, np.where(start > 0, start, mean), tol)


def fixed_point(
    step: Callable[[Array], Array], start: Array, tol: float, positive: bool = False
) -> Array:
    """Iterate until no centre moves by `tol` of its size, or rounding stops them from settling.

    If they are `positive`, each coordinate is measured against itself.
    """
    axes, c, least, stalled = tuple(range(1, start.ndim)), start, np.inf, 0
    for _ in range(_MOST_STEPS):
        before, c = c, step(c)
        sizes = c if positive else (np.abs(c) + np.abs(start)).max(axis=axes, keepdims=True)
        change = (np.abs(c - before) / (sizes + 1e-300)).max()
        least, stalled = min(least, change), stalled + 1 if least <= change < 1e-7 else 0
        if not change > tol or stalled > 5:
            return c
    warn(f"a centroid still moved by {change:.1g} of its size at the last step", ConvergenceWarning)
    return c


def _jeffreys(mean: Array, slope: Array) -> Array:
    """a / W(e·a/g) for arithmetic and geometric means a and g, and 0 where every row is."""
    with np.errstate(all="ignore"):
        return np.where(mean > 0, mean / special.wrightomega(1 + np.log(mean) - slope), 0)


def _descend(g: Generator, mean: Array, slope: Array) -> Array:
    """Minimise B(mean : c) + B(c : left centroid) by natural gradient steps."""
    left, each = g.inverse_gradient(slope), (..., *[None] * g.ndim)
    size = np.ones(len(mean))

    def energy(c: Array) -> Array:
        inside = g.domain.admits(c, g.ndim)
        c = np.where(inside[each], c, left)
        return np.where(inside, g.bregman(mean, c) + g.bregman(c, left), np.inf)

    def direction(c: Array) -> Array:
        # ∇²F⁻¹ times a vector is a derivative of ∇F*, so no Hessian is needed.
        own = g.gradient(c)
        ahead, behind, far = (g.inverse_gradient(own + h * (slope - own)) for h in (1e-5, 0, 2e-5))
        return (mean - c + (4 * ahead - 3 * behind - far) / 2e-5) / 2

    def step(c: Array) -> Array:
        way, level = np.nan_to_num(direction(c)), energy(c)
        size[:] = np.minimum(2 * size, 1)
        for _ in range(60):
            # Going further must not be uphill either, or steps could swing to and fro.
            trial, further = (energy(c + s * size[each] * way) for s in (1, 1.5))
            worse = np.maximum(trial, further) > level * (1 + 1e-14)
            if not worse.any():
                break
            size[worse] /= 2
        return np.where(worse[each], c, c + size[each] * way)

    with np.errstate(all="ignore"):
        return fixed_point(step, (mean + left) / 2, 1e-11)
