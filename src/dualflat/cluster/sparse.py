"""Sparse rows under a loss that one product over their entries scores."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dualflat.cluster.bounds import Bounds
from dualflat.engine.kernels.sparse import padded, parts_of, score_own, score_rows
from dualflat.engine.rows import Rows
from dualflat.engine.sparse import columns_in_use, narrowed
from dualflat.engine.threads import gather
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.shortlist import evaluated
from dualflat.numeric.arrays import Array, entry_sums

_ROUNDING = 1e-11
_ENTRIES = 1 << 17


class SparseRows:
    """D(x, c) = D(x, 0) + D(0, c) − ⟨t(x), θ(c) − θ(0)⟩, for centres that are on no edge."""

    def __init__(self, loss: Divergence, rows: Rows) -> None:
        self._loss, self._rows, self._used = loss, rows, columns_in_use(rows.table)
        t = loss.statistic(rows.block(keep_sparse=True))
        self._parts = parts_of(t if self._used is None else narrowed(t, self._used))
        self._slope_at_zero = loss.of_centres(np.zeros((1, 1))).item()
        self._spans = rows.spans(max(16, min(10_000, 2 * _ENTRIES * len(rows) // (t.nnz + 1))))

    def map(self, centres: Array, work: Callable[[slice, Bounds, Array], Array]) -> Array:
        """Join what `work` makes of each block's span, bounds and labels, which are −1 if in
        doubt."""
        theta, bias, steepest = self._affine(centres)
        slopes, errors = padded(theta), _ROUNDING * np.column_stack([bias, steepest])

        def score(span: slice) -> Array:
            n = span.stop - span.start
            lower, norms, labels = np.empty((n, len(centres))), np.empty(n), np.empty(n, np.int32)
            score_rows(*self._block(span), slopes, bias, errors, lower, norms, labels)
            return work(span, Bounds(lower, norms, errors), labels)

        return np.concatenate(gather(score, self._spans))

    def losses(self, centres: Array, labels: Array) -> Array:
        """Each row's loss against its own centre, by the formula where the product cancels."""
        (theta, bias, _), own = self._affine(centres), self._from_zero
        labels = labels.astype(np.int32, copy=False)
        found, sizes = np.empty((2, len(labels)))

        def work(span: slice) -> None:
            score_own(
                *self._block(span),
                theta,
                self._slope_at_zero,
                bias,
                labels[span],
                found[span],
                sizes[span],
            )

        gather(work, self._spans)
        with np.errstate(invalid="ignore"):
            found += own
        if len(cancelled := np.flatnonzero(~(found > 1e-3 * sizes) | (found == np.inf))):
            x, chosen = self._rows.table[cancelled], labels[cancelled, None]
            found[cancelled] = evaluated(self._loss, x, centres, chosen)[:, 0]
        return found

    def _block(self, span: slice) -> tuple[Array, Array, Array]:
        values, columns, starts = self._parts
        return values, columns, starts[span.start : span.stop + 1]

    def _affine(self, centres: Array) -> tuple[Array, Array, Array]:
        """θ(c) − θ(0) in the columns in use, D(0, c), and the largest size of any θ."""
        loss, step = self._loss, max(1, _ENTRIES // centres.shape[1])
        zero, own = Rows(np.zeros((1, centres.shape[1]))), Rows(centres)
        parts = np.split(np.arange(len(centres)), range(step, len(centres), step))
        bias = np.concatenate(gather(lambda j: loss.between_rows(zero, 0 * j, own, j), parts))
        theta = loss.of_centres(centres if self._used is None else narrowed(centres, self._used))
        at_zero = self._slope_at_zero
        steepest = np.maximum(theta.max(axis=1), -theta.min(axis=1)) + abs(at_zero)
        return np.ascontiguousarray(theta - at_zero if at_zero else theta), bias, steepest

    @cached_property
    def _from_zero(self) -> Array:
        def work(span: slice) -> Array:
            x = self._rows.block(span, keep_sparse=True)
            return entry_sums(x, self._loss.finite(x.data[:, None], np.zeros(1)))

        return np.concatenate(gather(work, self._spans))
