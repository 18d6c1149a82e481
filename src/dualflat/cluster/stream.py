"""k-means that learns from one chunk after another."""

import math
from dataclasses import replace

import numpy as np

from dualflat.cluster import kmeans
from dualflat.cluster.labels import nearest, nearest_losses
from dualflat.cluster.partitions import from_means
from dualflat.cluster.points import Points
from dualflat.cluster.scores import Coarse, nearest_form
from dualflat.cluster.smoothing import Smoothing
from dualflat.engine import effort, sweep
from dualflat.engine.forms import Form
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.engine.stream import Stream
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather
from dualflat.geometry.losses import Divergence
from dualflat.numeric.arrays import Array

_ROWS_A_CLUSTER, _FEW = 40, 300
_ENTRIES = 1 << 19  # of the means, for one thread


class KMeansStream(Stream[Array]):
    is_hard = True

    def __init__(
        self,
        loss: Divergence,
        first: Rows,
        plan: kmeans.Plan,
        smoothing: float | str,
        rng: np.random.Generator,
    ) -> None:
        room = (1 << 23) * len(first) // max(1, first.table.size)
        super().__init__(max(10 * plan.k, min(max(4000, _ROWS_A_CLUSTER * plan.k), room)))
        self.loss, self.smooth, self._setting = loss, Smoothing(), smoothing
        steps, tol = effort.KMEANS_REVIEW.within(plan.max_iter)
        self._plan, self._rng = replace(plan, max_iter=steps, tol=tol), rng

    @property
    def shares(self) -> Array:
        assert self._summary is not None
        return self._summary.count / self._summary.count.sum()

    def go_on_from(self, centres: Array, counts: Array, first: Rows) -> None:
        """The centres stand for the rows that they were fitted to."""
        self.adopt(first)
        rows = Rows(centres, counts)
        self.resume(centres, Summary(counts, self.loss.statistic(centres)), None, lambda _: rows)

    def form(self, model: Array, rows: Rows) -> Form:
        return nearest_form(self.loss, model, rows.is_sparse)

    def _sweep(self, model: Array, rows: Rows) -> tuple[float, Summary]:
        if self._goes_by_labels(rows):
            labels, scores = self._labelled(model, rows)
            groups = Groups(labels, rows.weights, len(model))
            summary = Summary(groups.totals(), groups.means(self.loss.features(rows)))
            return float(scores @ rows.block_weights()), summary
        if isinstance(form := self.form(model, rows), Coarse):
            total, summary = form.rough_sweep(rows)
            if math.isfinite(total):  # or else some row is too far for float32
                return total, summary
        return sweep.sweep(rows, form, hard=True)

    def _joined(self, summary: Summary, rows: Rows) -> tuple[float, Array, Summary]:
        if not (rows.is_sparse and self.loss.keeps_rows):
            return super()._joined(summary, rows)
        # Sparse rows go straight into the means, since a summary of their own would be dense.
        (labels, scores), weights = self._labelled(self.model, rows), rows.block_weights()
        added = np.bincount(labels, weights, len(summary))
        count = summary.count + added
        totals = np.where(count > 0, count, 1)
        means = _scaled(summary.mean, summary.count / totals)
        t = self.loss.features(rows)(slice(None))
        sizes = np.diff(t.indptr)
        places = (labels * np.intp(t.shape[1])).repeat(sizes) + t.indices
        np.add.at(means.reshape(-1), places, (weights / totals[labels]).repeat(sizes) * t.data)
        return float(scores @ weights), added, Summary(count, means)

    def _labels(self, model: Array, rows: Rows) -> Array:
        return nearest(self.loss, rows, model)

    def _scores(self, model: Array, rows: Rows) -> Array:
        if self._goes_by_labels(rows):
            return self._labelled(model, rows)[1]
        return super()._scores(model, rows)

    def _labelled(self, model: Array, rows: Rows) -> tuple[Array, Array]:
        """Labels and scores. As in a form, those of dense rows are measured from the first centre.

        Plain losses would be far lower on the rows that many centres were fitted to than on any
        new ones, and so would always seem to have changed.
        """
        labels, losses = nearest_losses(self.loss, rows, model)
        first = 0 if rows.is_sparse else Points(self.loss, rows).losses(model, 0 * labels)
        return labels, np.minimum(first, 1e200) - losses.clip(max=1e200)

    def _goes_by_labels(self, rows: Rows) -> bool:
        """A form is quicker to set up for a few centres, but compares all pairs of them."""
        return self.loss.keeps_rows if rows.is_sparse else self._plan.k > _FEW

    def estimate(self, summary: Summary) -> Array:
        if summary.count.all():
            return self.smooth(from_means(self.loss, summary.mean), len(self.smooth.early))
        centres, filled = self.model.copy(), summary.count > 0
        centres[filled] = self.estimate(summary[filled])
        return centres

    def adopt(self, sample: Rows) -> Rows:
        self.smooth = Smoothing.of(self.loss, sample, self._setting)
        return sample

    def refit(self, sample: Rows, is_first: bool, is_exact: bool) -> Array | None:
        points, plan = Points(self.loss, sample), self._plan
        plan = plan if is_first else replace(plan, init="k-means++", n_init=1, is_thorough=True)
        (total, _), found = kmeans.best_run(points, plan, self.smooth, self._rng)
        if is_first:
            self.model = found.centres
            return found.centres
        now = kmeans.outcome_of(self.loss, self.model, sample).loss
        # Each centre that is fitted to a sample gains about two rows' loss on it by chance.
        chance = 0 if is_exact else 2 * plan.k / max(len(sample), 100 * plan.k)
        return found.centres if total < now * (1 - chance) else None


def _scaled(means: Array, factors: Array) -> Array:
    """Each row times its factor. With hashed columns that is worth the threads."""
    out, step = np.empty(means.shape), max(1, _ENTRIES // means.shape[1])
    spans = [slice(start, start + step) for start in range(0, len(means), step)]
    gather(lambda span: np.multiply(means[span], factors[span, None], out=out[span]), spans)
    return out
