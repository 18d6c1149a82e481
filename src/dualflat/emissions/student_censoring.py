"""Intervals under Student's t, which is a mixture of Gaussians that differ only in scale."""

import numpy as np
from scipy import special

from dualflat.emissions.gaussian_scoring import GaussianScoring
from dualflat.engine.censored import Censoring
from dualflat.engine.forms import Form
from dualflat.engine.kernels.expanded import PRODUCTS
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Family, StudentT
from dualflat.families.product import blocks
from dualflat.families.student import as_gaussians
from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import diagonal, unpack

_AT_ONCE = 2000  # rows, each of which has a score for every scale


def refuse_censored(family: Family, rows: Rows) -> None:
    """A fit would estimate the degrees of freedom of any t among the blocks as if those values
    were missing."""
    for block, columns in blocks(family, rows.columns):
        if isinstance(block, StudentT) and rows.censored_columns[columns].any():
            raise ValueError(
                f"a fit of {block!r} takes no censored values. Those need families of one "
                f"number, or Gaussians that are not low_rank"
            )


class StudentCensoring(Censoring):
    """It corrects the moments, but not the sums from which degrees of freedom are estimated."""

    def __init__(self, components: Distribution, marginal: Form) -> None:
        """`marginal` has no bias."""
        log_weights, self._precisions, gaussians = as_gaussians(components)
        (k, m), scoring = log_weights.shape, GaussianScoring()
        self._marginal, every = marginal, np.ones(1, bool)
        self._scales = [
            scoring.censored_form(gaussians[j * m : (j + 1) * m], log_weights[j], every)
            for j in range(k)
        ]

    def prepared(self, x: Array, bounds: Array) -> Rows:
        return Rows(x, bounds=bounds)

    def log_probabilities(self, block: Rows) -> Array:
        table = np.empty((len(self._scales), len(block)))
        for span in block.spans(_AT_ONCE):
            for out, form in zip(table, self._scales, strict=True):
                scores = form.scores(block, span, form.lift.features(block, span))
                out[span] = special.logsumexp(scores, axis=0)
        whole = slice(0, len(block))
        return table - self._marginal.scores(
            block, whole, self._marginal.lift.features(block, whole)
        )

    def corrections(self, block: Rows, table: Array) -> Array:
        lift, whole, d = self._marginal.lift, slice(0, len(block)), block.columns
        self._marginal.scores(block, whole, x := lift.features(block, whole))
        sums, moments = (
            -lift.sums(x, table),
            np.zeros((len(table), 1 + d + d * (d + 1) // 2)),
        )
        for span in block.spans(_AT_ONCE):
            for j, form in enumerate(self._scales):
                shares = special.softmax(
                    form.scores(block, span, x := form.lift.features(block, span)), 0
                )
                weights = shares * self._precisions[j, :, None] * table[j, span]
                moments[j] += form.lift.sums(x, weights).sum(axis=0)
        if lift.order != PRODUCTS:
            moments = np.hstack([moments[:, : 1 + d], diagonal(unpack(moments[:, 1 + d :]))])
        sums[:, : moments.shape[1]] += moments
        sums[:, moments.shape[1] :] = 0
        return sums
