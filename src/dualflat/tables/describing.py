"""The groups' means in columns that had no part in the fit.

Averaging such a column by posterior shrinks the groups' differences, since each row then lends some
of its value to groups that it is not in. But if the column depends on the fitted ones only through
the group, E[y | x] = Σ r_j(x) μ_j, so regressing it on the posteriors has no bias. That is the
correction of Bolck, Croon and Hagenaars (2004), with proportional assignment.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from dualflat.data.schema import Values
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import scorer
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place
from dualflat.tables.contrasts import moments
from dualflat.tables.features import plain_columns, spread_out
from dualflat.tables.groups import FittedModel
from dualflat.tables.resampling import RetainedSample
from dualflat.tables.summary import Estimate

_CERTAIN = 1e-4  # a mean doubt about the rows' groups, below which the fit's own error is nothing
_ABSENT = 1e-6  # rows, in a group that has no mean


class Describer:
    """`fitted_weight` is that of the rows of the fit, which sets how uncertain the posteriors
    are."""

    def __init__(
        self, groups: FittedModel, rows: Rows, weight_type: str, fitted_weight: float
    ) -> None:
        self._groups, self._rows, self._weight_type = groups, rows, weight_type
        self._fitted_weight, self._weights = fitted_weight, rows.frequencies()
        self._posteriors = _posteriors(groups, rows)
        self._changes: Array | None = None

    def __call__(self, others: Values, uncorrected: Collection[Any]) -> dict[Any, Estimate]:
        for field in others.schema.fields:
            if not field.is_read or np.isnan(others[field.name]).all():
                why = f" cannot be described: it is {field.reason or 'empty'}"
                raise InputError(Place(None, column=field.name), why)
        if len(others) != len(self._rows):
            raise ValueError(f"X has {len(self._rows)} rows, and others has {len(others)}")
        found, k = {}, len(self._groups.mixture)
        for column in plain_columns(others):
            estimate = self._averaged if column.name in uncorrected else self._regressed
            means, errors = (x[:k] for x in estimate(spread_out(column, others)))
            if column.levels:  # the correction may take a rare level's share below 0
                means = (kept := np.maximum(means, 0)) / kept.sum(axis=1, keepdims=True)
            found[column.name] = (
                Estimate(means, errors, column.levels)
                if column.levels
                else Estimate(*means.T, *errors.T)
            )
        return found

    def _averaged(self, x: Array) -> tuple[Array, Array]:
        counts, means, variances = moments(x, self._posteriors * self._weights[:, None])
        with np.errstate(invalid="ignore"):
            return means, np.sqrt(variances / counts)

    def _regressed(self, x: Array) -> tuple[Array, Array]:
        """Its errors are the sandwich's, together with what the fit's own errors add."""
        seen = ~np.isnan(x[:, 0])
        x, r, w = x[seen], self._posteriors[seen], self._weights[seen]
        origin, influences = x[0], _influences(r, w)
        means = influences * w @ (x - origin)
        # Sampling weights scale a row's influence, and frequencies repeat it.
        repeats = w if self._rows.counts_rows(self._weight_type) else w * w
        variances = influences**2 * repeats @ (x - origin - r @ means) ** 2
        variances += np.var(self._refitted() @ means, axis=0, ddof=1)
        is_absent = (w @ r < _ABSENT)[:, None]
        return np.where(is_absent, np.nan, means + origin), np.where(
            is_absent, np.nan, variances**0.5
        )

    def _refitted(self) -> Array:
        """For each fit to resampled rows, the matrix that takes the true means to those which its
        posteriors would give. They are scaled to vary as fits to all the rows would."""
        if self._changes is None:
            r, groups = self._posteriors, self._groups
            self._changes = np.zeros((2, r.shape[1], r.shape[1]))
            if np.average(1 - r.max(axis=1), weights=self._weights) > _CERTAIN:
                sample = RetainedSample.of(
                    self._rows.thinned(effort.DESCRIBE_ROWS), self._weight_type
                )
                rows, w = sample.rows, sample.rows.block_weights()
                true = _posteriors(groups, rows) * w[:, None]
                fits = sample.nearby(groups, effort.DESCRIBE_FITS, np.random.default_rng(0))
                found = [_influences(_posteriors(fit, rows), w) @ true for fit in fits]
                if len(found) > 1:
                    self._changes = np.array(found) * (w.sum() / self._fitted_weight) ** 0.5
        return self._changes


def _posteriors(groups: FittedModel, rows: Rows) -> Array:
    """A background is one more group, after the others."""
    own = scorer(groups.mixture).posteriors(rows)
    if not groups.background:
        return own
    outside = groups.background_probabilities(rows)[:, None]
    return np.hstack([own * (1 - outside), outside])


def _influences(r: Array, w: Array) -> Array:
    """(Rᵀ W R)⁻¹ Rᵀ"""
    gram = r.T * w @ r
    scales = 1 / np.sqrt(gram.diagonal() + 1e-100)
    return (
        np.linalg.pinv(gram * scales * scales[:, None], 1e-12, True)
        * scales
        * scales[:, None]
        @ r.T
    )
