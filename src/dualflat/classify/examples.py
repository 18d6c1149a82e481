"""Training rows with their classes and weights."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from dualflat.data.schema import Schema
from dualflat.engine.rows import Rows
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix
from dualflat.tables.weighting import are_survey_weights

_MOST_WRITTEN = 20_000  # rows that a table of counts becomes. Past that each stands for several


class Examples(NamedTuple):
    x: Matrix  # as the schema reads it, with codes for categories and NaN for missing values
    codes: Array  # the classes, from 0 with none unused
    weights: Array | None = None  # as numbers of observations, all above 0
    schema: Schema = Schema()

    @classmethod
    def of(cls, schema: Schema, x: Matrix, codes: Array, weights: Array | None) -> Self:
        """Rows of no weight are left out, and with them any class that has no others."""
        if weights is not None:
            kept = np.flatnonzero(weights)
            x, codes = x[kept], np.unique(codes[kept], return_inverse=True)[1]
            weights = Rows(x, weights[kept]).frequencies()
        return cls(x, codes, weights, schema)._written_out()

    def _written_out(self) -> Self:
        """A table of counts with a row for each observation, as neighbourhoods and folds need."""
        counts = self.weights
        if counts is None or sparse.issparse(self.x) or (counts != counts.round()).any():
            return self
        if are_survey_weights(self.x, counts):
            return self
        copies = np.ceil(counts * min(1, _MOST_WRITTEN / counts.sum())).astype(np.intp)
        rows = self._replace(weights=counts / copies).take(np.arange(len(copies)).repeat(copies))
        return rows._replace(weights=None) if (copies == counts).all() else rows

    @property
    def counts(self) -> Array:
        """Each class's observations."""
        return np.bincount(self.codes, self.weights)

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    @property
    def levels(self) -> Array:
        """Each column's number of categories, or 0 for numbers."""
        found = [len(field.levels) * (field.kind == "category") for field in self.schema.used]
        return np.array(found or np.zeros(self.x.shape[1]), dtype=np.intp)

    def as_sampled(self) -> Self:
        """With a mean weight of 1 if the weights, though whole, cannot be counts of these rows."""
        if sparse.issparse(self.x) or not are_survey_weights(self.x, self.weights):
            return self
        return self._replace(weights=self.row_weights / self.row_weights.mean())

    def dense(self) -> Self:
        return self._replace(x=as_dense(self.x))

    def take(self, rows: Array) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(x=self.x[rows], codes=self.codes[rows], weights=weights)

    def at(self, z: Array) -> Self:
        """The same rows in other coordinates, which are all numbers."""
        return self._replace(x=z, schema=Schema())


def as_dense(table: Matrix) -> Array:
    checks.check_memory(
        4 * table.shape[0] * table.shape[1], "a dense copy of X", "use fewer columns"
    )
    return Rows(table).block()
