"""A k-d tree, for few columns and a loss that is a sum over them."""

import math

import numpy as np

from dualflat.engine.kernels import tree
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.neighbors.loss import Chart
from dualflat.neighbors.shortlist import Shortlists
from dualflat.numeric.arrays import Array, Matrix, dense

_LEAF = 128  # rows in a leaf, at most on average
_PER_LEAF = 4  # rows of the sample that places the cuts
_STEEP, _FAR = 1e250, 1e150  # an infinite slope, and a loss that is taken to be infinite


class Tree:
    """The cuts come from a sample, so building costs each row one descent and one move.

    Rows that are infinitely far are never listed.
    """

    batch = 2000

    def __init__(self, chart: Chart, stored: Array) -> None:
        self._chart, rows, (n, d) = chart, Rows(stored), stored.shape
        n_leaves = 2 ** max(0, math.ceil(math.log2(n / _LEAF)))
        picked = even_positions(n, _PER_LEAF * n_leaves)
        sample = chart.coordinates(rows.block(picked))
        middle = np.median(sample[:255], axis=0)
        self._origin = np.where(np.isfinite(chart.slope(middle)), middle, 0.5)
        self._tilt = chart.slope(self._origin)

        self._cuts, spans = self._choose_cuts(sample), rows.spans((1 << 16) // d)
        leaves = np.concatenate(gather(lambda s: self._leaves(rows.block(s)), spans))
        self._starts, self._order = np.zeros(n_leaves + 2, np.int64), np.empty(n, np.int64)
        tree.sort_by_leaf(leaves, self._starts, self._order)

        self._u, self._slopes, self._heights = np.empty((d, n)), np.empty((d, n)), np.empty(n)

        def lay_out(span: slice) -> None:
            u = self._u[:, span]
            u[:] = chart.coordinates(rows.block(self._order[span])).T
            slopes, heights = self._tangents(u.T)
            self._slopes[:, span], self._heights[span] = slopes.T, heights.T.sum(axis=0)

        gather(lay_out, spans)
        self._boxes = self._bounding_boxes(n_leaves)

    def fill(self, queries: Matrix, lists: Shortlists, radius: float | None) -> None:
        chart = self._chart
        lists.limits[:] = _FAR if radius is None else radius * (1 + 1e-11)
        tree.search(
            self._described(chart.coordinates(dense(queries))),
            self._boxes,
            self._starts,
            self._order,
            self._u,
            self._slopes,
            self._heights,
            np.abs(self._tilt),
            chart.right,
            chart.left,
            chart.stretch * (1 + 1e-11),
            *lists,
        )

    def visiting_order(self, queries: Array) -> Array:
        """An order in which each query finds the last one's leaves in cache."""
        return self._leaves(Rows(queries).block()).argsort()

    def _leaves(self, x: Array) -> Array:
        leaves = np.empty(len(x), dtype=np.int32)
        tree.route(self._chart.coordinates(x), *self._cuts, leaves)
        return leaves

    def _tangents(self, u: Array) -> tuple[Array, Array]:
        chart = self._chart
        with np.errstate(all="ignore"):
            slopes = np.clip(chart.slope(u) - self._tilt, -_STEEP, _STEEP)
            is_even = chart.right == chart.left  # then the heights cancel
            return slopes, np.zeros_like(u) if is_even else chart.term(u, self._origin)

    def _described(self, u: Array) -> Array:
        return np.ascontiguousarray(np.stack([u, *self._tangents(u)], axis=-2))

    def _choose_cuts(self, sample: Array) -> tuple[Array, Array]:
        """Halve each node of the sample along the column in which it is widest under the loss."""
        axes, cuts, u = [np.zeros(1, np.int64)], [np.zeros(1)], np.ascontiguousarray(sample.T)
        while (count := 2 ** (len(axes) - 1)) * _PER_LEAF < len(sample):
            nodes = u.reshape(len(u), count, -1)
            size = nodes.shape[2]
            some = np.ascontiguousarray(nodes[:, :, :: max(1, size // 32)].transpose(2, 1, 0))
            low, high = some.min(axis=0), some.max(axis=0)
            inner = low + (high - low) * np.array([0.25, 0.75])[:, None, None]  # off any edge
            with np.errstate(all="ignore"):
                widths = np.nan_to_num((high - low) * np.diff(self._chart.slope(inner), axis=0)[0])
            axes.append(widths.argmax(axis=1))
            keys = nodes[axes[-1], np.arange(count)]
            order = keys.argsort(axis=1) + size * np.arange(count)[:, None]
            cuts.append(keys.take(order[:, size // 2 - 1 : size // 2 + 1]).mean(axis=1))
            u = u.take(order.ravel(), axis=1)
        return np.concatenate(axes), np.concatenate(cuts)

    def _bounding_boxes(self, n_leaves: int) -> Array:
        # An empty leaf takes the box of some row, which is harmless.
        starts = self._starts[:n_leaves]
        starts, last = starts[starts < len(self._order)], self._u[:, -1]
        faces = np.empty((2 * n_leaves, 2, len(last)))
        faces[:] = last

        def bound(side: int) -> None:
            extreme, face, count = (np.minimum, np.maximum)[side], faces[:, side], n_leaves
            face[n_leaves : n_leaves + len(starts)] = extreme.reduceat(self._u, starts, axis=1).T
            while count := count // 2:
                face[count : 2 * count] = extreme(
                    *(face[2 * count + i : 4 * count : 2] for i in (0, 1))
                )

        gather(bound, range(2))
        return self._described(faces)
