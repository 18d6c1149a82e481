"""Hard labels as a form, so that k-means can go wherever the sweep does."""

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.forms import Affine, Form
from dualflat.engine.kernels.relabel import sum_by_best
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.engine.threads import fold
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.loss import touches
from dualflat.numeric.arrays import Array, Matrix

# The ratios of far to near centres, up to which a product in float64 or float32 resolves the near.
_WIDEST, _WIDEST_SINGLE = 1e7, 1e3


def nearest_form(loss: Divergence, centres: Array, is_sparse: bool = False) -> Form:
    """Scores that are a term of each row less its loss. Its summaries are of `loss.statistic`."""
    if is_sparse or not loss.is_affine or touches(centres, loss.centre_edges + loss.point_edges):
        return Tabulated(loss, centres)
    t, theta = loss.of_points(centres), loss.of_centres(centres)
    theta = theta - theta[0]  # about one centre, so that whole numbers tie exactly
    gram = (t - t[0]) @ theta.T
    gaps = gram.diagonal() - gram
    gaps += gaps.T
    gaps.flat[:: len(gaps) + 1] = np.inf
    if gaps.min() * _WIDEST < (widest := gram.diagonal().max()):
        return Tabulated(loss, centres)
    statistic = None if t is centres else loss.statistic
    is_coarse = gaps.min() * _WIDEST_SINGLE > widest and 1e-12 < widest < 1e12
    kind = Coarse if is_coarse else Affine
    return kind(theta, -loss.between(centres[:1], centres), statistic, t[0])


class Coarse(Affine):
    """Of centres that float32 tells apart."""

    def rough_sweep(self, rows: Rows) -> tuple[float, Summary]:
        """A hard sweep in which near ties may go either way."""
        lift, theta = self.lift, np.negative(self.theta, dtype=np.float32)

        def work(span: slice) -> tuple[float, Array]:
            x, sums = lift.features(rows, span), np.zeros(theta.shape)
            return -sum_by_best(x, lift.origin, theta, rows.block_weights(span), sums), sums

        total, sums = fold(work, rows.spans(max(1000, 10_000_000 // lift.row_cost)), sweep.add)
        return total, lift.summary(sums)


class Tabulated(Form):
    """From the table of losses, which is slower and never cancels."""

    def __init__(self, loss: Divergence, centres: Array) -> None:
        self._loss, self._centres = loss, centres
        with np.errstate(all="ignore"):
            t = loss.statistic(first := centres[:1])
        self.lift = Lift.linear(len(centres), t.shape[1], None if t is first else loss.statistic)

    def scores(self, rows: Rows, span: slice, x: Matrix) -> Array:
        return np.negative(self._table(rows, span).clip(max=1e200), order="C")

    def _table(self, rows: Rows, span: slice) -> Array:
        return self._loss.table(rows.block(span, keep_sparse=True), self._centres).T
