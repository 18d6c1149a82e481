"""Mixing weights of which some are held."""

from dataclasses import dataclass

import numpy as np

from dualflat.assignments.weights import Assignment
from dualflat.engine.rows import Rows
from dualflat.engine.summary import Summary
from dualflat.numeric.arrays import Array


@dataclass(frozen=True, eq=False)
class FixedWeights(Assignment):
    """The free ones share what is left in proportion to their rows."""

    weights: Array
    is_held: Array

    def update(self, summary: Summary, rows: Rows) -> Array:
        weights, free = np.array(self.weights), np.flatnonzero(~self.is_held)
        if len(free):
            weights[free] = weights[free].sum() * super().update(summary[free], rows)
        return weights

    def n_parameters(self, k: int) -> int:
        return max(int(np.count_nonzero(~self.is_held)) - 1, 0)
