"""Rows whose component is known."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from dualflat.assignments.weights import Assignment
from dualflat.cluster import euclidean
from dualflat.cluster.lloyd import lloyd
from dualflat.engine import effort, sweep
from dualflat.engine.forms import Form
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import some_of_each
from dualflat.engine.summary import Summary
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, on_host
from dualflat.numeric.domains import Domain
from dualflat.numeric.messages import DataWarning
from dualflat.numeric.warnings import warn

LABELS = "labels"  # their name among the rows' aligned arrays
_CODES = Domain("whole numbers from 0, with −1 or NaN where unknown", -1, 2**31 - 2, whole=True)
_LEAST_POSTERIOR = 1e-12  # so that one far row cannot decide how a start is numbered


def as_labels(labels: Any, n_rows: int) -> Array:
    """Checked labels, with −1 for those that are unknown."""
    try:
        values: Array = np.ma.filled(np.ma.asarray(on_host(labels), dtype=float), -1)
    except (TypeError, ValueError):
        raise ValueError(
            "labels must have a component's number for each row, and −1 where it is unknown. For a "
            "column of names, pass their codes, such as pandas.factorize(frame.pop(column))[0]"
        ) from None
    if values.shape != (n_rows,):
        raise ValueError(f"labels has shape {values.shape}, and X has {n_rows} rows")
    values = np.where(np.isnan(values), -1, values)
    checks.check_values(values, _CODES, 0, "fit", "labels")
    return values.astype(np.int32)


def check_numbering(aligned: Mapping[str, Array]) -> None:
    """For a fit whose size the labels alone set."""
    if LABELS in aligned and len(
        unused := np.flatnonzero(np.bincount(aligned[LABELS] + 1)[1:] == 0)
    ):
        warn(
            DataWarning(
                f"no row has the label {unused[0]}, so that component is free to take any rows. "
                f"Number the classes from 0, or give n_components if that is meant"
            )
        )


class Labelled(Assignment):
    """A labelled row has the likelihood w_z·p_z(x), and the others are the inner assignment's.

    Real classes are not of any family, and the likeliest fit may well use a labelled component for
    something else. So starts grow from the labelled rows, and no move takes a component away.
    """

    is_exchangeable = False

    def __init__(self, inner: Assignment, rows: Rows) -> None:
        self.inner, self._known = inner, rows.take(self.required(rows))
        self.has_prior = inner.has_prior

    def inference(self, mixture: Mixture, form: Form, rows: Rows) -> sweep.Inference:
        return partial(_infer, self.inner.inference(mixture, form, rows))

    def update(self, summary: Summary, rows: Rows) -> Array:
        return self.inner.update(summary, rows)

    def posterior(self, summary: Summary) -> tuple[Array | None, float]:
        return self.inner.posterior(summary)

    def n_parameters(self, k: int) -> int:
        return self.inner.n_parameters(k)

    def guided(
        self, partition: Array, k: int, rows: Rows, coordinates: Array | None, number: int
    ) -> Array:
        labels, weights, shared = rows.aligned[LABELS], rows.block_weights(), np.zeros((k, k))
        is_known = (labels >= 0) & (weights > 0)
        np.add.at(shared, (partition[is_known], labels[is_known]), weights[is_known])
        partition = optimize.linear_sum_assignment(shared, maximize=True)[1][partition]
        if number >= 2 * effort.STARTS:  # more than a default search makes, so try anything
            return np.where(is_known, labels, partition)
        # Labelled components start from their labelled rows, and the others keep their clusters.
        partition = np.where(
            is_known, labels, np.where(shared.sum(axis=0)[partition] > 0, -1, partition)
        )
        if coordinates is None:
            return partition
        used, numbers = np.unique(
            partition[kept := (partition >= 0) & (weights > 0)], return_inverse=True
        )
        centres = Groups(numbers, weights[kept], len(used)).means(coordinates[kept].__getitem__)
        steps = effort.GREEDY_START.steps * (number % 2)  # every other start lets them drift
        nearest = lloyd(euclidean.as_points(coordinates, weights), centres, steps).labels
        return np.where(is_known, labels, used[nearest])

    def arranged(self, start: Mixture) -> Mixture:
        """Each label goes to the component that suits its rows, which EM would be slow to do."""
        known, gains = self._known, np.zeros((len(start), len(start)))
        if not len(known):
            return start
        posteriors = sweep.posteriors(known.exact, scorer(start).form_for(known))[0]
        logs = np.log(np.fmax(posteriors, _LEAST_POSTERIOR)) * known.block_weights()[:, None]
        np.add.at(gains, known.aligned[LABELS], logs)
        order = optimize.linear_sum_assignment(gains, maximize=True)[1]
        return start if (order == np.arange(len(order))).all() else start.reordered(order)

    def required(self, rows: Rows) -> Array:
        known = np.flatnonzero((rows.aligned[LABELS] >= 0) & (rows.block_weights() > 0))
        return known[some_of_each(rows.aligned[LABELS][known])]


def _infer(inner: sweep.Inference, rows: Rows, span: slice, table: Array, hard: bool) -> Array:
    known = np.flatnonzero((labels := rows.aligned[LABELS][span]) >= 0)
    own = table[labels[known], known]
    totals = inner(rows, span, table, hard)
    table *= labels < 0
    table[labels[known], known], totals[known] = rows.block_weights(span)[known], own
    return totals
