"""Soft clustering: a row's share in centre j goes as π_j·exp(−loss / temperature)."""

import numpy as np

from dualflat.cluster.lloyd import Clustering, Settled
from dualflat.cluster.points import Points
from dualflat.cluster.scores import Tabulated
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import sweep
from dualflat.engine.rows import Rows
from dualflat.geometry.losses import Divergence
from dualflat.numeric.arrays import Array, Matrix


class Tempered(Tabulated):
    def __init__(self, loss: Divergence, centres: Array, shares: Array, temperature: float) -> None:
        super().__init__(loss, centres)
        self._temperature, self._bias = temperature, np.log(np.maximum(shares, 1e-300))[:, None]

    def scores(self, rows: Rows, span: slice, x: Matrix) -> Array:
        table = self._table(rows, span)
        least = table.min(axis=0)
        if least.max() == np.inf:
            row = span.start + int(least.argmax())
            raise ValueError(f"row {row} is infinitely far from every centre; use some smoothing")
        with np.errstate(over="ignore"):
            excess = np.minimum((table - least) / self._temperature, 1e6)
        return np.subtract(self._bias, excess, order="C")


def temperature(points: Points, hard: Clustering, setting: float | str) -> float:
    """For "auto", a tenth of the median amount by which other centres suit a row worse."""
    if not isinstance(setting, str):
        return float(setting)
    table = points.loss.table(points.rows.thinned(2000).table, hard.centres)
    with np.errstate(invalid="ignore"):
        gaps = table - table.min(axis=1, keepdims=True)
    gaps = gaps[(gaps > 0) & (gaps < np.inf)]
    return float(np.median(gaps)) / 10 if len(gaps) else 1.0


def soften(
    loss: Divergence,
    rows: Rows,
    hard: Clustering,
    shares: Array,
    temperature: float,
    max_iter: int,
    settled: Settled,
    smooth: Smoothing,
) -> tuple[Clustering, Array]:
    """EM from a hard clustering and its shares. Also returns the clusters' shares π.

    It is no `Run`, since a loss has no likelihood to stop by, and its centres are no family's.
    """
    journal, converged = rows.journal, False
    key = loss.recipe[1], hard.centres.astype(np.float32), temperature
    step, centres, shares = (journal and journal.recall(key)) or (0, hard.centres, shares)
    while step < max_iter and not converged:
        if journal is not None:
            journal.note(key, (step, centres, shares))
        summary = sweep.sweep(rows, Tempered(loss, centres, shares, temperature))[1]
        last, filled, step = centres, summary.count > 0, step + 1
        shares, centres = summary.count / summary.count.sum(), last.copy()
        centres[filled] = smooth(loss.from_means(summary.mean[filled]), step)
        converged = settled(last, centres, hard.labels) or np.allclose(last, centres, 1e-13, 0)
    labels = sweep.assign(rows, Tempered(loss, centres, shares, temperature))
    return Clustering(centres, labels.astype(np.int32), hard.n_iter + step, converged), shares
