"""Rows under a loss, held in the form that scores them against centres fastest."""

from collections.abc import Callable

import numpy as np

from dualflat.cluster.sketch import Sketcher, may_pay
from dualflat.cluster.sparse import SparseRows
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.frame import Frame, sample_of
from dualflat.neighbors.loss import touches
from dualflat.neighbors.shortlist import evaluated
from dualflat.numeric.arrays import Array

DIRECT = 8000  # entries, in all pairs together, that cost less than a screen's overhead
BLOCK = 1 << 17
_WORTH_THREADS = 1e7  # multiply-adds
# From centres to their (centres, rows) losses, and the most that each row's are off.
Rounded = Callable[[Array], tuple[Array, Array]]


class Points:
    """Each copy of the rows is made when it is first needed, and then serves every start."""

    def __init__(self, loss: Divergence, rows: Rows, like: Array | None = None) -> None:
        """The frame is fitted to the centres that the rows are `like`, or else to the rows."""
        self.loss, self.rows, self._like = loss, rows, like
        # Whether one sparse product scores the rows.
        self.is_sparse = rows.is_sparse and loss.keeps_sparse and loss.keeps_rows
        self.is_once = like is not None  # whether the rows are to be labelled only once
        self._frame: Frame | None = None
        self._lifted: tuple[Array, Array] | None = None
        self._sparse: SparseRows | None = None
        self._sketcher: Sketcher | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def frame(self) -> Frame:
        if self._frame is None and self._like is not None:
            sample = sample_of(Rows(self._like))
            self._frame = Frame(self.loss, sample, sample)
        if self._frame is None:
            sample = sample_of(self.rows)
            # Centres are means, and so stay clear of the extremes of the rows.
            self._frame = Frame(self.loss, sample, (sample + sample.mean(axis=0)) / 2)
        return self._frame

    @property
    def lifted(self) -> tuple[Array, Array]:
        """The dense rows in their frame, in float32, and their norms."""
        if self._lifted is None:
            frame, rows = self.frame, self.rows
            vectors, norms = np.empty((len(rows), frame.width), "f4"), np.empty(len(rows), "f4")

            def lift(span: slice) -> None:
                norms[span] = frame.points(frame.block(rows, span), vectors[span])[:, -1]

            gather(lift, rows.spans(max(16, BLOCK // rows.columns)))
            self._lifted = vectors, norms
        return self._lifted

    def lifted_block(self, span: slice) -> tuple[Array, Array]:
        """A part of `lifted`, which rows that are labelled only once never hold whole."""
        if not self.is_once or self._lifted is not None:
            return self.lifted[0][span], self.lifted[1][span]
        vectors = np.empty((span.stop - span.start, self.frame.width), "f4")
        return vectors, self.frame.points(self.frame.block(self.rows, span), vectors)[:, -1].copy()

    def sketcher(self, k: int) -> Sketcher | None:
        """For wide rows and many centres."""
        can_have = self.loss.is_affine and not self.rows.is_sparse
        if (
            self._sketcher is None
            and can_have
            and may_pay(len(self), self.rows.columns, k, self.is_once)
        ):
            self._sketcher = Sketcher.of(*self.lifted, k)
        return self._sketcher

    @property
    def sparse(self) -> SparseRows:
        if self._sparse is None:
            self._sparse = SparseRows(self.loss, self.rows)
        return self._sparse

    def losses(self, centres: Array, labels: Array) -> Array:
        """Each row's loss against its own centre."""
        loss, rows = self.loss, self.rows
        if self.is_sparse and not touches(centres, loss.centre_edges):
            return self.sparse.losses(centres, labels)
        if not (rows.is_sparse and loss.is_separable):
            own, losses = Rows(centres), np.empty(len(rows))

            def work(span: slice) -> None:
                which = np.arange(span.start, span.stop)
                losses[span] = loss.between_rows(rows, which, own, labels[span])

            gather(work, rows.spans(max(16, BLOCK // rows.columns)))
            return losses
        return evaluated(loss, rows.table, centres, labels[:, None])[:, 0]

    def rough_losses(
        self, reference: Array, at: Callable[[Array], Array]
    ) -> tuple[Callable[[Array], Array], float]:
        """A function from a few row numbers to the (centres, rows) losses against the centres `at`
        them, each good to about 1%; and the unit that those are in.

        No row may be infinitely far from those centres, or from the `reference` centre.
        """
        loss, rows = self.loss, self.rows
        if len(rows) * rows.columns * 4 <= DIRECT:
            return lambda seeds: loss.between(rows.block(), at(seeds)[:, None]), 1.0
        if not loss.is_affine:
            return lambda seeds: loss.table(rows.table, at(seeds)).T, 1.0
        unit = 1.0 if self.is_sparse else self.frame.unit
        own = self.losses(reference[None], np.zeros(len(rows), dtype=np.intp)) / unit
        scores = self._sparse_losses if self.is_sparse else self._dense_losses
        rounded = scores(reference[None], own)
        # The bound is that of the worst case, which a long sum is ever further from.
        margin = 100 if self.is_sparse else min(100, max(2, 1600 // self.frame.width))

        def losses(seeds: Array) -> Array:
            table, error = rounded(centres := at(seeds))
            which, row = np.divmod(np.flatnonzero(~(table > margin * error)), len(rows))
            if rows.is_sparse or len(row) > len(rows):  # too many to make dense at once
                exact = evaluated(loss, rows.block(row, True), centres, which[:, None])[:, 0]
            else:
                exact = loss.between_rows(rows, row, Rows(centres), which)
            if exact.max(initial=0) > 1e30 * unit:  # as for a row that the frame cannot hold
                table = table.astype(float)
            table[which, row] = exact / unit
            return table

        return losses, unit

    def _sparse_losses(self, reference: Array, own: Array) -> Rounded:
        def scores(centres: Array) -> tuple[Array, Array]:
            both = self.sparse.map(centres, lambda _, b, __: np.column_stack([b.lower, b.widest()]))
            return both[:, :-1].T, both[:, -1]

        lower, width = scores(reference)
        offsets = own - lower[0]

        def rounded(centres: Array) -> tuple[Array, Array]:
            table, error = scores(centres)
            return np.add(table, offsets, order="C"), error + width

        return rounded

    def _dense_losses(self, reference: Array, own: Array) -> Rounded:
        # A few centres score columns several times faster than rows. A last one adds the offsets.
        (vectors, norms), width = self.lifted, self.frame.width
        columns = np.zeros((width + 1, len(self)), "f4")
        columns[:-1] = vectors.T
        spans, floor = self.rows.spans(max(2048, BLOCK // 2 // width)), np.zeros(len(self), "f4")

        def rounded(centres: Array) -> tuple[Array, Array]:
            matrix = np.ones((len(centres), width + 1), "f4")
            errors = self.frame.centres(centres, matrix).max(axis=0).astype("f4")
            table = np.empty((len(centres), len(self)), "f4")
            parts = spans if table.size * width > _WORTH_THREADS else [slice(None)]
            gather(lambda span: np.matmul(matrix, columns[:, span], out=table[:, span]), parts)
            return table, floor + 2 * (errors[0] + errors[1] * norms)

        lower, error = rounded(reference)
        with np.errstate(over="ignore"):
            columns[-1] = own - lower[0]
        columns[-1, ~np.isfinite(columns[-1])] = np.nan
        floor[:] = error + self.frame.rounding(np.float32) * np.abs(columns[-1])
        return rounded
