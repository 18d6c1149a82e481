"""The groups' means in columns that had no part in the fit.

Averaging such a column by posterior shrinks the groups' differences, since each row then lends some
of its value to groups that it is not in. But if the column depends on the fitted ones only through
the group, E[y | x] = Σ r_j(x) μ_j, so regressing it on the posteriors has no bias. That is the
correction of Bolck, Croon and Hagenaars (2004), with proportional assignment.

Where the rows show that it depends on them within the groups too, the regression also takes each
fitted column's deviation from its expected group mean.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from dualflat.data.schema import Values
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import InputError, Place
from dualflat.tables.cells import Estimate
from dualflat.tables.contrasts import moments
from dualflat.tables.features import plain_columns, spread_out
from dualflat.tables.groups import FittedModel
from dualflat.tables.resampling import RetainedSample

_CERTAIN = 1e-4  # a mean doubt about the rows' groups, below which the fit's own error is nothing
_CHANCE, _MOST_SLOPES = 1e-4, 100  # the level of the test for slopes, and their most columns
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
        # A slope needs rows to spare, and wide tables leave no row's group in doubt anyway.
        self._has_slopes = not rows.is_sparse and rows.columns <= min(_MOST_SLOPES, rows.size / 10)
        self._changes: dict[bool, Array] = {}

    def __call__(self, others: Values, uncorrected: Collection[Any]) -> dict[Any, Estimate]:
        for field in others.schema.fields:
            if not field.is_read or np.isnan(others[field.name]).all():
                why = f" cannot be described: it is {field.reason or 'empty'}"
                raise InputError(Place(None, column=field.name), why)
        if len(others) != len(self._rows):
            raise ValueError(f"X has {len(self._rows)} rows, and others has {len(others)}")
        found, k = {}, len(self._groups.weights)
        for column in plain_columns(others):
            estimate = self._averaged if column.name in uncorrected else self._regressed
            means, errors = (x[:k] for x in estimate(spread_out(column, others)))
            if column.levels:  # the correction may have taken a rare level's share up to 0
                means = means / means.sum(axis=1, keepdims=True)
            found[column.name] = (
                Estimate(means, errors, column.levels)
                if column.levels
                else Estimate(*means.T, *errors.T)
            )
        return found

    def _averaged(self, x: Array, which: Array | slice = slice(None)) -> tuple[Array, Array]:
        counts, means, variances = moments(x, self._posteriors[which] * self._weights[which, None])
        with np.errstate(invalid="ignore"):
            return means, np.sqrt(variances / counts)

    def _regressed(self, x: Array) -> tuple[Array, Array]:
        """Its errors are the sandwich's, together with what the fit's own errors add."""
        seen = ~np.isnan(x[:, 0])
        x, r, w = x[seen] - (origin := x[seen][0]), self._posteriors[seen], self._weights[seen]
        design, k = r, r.shape[1]
        if has_slopes := self._has_slopes and _explains_more(self._with_slopes[seen], r, x, w):
            design = self._with_slopes[seen]
        coef = (influences := _influences(design, w)) * w @ x
        # Sampling weights scale a row's influence, and frequencies repeat it.
        repeats = w if self._rows.counts_rows(self._weight_type) else w * w
        variances = influences[:k] ** 2 * repeats @ (x - design @ coef) ** 2
        variances += np.var(self._refitted(has_slopes)[:, :k] @ coef, axis=0, ddof=1)
        if has_slopes:  # the fitted columns' own means are estimates too
            variances += self._averaged(design[:, k:] @ coef[k:], seen)[1] ** 2
        means, is_absent = coef[:k].clip(x.min(axis=0), x.max(axis=0)), (w @ r < _ABSENT)[:, None]
        return np.where(is_absent, np.nan, means + origin), np.where(
            is_absent, np.nan, variances**0.5
        )

    @cached_property
    def _with_slopes(self) -> Array:
        return _with_deviations(self._posteriors, self._rows)

    def _refitted(self, has_slopes: bool) -> Array:
        """For each fit to resampled rows, the matrix that takes the true coefficients to those that
        its posteriors would give. They are scaled to vary as fits to all the rows would."""
        if has_slopes not in self._changes:
            rows, each = self._nearby
            w = rows.block_weights()
            true, *others = (_with_deviations(r, rows) if has_slopes else r for r in each)
            found = [_influences(design, w) * w @ true for design in others or [true, true]]
            self._changes[has_slopes] = np.array(found) * (w.sum() / self._fitted_weight) ** 0.5
        return self._changes[has_slopes]

    @cached_property
    def _nearby(self) -> tuple[Rows, list[Array]]:
        """A sample, and its posteriors under the fit and then under some refits."""
        sample = RetainedSample.of(self._rows.thinned(effort.DESCRIBE_ROWS), self._weight_type)
        fits = list[FittedModel]()
        if np.average(1 - self._posteriors.max(axis=1), weights=self._weights) > _CERTAIN:
            fits += sample.nearby(self._groups, effort.DESCRIBE_FITS, np.random.default_rng(0))
        fits = fits if len(fits) > 1 else []
        return sample.rows, [_posteriors(fit, sample.rows) for fit in (self._groups, *fits)]


def _with_deviations(r: Array, rows: Rows) -> Array:
    """The posteriors, and then each column less the mean that they expect of it."""
    x = rows.block() - rows.block(slice(1))
    means = np.nan_to_num(moments(x, r * rows.block_weights()[:, None])[1])
    return np.hstack([r, x - r @ means])


def _explains_more(larger: Array, smaller: Array, x: Array, w: Array) -> bool:
    """By a likelihood-ratio test that chance hardly ever passes."""
    before, after = (w @ (x - d @ (_influences(d, w) * w @ x)) ** 2 for d in (smaller, larger))
    limit = special.chdtri(larger.shape[1] - smaller.shape[1], _CHANCE) / w.sum()
    return bool((before > np.exp(limit) * after + 1e-20 * (w @ x**2)).any())


def _posteriors(groups: FittedModel, rows: Rows) -> Array:
    """A background is one more group, after the others."""
    own = groups.posteriors(rows)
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
