"""Divergences with their slots assigned, as search, k-means and centroids need them."""

import math
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, Protocol

import numpy as np

from dualflat.engine.groups import Groups, Which
from dualflat.engine.kernels.squares import pair_squares
from dualflat.engine.rows import Rows
from dualflat.geometry import centroids, divergences, evaluate
from dualflat.geometry.divergences import Measure
from dualflat.geometry.generator import Generator, Separable
from dualflat.geometry.pairs import Matched
from dualflat.geometry.simplex import OnSimplex
from dualflat.geometry.vector_generators import KullbackLeibler, SquaredEuclidean
from dualflat.neighbors.loss import Chart, Loss, on_edge, touches
from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.domains import SIMPLEX, directions

_EUCLIDEAN = SquaredEuclidean()


class Members(Protocol):
    """How rows stand for distributions, which are a layer above this one."""

    family: Any

    def checked(self, x: Any, name: str) -> Array: ...

    def members(self, rows: Array) -> Any: ...

    def check_interior(self, rows: Array, name: str, job: str) -> None: ...


class Divergence(Loss):
    """Any divergence on arrays. It can be searched under; subclasses also know their centroids.

    `side` is the slot that the centre holds. Matrices are flat here, as the engine has them.
    """

    has_centroid = False
    averages = False  # whether a centroid is `from_means` of the mean `statistic`
    keeps_rows = False  # whether that statistic of a sparse row is sparse
    name = ""
    members: Members | None = None  # if the points are distributions
    recipe: tuple[Callable[..., "Divergence"], tuple[Any, ...]]  # which is all that is saved

    def __init__(self, measure: Measure, side: str, edges: tuple[float, ...] = ()) -> None:
        self.side, self.domain, self.ndim = side, measure.domain, measure.ndim
        orient = {"left": divergences.reversed_, "symmetric": divergences.symmetrised}
        self.measure = orient[side](measure) if side in orient else measure
        self.centre_edges = edges if side != "left" else ()
        self.point_edges = edges if side != "right" else ()

    def __reduce__(self) -> Any:
        return self.recipe

    def prepared(self, table: Matrix) -> Matrix:
        """Checked rows, in the form that the other methods take."""
        return table

    def as_given(self, rows: Array) -> Any:
        """Rows as the kind of points that the user has: vectors, matrices or distributions."""
        return self.shaped(rows) if self.members is None else self.members.members(rows)

    def as_flat(self, points: Any) -> Array:
        """The inverse of `as_given`."""
        if self.members is not None:
            return self.members.checked(points, "the centres")
        return self.flat(np.asarray(points, dtype=float))

    def between(self, x: Array, c: Array) -> Array:
        return self.measure.compute(Matched(self.shaped(x), self.shaped(c)))

    def table(self, x: Matrix, c: Matrix) -> Array:
        return evaluate.table(self.shaped(x), self.shaped(c), self.measure, self.name)

    def shaped(self, x: Matrix) -> Matrix:
        return x if self.ndim == 1 else x.reshape(*x.shape[:-1], *[math.isqrt(x.shape[-1])] * 2)

    def flat(self, x: Array) -> Array:
        return x if self.ndim == 1 else x.reshape(*x.shape[:-2], x.shape[-1] ** 2)

    def statistic(self, x: Matrix) -> Matrix:
        return self.of_points(x)

    def from_means(self, means: Array) -> Array:
        raise NotImplementedError

    def features(self, rows: Rows) -> Callable[[Which], Matrix]:
        """The statistic of some of these rows, which stays sparse if it can."""
        return lambda which: self.statistic(rows.block(which, self.keeps_rows))

    def centroids(
        self, rows: Rows, groups: Groups, start: Array | None = None, tol: float = centroids.PRECISE
    ) -> Array:
        """Each group's centroid. One that is found by iteration is so from `start`, to `tol`."""
        return self.from_means(groups.means(self.features(rows)))

    def improved(self, rows: Rows, groups: Groups, centres: Array) -> Array:
        """Centres that are no worse than these, if those cost less than the centroids."""
        return self.centroids(rows, groups, centres)

    def checked_centroids(self, rows: Rows, groups: Groups) -> Array:
        """`centroids`, for rows that may be on an edge."""
        with np.errstate(all="ignore"):
            centres = self.centroids(rows, groups)
        lost = ~np.isfinite(centres).all(axis=0)
        if self.side == "symmetric" and touches(rows.table, self.point_edges):
            present = groups.means(lambda which: on_edge(rows.block(which), self.point_edges))
            lost |= ((present > 0) & (present < 1 - 1e-12)).any(axis=0)
        if lost.any():
            raise ValueError(
                f"every centre is infinitely far from these points under {self.name} on "
                f"this side, as only some are on the domain's edge in column "
                f"{lost.argmax()}; smooth them, or use 'jensen_shannon'"
            )
        return centres


class Bregman(Divergence):
    is_affine = has_centroid = averages = True

    def __init__(self, generator: Generator, side: str) -> None:
        self.generator = generator.plain  # for centroids; the divergence needs no simplex
        self._g = g = self.generator.whole
        super().__init__(divergences.bregman(g), side, g.edges)
        self.domain, self.keeps_rows = generator.domain, side == "right"
        self.is_separable = isinstance(g, Separable)
        if isinstance(g, Separable):
            right, left = float(side != "left"), float(side != "right")
            if g.ignores_origin:
                right = left = (right + left) / 2
            self.chart = Chart(np.asarray, g.gradient, g.bregman_term, right, left)

    @property
    def is_euclidean(self) -> bool:
        return type(self.generator) is SquaredEuclidean and self.side != "symmetric"

    def between_rows(self, x: Rows, i: Array, c: Rows, j: Array) -> Array:
        if c.is_packed and c.table.dtype == np.float32 and self.is_euclidean:
            x, i, c, j = c, j, x, i  # only the first may be in float32
        if not (self.is_euclidean and x.is_packed and c.is_packed and c.table.dtype == float):
            return super().between_rows(x, i, c, j)
        pair_squares(
            x.table, i.astype(np.int64), c.table, j.astype(np.int64), out := np.empty(len(i))
        )
        return out

    def of_points(self, x: Array) -> Array:
        return self._features(x, "right", is_finite=True)

    def of_centres(self, c: Array) -> Array:
        features = self._features(c, "left", is_finite=True)
        return np.roll(features, c.shape[1], axis=1) if self.side == "symmetric" else features

    def statistic(self, x: Matrix) -> Matrix:
        return self._features(x, "right", is_finite=False)

    def from_means(self, means: Array) -> Array:
        if self.side == "right":
            return means
        with np.errstate(all="ignore"):
            if self.side == "left":
                centres = self.generator.inverse_gradient(self.shaped(means))
            else:
                mean, slope = map(self.shaped, np.split(means, 2, axis=1))
                centres = centroids.symmetric(self.generator, mean, slope)
        if not np.isfinite(centres).all() and np.isfinite(means).all():
            raise ValueError(
                f"these points are too extreme for float64 to resolve ∇F of {self._g!r}"
            )
        return self.flat(centres)

    def finite(self, x: Array, c: Array) -> Array:
        values, g = self.between(x, c), self._g
        if not isinstance(g, Separable) or not g.edges or values.max(initial=0) < np.inf:
            return values
        pairs = {"right": [(x, c)], "left": [(c, x)], "symmetric": [(x, c), (c, x)]}[self.side]
        terms = (
            np.where(on_edge(q, g.edges), g.term(p) - g.term(q), g.bregman_term(p, q))
            for p, q in pairs
        )
        return np.asarray(sum(terms)).sum(axis=-1)

    def _features(self, x: Array, plain_side: str, is_finite: bool) -> Array:
        if self.side == plain_side:
            return x
        slope = self.flat(self._g.gradient(self.shaped(x)))
        if is_finite and self._g.edges:
            slope[np.isinf(slope)] = 0
        return np.hstack([x, slope]) if self.side == "symmetric" else slope


class Total(Divergence):
    """B(c : x) / norm(x). Its centroid, the t-centre, is the left one under weights 1 / norm."""

    is_affine = has_centroid = averages = True

    def __init__(self, generator: Generator, norm: Callable[[Array], Array]) -> None:
        self._plain, self._norm = Bregman(generator, "left"), norm
        super().__init__(divergences.total(generator, norm), "left", generator.edges)

    def of_points(self, x: Array) -> Array:
        return self._over_norm(self._plain.of_points(x), x)

    def of_centres(self, c: Array) -> Array:
        return np.column_stack([c, -self._plain.generator.value(self.shaped(c))])

    def statistic(self, x: Matrix) -> Matrix:
        return self._over_norm(self._plain.statistic(x), x)

    def from_means(self, means: Array) -> Array:
        return self._plain.from_means(means[:, :-1] / means[:, -1:])

    def finite(self, x: Array, c: Array) -> Array:
        return self._plain.finite(x, c) / self._norm(self.shaped(x))

    def _over_norm(self, slopes: Array, x: Array) -> Array:
        return np.column_stack([slopes, np.ones(len(x))]) / self._norm(self.shaped(x))[:, None]


class Alpha(Divergence):
    """A multiple of D_α(x : c), whose centroid is the power mean of order α."""

    is_separable = has_centroid = averages = True

    def __init__(self, alpha: float, simplex: bool, scale: float = 1.0) -> None:
        scaled = divergences.scaled(divergences.alpha_divergence(alpha), scale)
        super().__init__(scaled._replace(domain=SIMPLEX) if simplex else scaled, "right")
        self._alpha, self._scale, self._simplex = alpha, scale, simplex
        self.is_affine = self.keeps_rows = 0 < alpha < 1
        self.centre_edges, self.point_edges = (0,) * (alpha > 1), (0,) * (alpha < 0)
        if alpha == 0.5:
            self.chart = _root_chart(2 * scale)

    def of_points(self, x: Matrix) -> Matrix:
        with np.errstate(divide="ignore"):
            return x**self._alpha

    def of_centres(self, c: Array) -> Array:
        return c ** (1 - self._alpha) * (self._scale / (self._alpha * (1 - self._alpha)))

    def from_means(self, means: Array) -> Array:
        centres = np.maximum(means, 0) ** (1 / self._alpha)
        return centres / centres.sum(axis=1, keepdims=True) if self._simplex else centres


class Cosine(Divergence):
    """1 − cos, on rows that `prepared` has scaled to length 1."""

    is_affine = is_separable = has_centroid = averages = keeps_rows = True
    chart = Chart(np.asarray, _EUCLIDEAN.gradient, _EUCLIDEAN.bregman_term, 0.25, 0.25)

    def __init__(self) -> None:
        half = divergences.scaled(divergences.l2(), 0.5)
        super().__init__(divergences.cosine()._replace(compute=half.compute), "right")

    def prepared(self, table: Matrix) -> Matrix:
        return directions(table.astype(float, copy=False))

    def of_points(self, x: Array) -> Array:
        return x

    def of_centres(self, c: Array) -> Array:
        return c

    def from_means(self, means: Array) -> Array:
        means = means.copy()
        means[~means.any(axis=1), 0] = 1  # where rows cancel, every direction is as good
        return directions(means)


class Jensen(Divergence):
    """The skew Jensen divergence, in which the centre has `share` of the mixed point."""

    has_centroid = True

    def __init__(self, generator: Generator, share: float, scale: float = 1.0) -> None:
        self._generator, self._share = generator.plain, share
        self._is_shannon = self._generator.whole == KullbackLeibler()
        self.is_separable = isinstance(generator.whole, Separable)
        measure = divergences.jensen(generator, 1 - share)
        if self._is_shannon and share == 0.5:
            measure = measure._replace(compute=methodcaller("jensen_shannon"), sparse_p=True)
            self.chart = _root_chart(scale * math.log(2) / 2)._replace(stretch=1 / math.log(2))
        super().__init__(measure if scale == 1 else divergences.scaled(measure, scale), "right")

    def centroids(
        self, rows: Rows, groups: Groups, start: Array | None = None, tol: float = centroids.PRECISE
    ) -> Array:
        g, share = self._generator, self._share
        if start is None:
            start = groups.means(partial(rows.block, keep_sparse=True))
        if self._is_shannon:
            return centroids.jensen_shannon(
                rows, groups, share, isinstance(g, OnSimplex), start, tol
            )

        def points(which: Which) -> Array:
            return self.shaped(rows.block(which))

        return self.flat(centroids.skew_jensen(g, points, groups, share, self.shaped(start), tol))


class Monotone(Divergence):
    """A rising function of another loss, which a search may use in its place."""

    def __init__(self, inner: Divergence, function: Any, inverse: Any) -> None:
        self.inner, self._function, self.inverse = inner, function, inverse
        outer = divergences.mapped(inner.measure, self.function)._replace(domain=inner.domain)
        super().__init__(outer, "right")

    def function(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self._function(values)


def _root_chart(scale: float) -> Chart:
    """scale·‖√x − √c‖²"""
    return Chart(np.sqrt, _EUCLIDEAN.gradient, _EUCLIDEAN.bregman_term, scale / 2, scale / 2)
