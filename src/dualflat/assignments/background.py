"""One more component, fixed and broad, that takes the outliers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dualflat.assignments.weights import Assignment
from dualflat.emissions.dispatch import scoring_for
from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.kernels.expanded import add_background
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.families import Family
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array

MOST_BACKGROUND = 0.25  # the share of the rows that it may take


@dataclass(frozen=True, eq=False)
class WithBackground(Assignment):
    """Its weight is what the mixture's weights leave of 1. It is not summarised."""

    log_density: Callable[[Rows], Array]
    size: float  # observations. Its weight is at least half of one's, which is enough for a typo
    most: float  # 0 holds its weight at that least

    def inference(self, mixture: Mixture, form: Form, rows: Rows) -> sweep.Inference:
        less = None if form.includes_carrier or not mixture.family.has_carrier else mixture.family
        scores = partial(_scores, self.log_density, less)
        # Rows in memory are scored once for all the steps of all the runs.
        known = None if rows.full or rows.backend else rows.once((self.log_density, less), scores)
        return partial(_infer, scores, known, np.log1p(-mixture.weights.sum()))

    def update(self, summary: Summary, rows: Rows) -> Array:
        share = min(1 - summary.count.sum() / rows.full_weight, self.most)
        return super().update(summary, rows) * (1 - max(share, min(0.5 / self.size, 0.01)))

    def n_parameters(self, k: int) -> int:
        return k - 1 + bool(self.most)


def _scores(
    log_density: Callable[[Rows], Array],
    less: Family | None,
    rows: Rows,
    span: slice = slice(None),
) -> Array:
    """Less a family's carriers, if its own scores leave them out."""
    scores = log_density(block := rows.within(span))
    return scores if less is None else scores - scoring_for(less).carriers(less, block.table)


def _infer(
    scores: Callable[[Rows, slice], Array],
    known: Array | None,
    log_weight: float,
    rows: Rows,
    span: slice,
    table: Array,
    hard: bool,
) -> Array:
    totals = sweep.softmax(rows, span, table, hard)
    add_background(
        table, totals, log_weight + (scores(rows, span) if known is None else known[span])
    )
    return totals
