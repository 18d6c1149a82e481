"""Brute force: blocks of bounds on the losses of all pairs, by the fastest product that fits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.engine.kernels.shortlist import collect
from dualflat.engine.kernels.sparse import add_sparse_products, parts_of
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.neighbors.frame import Frame, largest, sample_of
from dualflat.neighbors.loss import Loss, on_edge, touches
from dualflat.neighbors.shortlist import Shortlists, Slack
from dualflat.numeric.arrays import Array, Matrix, dense, entry_sums, with_entries

_BLOCK = 1 << 17  # entries of a table, or of rows being lifted, that stay in cache
_INFINITE = 1e250  # times the uncovered mass, this stands for an infinite loss in float64
_STAND_INS = Slack(relative=0.0, finite=1e-20 * _INFINITE, slop=1e-11 * _INFINITE)


class DenseScreen:
    """One product of lifted rows. If some losses are infinite, further columns give them as a
    huge multiple of the uncovered mass."""

    def __init__(self, loss: Loss, stored: Array, dtype: Any, query_edges: bool) -> None:
        rows = Rows(stored)
        sample = sample_of(rows)
        self._frame = frame = Frame(loss, sample, sample)
        self._loss, self._most = loss, largest(dtype)
        self._edges = (
            loss.centre_edges if touches(stored, loss.centre_edges) else (),
            loss.point_edges if query_edges else (),
        )
        self._reach = max(float(stored.max()), *loss.point_edges, 1e-300) if query_edges else 0.0
        width = frame.width + rows.columns * sum(map(len, self._edges))
        self._vectors = np.empty((len(rows), width), dtype)
        self.batch = min(max(256, _BLOCK // len(rows)), 1 + 16 * _BLOCK // width)

        def lift(span: slice) -> Array:
            c, out = rows.block(span), self._vectors[span]
            for (edge, of_centres), columns in self._edge_columns(out):
                columns[:] = c == edge if of_centres else self._gaps(c, edge, self._reach)
            return frame.centres(c, out)

        self._errors = np.concatenate(gather(lift, rows.spans(max(16, _BLOCK // width))))

    def fill(self, queries: Matrix, lists: Shortlists, radius: float | None) -> None:
        frame, dtype, x = self._frame, self._vectors.dtype, dense(queries)
        lifted = frame.points(x, np.empty((len(x), self._vectors.shape[1]), dtype))
        norms = lifted[:, frame.width - 1].astype(float)
        # The least gap stands for a loss far above every finite one, and the greatest is in range.
        huge, reach = 1e16 * self._most**2, self._reach or max(x.max(), *self._edges[0], 1e-300)
        for (edge, of_centres), columns in self._edge_columns(lifted):
            columns[:] = huge * (self._gaps(x, edge, reach) if of_centres else x == edge)
        if radius is not None:
            lists.limits[:] = self._score_at(radius, x, lifted[:, : frame.width], norms)
        barred = any(self._edges)
        relative = 4 * frame.rounding(dtype) * len(lifted.T) / frame.width if barred else 0.0
        slack = Slack(relative, finite=10 * self._most**2, slop=2e-12 * huge * len(lifted.T))
        width = max(64, _BLOCK // len(x) // 64 * 64)
        width = len(self._vectors) if len(self._vectors) <= 4 * width else width
        buffer = np.empty(len(x) * min(width, len(self._vectors)), dtype)

        def table(span: slice) -> Array:
            block = self._vectors[span]
            out = buffer[: len(x) * len(block)].reshape(len(x), -1)
            return np.matmul(lifted, block.T, out=out)

        with np.errstate(all="ignore"):
            _scan(table, width, norms, self._errors, slack, lists)

    def _score_at(self, radius: float, x: Array, lifted: Array, norms: Array) -> Array:
        """The highest score of a loss of `radius`, from that of a centre whose loss is known."""
        frame, vector = self._frame, np.empty((1, self._frame.width), lifted.dtype)
        errors, known = (
            frame.centres(frame.point[None], vector)[0],
            self._loss.finite(x, frame.point),
        )
        with np.errstate(all="ignore"):
            upper = lifted @ vector[0] + 2 * (errors[0] + errors[1] * norms)
            limits = upper + (radius - known + 1e-11 * (radius + np.abs(known))) / frame.unit
        return np.where(np.isnan(limits), np.inf, limits)

    def _edge_columns(self, vectors: Array) -> list[tuple[tuple[float, bool], Array]]:
        kinds = [(edge, side == 0) for side in (0, 1) for edge in self._edges[side]]
        parts = np.split(vectors[:, self._frame.width :], len(kinds), axis=1) if kinds else []
        return list(zip(kinds, parts, strict=True))

    @staticmethod
    def _gaps(x: Array, edge: float, reach: float) -> Array:
        gaps = np.abs(x - edge)
        return np.where(gaps > 1e3 * reach, np.nan, np.maximum(gaps / reach, 1e-12 * (gaps > 0)))


class SparseScreen:
    """Products over the non-zeros alone, in float64, for a separable affine loss."""

    def __init__(self, loss: Loss, stored: Matrix) -> None:
        self._loss, self._n = loss, stored.shape[0]
        self.batch = max(32, _BLOCK // self._n)
        c = _without_zeros(stored)
        theta, norms = _features(loss.of_centres, c)
        own = loss.finite(np.zeros(1), c.data[:, None])
        self._bias, self._mass = entry_sums(c, own), entry_sums(c, np.abs(c.data))
        self._sizes = np.diff(c.indptr)
        self._rounding = 1e-11 + 1e-15 * self._sizes.max()
        self._errors = self._rounding * np.column_stack([entry_sums(c, np.abs(own)), norms])
        self._blocks = {}
        for start in range(0, self._n, _BLOCK // 16):
            entries = slice(*c.indptr[[start, min(start + _BLOCK // 16, self._n)]])
            block = c[start : start + _BLOCK // 16]
            block = with_entries(block, np.arange(block.nnz)).tocsc()
            values = np.vstack([-theta[entries].T, np.abs(c.data[entries])])
            self._blocks[start] = values.take(block.data, axis=1), *parts_of(block)[1:]

    def fill(self, queries: Matrix, lists: Shortlists, radius: float | None) -> None:
        loss, x = self._loss, _without_zeros(queries)
        t, norms = _features(loss.of_points, x)
        (columns, firsts), masses = parts_of(x)[1:], entry_sums(x, np.abs(x.data))
        reach = max(masses.max(), self._mass.max() * bool(loss.point_edges), 1e-300)
        if radius is not None:
            own = loss.finite(x.data[:, None], np.zeros(1))
            lists.limits[:] = radius - entry_sums(x, own)
            lists.limits[:] += self._rounding * (radius + entry_sums(x, np.abs(own)))

        def table(span: slice) -> Array:
            values, rows, starts = self._blocks[span.start]
            bias, errors = self._bias[span], self._errors[span]

            def product(mine: Array, theirs: Array, start: Any) -> Array:
                out = np.empty((x.shape[0], len(bias)))
                out[:] = start
                add_sparse_products(mine, columns, firsts, theirs, rows, starts, out)
                return out

            lower = bias - errors[:, 0] - np.multiply.outer(norms, errors[:, 1])
            for mine, theirs in zip(np.ascontiguousarray(t.T), values, strict=False):
                add_sparse_products(mine, columns, firsts, theirs, rows, starts, lower)
            if not (loss.centre_edges or loss.point_edges):
                return lower
            # The mass cancels, so a count of entries says whether any of it is uncovered.
            minus, ones = -np.ones(x.nnz), np.ones(values.shape[1])
            count, mass = np.zeros(1), np.zeros(1)
            if loss.centre_edges:
                count = product(minus, ones, np.diff(x.indptr)[:, None])
                mass = product(-np.abs(x.data), ones, masses[:, None])
            if loss.point_edges:
                count = count + product(minus, ones, self._sizes[span])
                mass = mass + product(minus, values[-1], self._mass[span])
            return np.where(count > 0, _stand_in(mass / reach), lower)

        slack = _STAND_INS
        _scan(table, _BLOCK // 16, norms, self._errors, slack, lists)


class TableScreen:
    """The loss's own table, for one that is not affine."""

    def __init__(self, loss: Loss, stored: Matrix) -> None:
        self._loss, self._stored = loss, Rows(stored)
        self.batch = max(256, _BLOCK // stored.shape[0])

    def fill(self, queries: Matrix, lists: Shortlists, radius: float | None) -> None:
        loss, n = self._loss, queries.shape[0]
        if radius is not None:
            lists.limits[:] = radius * (1 + 1e-8)

        stays_sparse = self._stored.is_sparse and not (loss.centre_edges or loss.point_edges)

        def table(span: slice) -> Array:
            c = self._stored.block(span, stays_sparse)
            values = np.ascontiguousarray(loss.table(queries, c))
            if np.isinf(values).any():
                x, c = dense(queries), dense(c)
                mass = _uncovered(x, c, loss.centre_edges) + _uncovered(c, x, loss.point_edges).T
                values = np.where(values == np.inf, _stand_in(mass / (1 + mass)), values)
            return values

        most = 350 if stays_sparse else (1 << 21) // self._stored.columns
        width = max(8, min(2 * _BLOCK // n, most))
        slack = _STAND_INS._replace(relative=1e-8)
        _scan(table, width, np.zeros(n), np.zeros((len(self._stored), 2)), slack, lists)


def _scan(
    table: Callable[[slice], Array],
    width: int,
    norms: Array,
    errors: Array,
    slack: Slack,
    lists: Shortlists,
) -> None:
    starts = np.arange(0, len(errors), width)
    # In their own order, sorted rows could each be the nearest so far.
    for start in starts[even_positions(1 << 30, len(starts)).argsort()].tolist():
        block = table(slice(start, start + width))
        if start == 0:
            _guess_limits(block, norms, errors[:width], slack, lists)
        collect(block, start, norms, errors, *slack, *lists)


def _guess_limits(
    table: Array, norms: Array, errors: Array, slack: Slack, lists: Shortlists
) -> None:
    """The k-th least of the minima of a few sets of columns spares the heaps much work."""
    k, (n, width), (relative, finite, slop) = lists.heaps.shape[1], table.shape, slack
    sets = 64 * -(-k // 32)
    if k and width >= 2 * sets:
        minima = table[:, : width // sets * sets].reshape(n, -1, sets).min(axis=1)
        lower = np.sort(minima, axis=1)[:, k - 1].astype(float)
        upper = lower + relative * np.abs(lower) + slop * (lower > finite)
        upper += 2 * (errors[:, 0].max() + errors[:, 1].max() * norms)
        np.fmin(lists.limits, upper, out=lists.limits)


def _stand_in(mass: Any) -> Array:
    return _INFINITE * np.maximum(mass, 1e-15)


def _uncovered(x: Array, c: Array, edges: tuple[float, ...]) -> Array:
    start = np.zeros((len(x), len(c)))
    return sum((np.abs(x - edge) @ on_edge(c, (edge,)).T for edge in edges), start)


def _without_zeros(table: Matrix) -> Matrix:
    table = sparse.csr_array(table, dtype=float, copy=True)
    table.eliminate_zeros()
    return table


def _features(function: Callable[[Array], Array], table: Matrix) -> tuple[Array, Array]:
    """The features of each entry, measured from those of 0, and each row's norm for its error."""
    at_zero = function(np.zeros((1, 1)))
    features = function(table.data[:, None]) - at_zero
    squares = np.einsum("ia,ia->i", features, features) + 1e-8 * (at_zero * at_zero).sum()
    return features, np.sqrt(entry_sums(table, squares))
