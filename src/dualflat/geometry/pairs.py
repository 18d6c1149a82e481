"""The sums that divergences on arrays are made of, for matched points and for all pairs."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from dualflat.engine import tables
from dualflat.engine.kernels.overlap import subtract_minima, subtract_overlaps
from dualflat.engine.kernels.sparse import parts_of
from dualflat.engine.sparse import over_entries
from dualflat.engine.tables import Side
from dualflat.geometry.generator import Generator, Separable
from dualflat.geometry.vector_generators import SquaredEuclidean
from dualflat.numeric import ratios
from dualflat.numeric.arrays import (
    Array,
    Matrix,
    dense,
    entry_sums,
    last_sums,
    lengths_of,
    row_sums,
    with_entries,
)
from dualflat.numeric.domains import SMALLEST, are_in_range, directions

Formula = Callable[[Array, Array], Array]  # of points that broadcast
_EUCLIDEAN = SquaredEuclidean()


class Matched:
    """Each point of p against the matching point of q."""

    def __init__(self, p: Matrix, q: Matrix) -> None:
        self.p, self.q = p, q

    def reverse(self, divergence: Callable[[Self], Array]) -> Array:
        """A divergence with its arguments swapped."""
        return divergence(type(self)(self.q, self.p))

    def of_second(self, function: Callable[[Array], Array]) -> Array:
        """A function of each point of q, shaped to go with the divergences."""
        return function(dense(self.q))

    def apply(self, formula: Formula) -> Array:
        return formula(self.p, self.q)

    def bregman(self, generator: Generator) -> Array:
        return generator.bregman(self.p, self.q)

    def cosine(self) -> Array:
        """1 − cos, as half the squared distance between directions, which does not cancel."""
        return type(self)(directions(self.p), directions(self.q)).bregman(_EUCLIDEAN) / 2

    def alpha(self, alpha: float) -> Array:
        return self.apply(lambda p, q: last_sums(ratios.alpha_term(p, q, alpha)))

    def total_variation(self) -> Array:
        return self.apply(lambda p, q: last_sums(np.abs(p - q)) / 2)

    def jensen_shannon(self) -> Array:
        return self.apply(lambda p, q: last_sums(ratios.jensen_shannon_term(p, q)))


class Crossed(Matched):
    """Each point of p against every point of q, by a matrix product wherever there is one."""

    def reverse(self, divergence: Callable[[Self], Array]) -> Array:
        return super().reverse(divergence).T

    def apply(self, formula: Formula) -> Array:
        q = dense(self.q)
        step = max(1, tables.ENTRIES // q.size)
        starts = range(0, self.p.shape[0], step)
        return np.concatenate([formula(dense(self.p[i : i + step])[:, None], q) for i in starts])

    def bregman(self, generator: Generator) -> Array:
        g, p, q = generator, self.p, self.q
        if sparse.issparse(p) and isinstance(g, Separable):
            left = Side(row_sums(g.term, p), p, _sizes(g, p))
            if sparse.issparse(q) and g.is_level_at_zero:
                offsets = row_sums(lambda x: g.conjugate_at_gradient(x[:, None]), q)
                right = Side(
                    offsets, with_entries(q, g.gradient(q.data)), np.abs(offsets) + _sizes(g, q)
                )
                cost = 1 + p.nnz // p.shape[0] + q.nnz // q.shape[0]
                return tables.by_product(
                    left, right, lambda i, j: over_entries(g.bregman, p[i], q[j]), cost
                )
            q = dense(q)
        elif type(g) is SquaredEuclidean:
            return tables.squared_gaps(p, dense(q), (np.ones(len(p)), np.ones(q.shape[0])))
        else:
            p, q = dense(p), dense(q)
            if g.ignores_origin:
                p, q = p - q[0], q - q[0]
            left = Side(g.value(p), p.reshape(len(p), -1), g.size(p))
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes, offsets = g.gradient(q).reshape(len(q), -1), g.conjugate_at_gradient(q)
        right = Side(offsets, slopes, np.abs(offsets) + g.size(q))
        return self._by_product(left, right, q, lambda pair: pair.bregman(g))

    def cosine(self) -> Array:
        p, q = self.p, self.q
        if not (sparse.issparse(p) or sparse.issparse(q)):
            lengths = lengths_of(p), lengths_of(q)
            if all(map(are_in_range, lengths)):
                return tables.squared_gaps(p, q, lengths) / 2
        return super().cosine()

    def alpha(self, alpha: float) -> Array:
        if alpha < 0:
            return self.reverse(lambda pair: pair.alpha(1 - alpha))
        p, q = self.p, dense(self.q)
        a, b = p.sum(axis=1) / (1 - alpha), q.sum(axis=1) / alpha
        with np.errstate(divide="ignore", over="ignore"):
            left = Side(a, p**alpha, np.abs(a))
            right = Side(b, q ** (1 - alpha) / (alpha * (1 - alpha)), np.abs(b))
        return self._by_product(left, right, q, lambda pair: pair.alpha(alpha))

    def total_variation(self) -> Array:
        if not sparse.issparse(self.p) and self._cost < 32:
            return cdist(self.p, dense(self.q), "cityblock") / 2
        p, q = _as_csr(self.p), self.q
        left, right = (Side(x.sum(axis=1) / 2, x, x.sum(axis=1)) for x in (p, q))
        table, exact = _by_kernel(subtract_minima, p, q), self._exact(Matched.total_variation)
        return tables.with_offsets(table, left, right, exact, self._cost)

    def jensen_shannon(self) -> Array:
        p, q = _as_csr(self.p), self.q
        own_terms = with_entries(q, _x_log_x(q.data)) if sparse.issparse(q) else _x_log_x(q)
        terms, a, b = _x_log_x(p.data), p.sum(axis=1), q.sum(axis=1)
        left = Side(
            (entry_sums(p, terms) + math.log(2) * a) / 2, p, entry_sums(p, np.abs(terms)) + a
        )
        right = Side(math.log(2) * b / 2, q, row_sums(np.abs, own_terms) + b)
        table = _by_kernel(subtract_overlaps, p, q, own_terms)
        return tables.with_offsets(
            table, left, right, self._exact(Matched.jensen_shannon), self._cost
        )

    def _by_product(
        self, left: Side, right: Side, q: Array, divergence: Callable[[Matched], Array]
    ) -> Array:
        # On the domain's edge q's vector is infinite, and so is the divergence from elsewhere.
        exact, edge = self._exact(divergence), np.isinf(right.vectors)
        if edge.any():
            edge &= (q == 0) | (np.abs(q) == 1)  # and not a mere overflow
        if not edge.any():
            return tables.by_product(left, right, exact, self._cost)
        barred = _off_edge(self.p, q, edge)

        def unless_barred(rows: Array, columns: Array) -> Array:
            values, free = np.full(len(rows), np.inf), ~barred[rows, columns]
            values[free] = exact(rows[free], columns[free])
            return values

        right = right._replace(vectors=np.where(edge, 0, right.vectors))
        return np.where(barred, np.inf, tables.by_product(left, right, unless_barred, self._cost))

    @property
    def _cost(self) -> int:
        return math.prod(self.q.shape[1:])

    def _exact(self, divergence: Callable[[Matched], Array]) -> tables.Exact:
        return lambda rows, columns: divergence(
            Matched(dense(self.p[rows]), dense(self.q[columns]))
        )


def _sizes(g: Separable, x: Matrix) -> Array:
    return row_sums(lambda values: g.size(values[..., None]), x)


def _as_csr(x: Matrix) -> Matrix:
    if not isinstance(x, np.ndarray) or not x.all():
        return sparse.csr_array(x)
    n, d = x.shape  # SciPy is slow to convert a table with no zeros
    return sparse.csr_array((x.ravel(), np.tile(np.arange(d), n), d * np.arange(n + 1)), (n, d))


def _by_kernel(add: Callable[..., None], p: Matrix, *others: Matrix) -> Array:
    """The sums that a kernel makes of each row's entries, against the rows of other tables."""
    entries, parts = parts_of(p), []
    for start in range(0, others[0].shape[0], 350):  # few enough to stay in cache
        some = [np.ascontiguousarray(dense(x[start : start + 350].T)) for x in others]
        parts.append(np.zeros((p.shape[0], some[0].shape[1])))
        add(*entries, *some, parts[-1])
    return np.hstack(parts) if len(parts) > 1 else parts[0]


def _x_log_x(x: Array) -> Array:
    return x * np.log(np.maximum(x, SMALLEST))


def _off_edge(p: Matrix, q: Array, edge: Array) -> Array:
    """Whether p_i differs from q_j in any coordinate where q_j is on the edge."""
    barred = np.zeros((p.shape[0], len(q)), dtype=bool)
    for value in np.unique(q[edge]):
        places = (edge & (q == value)).T.astype(np.float32)
        if value == 0:
            barred |= (p != 0).astype(np.float32) @ places > 0
        else:  # by the matches, which are few in a sparse row
            barred |= (p == value).astype(float) @ places < np.count_nonzero(places, axis=0)
    return barred
