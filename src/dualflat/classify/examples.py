"""Training rows with their classes and weights."""

from typing import NamedTuple, Self

import numpy as np

from dualflat.data.schema import Schema
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array, Matrix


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
        return cls(x, codes, weights, schema)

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

    def take(self, rows: Array) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(x=self.x[rows], codes=self.codes[rows], weights=weights)

    def at(self, z: Array) -> Self:
        """The same rows in other coordinates, which are all numbers."""
        return self._replace(x=z, schema=Schema())
