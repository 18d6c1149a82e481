"""A mixture's answers for rows, through the engine."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from dualflat.emissions import observations
from dualflat.emissions.dispatch import scoring_for
from dualflat.engine import sweep
from dualflat.engine.forms import Form
from dualflat.engine.rows import Rows
from dualflat.engine.threads import fold
from dualflat.families import Distribution
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import REAL
from dualflat.numeric.messages import InputError, Place

_AT_ONCE = 512  # components


class MixtureScorer:
    _form: Form | None = None
    _runs: list["MixtureScorer"] | None = None

    def __init__(self, log_weights: Array, components: Distribution) -> None:
        self.log_weights, self._components, self.family = log_weights, components, components.family
        self._scoring = scoring_for(self.family)

    @property
    def n_columns(self) -> int:
        return math.prod(self._components.event_shape)

    @property
    def n_parameters(self) -> int:
        return len(self.log_weights) - 1 + self._scoring.n_parameters(self._components)

    @property
    def form(self) -> Form:
        """The engine's view: one score per component, log w_j + log p_j(x)."""
        if self._form is None:
            self._form = self._scoring.form(self._components, self.log_weights)
        return self._form

    def log_densities(self, rows: Rows, hard: bool = False) -> Array:
        """log m(x) for each row; if `hard`, the largest term log w_j p_j(x) alone."""
        support = self.family.row_support
        if support is not REAL and not checks.all_inside(rows.table, support):
            inside = np.flatnonzero(checks.rows_inside(rows.table, support))
            result = np.zeros(len(rows), like=rows.remote) - np.inf
            if len(inside):
                result[inside] = self.log_densities(rows.take(inside), hard)
            return result
        if (
            len(self.log_weights) > 2 * _AT_ONCE and not hard
        ):  # a table of them all would leave the cache
            return fold(lambda part: part.log_densities(rows), self._parts, np.logaddexp)
        form = self.form_for(rows)
        result = sweep.log_totals(rows.exact, form, hard)

        def add(span: slice, carriers: Array) -> None:
            result[span] += carriers

        if not form.includes_carrier:
            self._scoring.map_carriers(self.family, rows.exact, add)
        return result

    def posteriors(self, rows: Rows) -> Array:
        checks.check_memory(
            len(rows) * len(self.log_weights), "this table of posteriors", "pass fewer rows"
        )
        self.family.check_rows(rows)
        posteriors, totals = sweep.posteriors(rows.exact, self.form_for(rows))
        check_possible(totals)
        return posteriors

    def labels(self, rows: Rows) -> Array:
        self.family.check_rows(rows)
        labels = sweep.assign(rows.exact, self.form_for(rows))
        if labels.min() < 0:
            raise _no_posterior(int(labels.argmin()))
        return labels

    def form_for(self, rows: Rows) -> Form:
        if not rows.has_missing:
            return self.form
        return self._scoring.censored_form(
            self._components, self.log_weights, rows.censored_columns
        )

    @property
    def _parts(self) -> list["MixtureScorer"]:
        """Runs of the components, with their own weights."""
        if self._runs is None:
            starts = range(0, len(self.log_weights), _AT_ONCE)
            spans = [slice(start, start + _AT_ONCE) for start in starts]
            self._runs = [MixtureScorer(self.log_weights[s], self._components[s]) for s in spans]
        return self._runs

    def table_rows(self, X: Any) -> Rows:
        """The rows of a table that may have missing values."""
        return observations.as_rows(
            self.family, X, lambda: self._components[self.log_weights.argmax()].sample(1, 0)
        )

    def as_rows(self, X: Any) -> tuple[Rows, tuple[int, ...]]:
        """The rows of X, and the shape that a result per row should have."""
        d = self.n_columns
        if self.family.event_ndim == 2:
            rows = Rows(self.family.as_table(X, "X"))
            shape = (
                np.shape(X)[:-2]
                if np.shape(X)[-2:] == self._components.event_shape
                else (len(rows),)
            )
        elif sparse.issparse(X) or np.ndim(X) == 2:
            rows = self.table_rows(X)
            shape = (len(rows),)
        else:
            x = checks.as_numbers(X, "X")
            has_column_axis = x.ndim > 0 and (d > 1 or (x.ndim > 1 and x.shape[-1] == 1))
            shape = x.shape[:-1] if has_column_axis else x.shape
            rows = Rows(checks.as_table(x.reshape(-1, x.shape[-1] if has_column_axis else 1)))
        if rows.columns != d:
            raise ValueError(f"X has {rows.columns} column(s), but this mixture has {d}")
        return rows, shape


def check_possible(log_densities: Array) -> None:
    if log_densities.min() == -np.inf:
        raise _no_posterior(int(log_densities.argmin()))


def _no_posterior(row: int) -> ValueError:
    return InputError(Place(row=row), " has probability 0 under every component, so no posterior")
