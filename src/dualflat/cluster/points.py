"""Rows under a loss, held in the form that scores them against centres fastest."""

from collections.abc import Callable

import numpy as np

from dualflat.cluster.bounds import Bounds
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


class Points:
    """Each copy of the rows is made when it is first needed, and then serves every start."""

    def __init__(self, loss: Divergence, rows: Rows, like: Array | None = None) -> None:
        """The frame is fitted to the centres that the rows are `like`, or else to the rows."""
        self.loss, self.rows, self._like = loss, rows, like
        # Whether one sparse product scores the rows.
        self.is_sparse = rows.is_sparse and loss.keeps_sparse and loss.keeps_rows
        self._frame: Frame | None = None
        self._lifted: tuple[Array, Array] | None = None
        self._sparse: SparseRows | None = None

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
                norms[span] = frame.points(rows.block(span), vectors[span])[:, -1]

            gather(lift, rows.spans(max(16, BLOCK // rows.columns)))
            self._lifted = vectors, norms
        return self._lifted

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
            parts = gather(
                lambda span: loss.between(rows.block(span), centres.take(labels[span], axis=0)),
                rows.spans(max(16, BLOCK // 2 // rows.columns)),
            )
            return np.concatenate(parts)
        return evaluated(loss, rows.table, centres, labels[:, None])[:, 0]

    def rough_losses(
        self, reference: Array, at: Callable[[Array], Array]
    ) -> Callable[[Array], Array]:
        """A function from a few row numbers to the (centres, rows) losses against the centres `at`
        them, each good to 1%.

        No row may be infinitely far from those centres, or from the `reference` centre.
        """
        loss, rows = self.loss, self.rows
        if len(rows) * rows.columns * 4 <= DIRECT:
            return lambda seeds: loss.between(rows.block(), at(seeds)[:, None])
        if not loss.is_affine:
            return lambda seeds: loss.table(rows.table, at(seeds)).T
        unit = 1.0 if self.is_sparse else self.frame.unit
        # A few centres score columns several times faster than rows.
        columns = None if self.is_sparse else np.ascontiguousarray(self.lifted[0].T)
        lower, width = self._scores(reference[None], columns)
        own = self.losses(reference[None], np.zeros(len(rows), dtype=np.intp)) / unit - lower[0]

        def losses(seeds: Array) -> Array:
            table, error = self._scores(centres := at(seeds), columns)
            table = table + own
            doubtful = np.flatnonzero(~(table > 100 * (error + width)))
            which, row = np.divmod(doubtful, len(rows))
            if rows.is_sparse or len(row) > len(rows):  # too many to make dense at once
                exact = evaluated(loss, rows.block(row, True), centres, which[:, None])[:, 0]
            else:
                exact = loss.between(rows.block(row), centres[which])
            table[which, row] = exact / unit
            table *= unit
            return table

        return losses

    def _scores(self, centres: Array, columns: Array | None) -> tuple[Array, Array]:
        """The (centres, rows) scores, and the most that each row's are too low."""
        if columns is None:
            both = self.sparse.map(centres, lambda _, b, __: np.column_stack([b.lower, b.widest()]))
            return both[:, :-1].T, both[:, -1]
        norms, matrix = self.lifted[1], np.empty((len(centres), self.frame.width), "f4")
        errors = self.frame.centres(centres, matrix)
        lower = matrix @ columns
        return lower, Bounds(lower.T, norms, errors).widest()
