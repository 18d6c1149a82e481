"""Censored values in independent columns of any scalar family."""

from typing import NamedTuple, Self

import numpy as np

from dualflat.engine.censored import Censoring
from dualflat.families import Distribution
from dualflat.families.probability import log_probability
from dualflat.numeric.arrays import Array

_STEP = 1e-4  # of a central difference, in deviations of the statistic


class CensoredCells(NamedTuple):
    """Those of one column. Limits and bins repeat, so each interval is worked out once."""

    rows: Array
    lower: Array
    upper: Array
    places: Array  # of each row's interval among the different ones

    @classmethod
    def of(cls, bounds: Array) -> Self:
        rows = np.flatnonzero(~np.isnan(bounds[:, 0]))
        pairs, places = np.unique(bounds[rows].view(complex)[:, 0], return_inverse=True)
        return cls(rows, pairs.real, pairs.imag, places)

    def log_probabilities(self, members: Distribution) -> Array:
        """(k, different intervals)"""
        return log_probability(members[:, None], self.lower, self.upper)

    def masses(self, table: Array) -> Array:
        """The responsibilities of each different interval's rows."""
        return np.array(
            [np.bincount(self.places, own[self.rows], len(self.lower)) for own in table]
        )


class ScalarCensoring(Censoring):
    def __init__(self, components: Distribution) -> None:
        self._columns = components.family.split(components) or [components]

    def prepared(self, x: Array, bounds: Array) -> tuple[int, list[CensoredCells]]:
        return len(x), [CensoredCells.of(bounds[:, c]) for c in range(x.shape[1])]

    def log_probabilities(self, block: tuple[int, list[CensoredCells]]) -> Array:
        table = np.zeros((len(self._columns[0]), block[0]))
        for members, cells in zip(self._columns, block[1], strict=True):
            if len(cells.rows):
                table[:, cells.rows] += cells.log_probabilities(members)[:, cells.places]
        return table

    def corrections(self, block: tuple[int, list[CensoredCells]], table: Array) -> Array:
        """In the layout of `Observed`: a censored value adds E[t | interval], and is not
        missing."""
        totals, counts = [], []
        for members, cells in zip(self._columns, block[1], strict=True):
            masses = cells.masses(table)
            totals.append(_expected_totals(members, cells, masses))
            counts.append(-masses.sum(axis=1))
        return np.column_stack([np.zeros(len(table)), *totals, *counts])


def _expected_totals(members: Distribution, cells: CensoredCells, masses: Array) -> Array:
    """In an exponential family, E[t | A] = η + ∇ log P(A), with the gradient in θ."""
    family, k = members.family, len(members)
    totals = masses.sum(axis=1, keepdims=True) * members.expectation.reshape(k, -1)
    if not len(cells.rows):
        return totals
    theta = members.natural.reshape(k, -1)
    variances = family.fisher(*members.arguments).reshape(k, theta.shape[1], -1).diagonal(0, 1, 2)
    steps = _STEP * np.minimum(variances**-0.5, 1 + np.abs(theta))
    for a, axis in enumerate(np.eye(theta.shape[1])):
        ahead, behind = (
            cells.log_probabilities(
                Distribution.at_natural(family, moved.reshape(members.natural.shape))
            )
            for moved in (theta + steps * axis, theta - steps * axis)
        )
        with np.errstate(invalid="ignore"):
            rises = np.where(masses > 0, ahead - behind, 0)
        totals[:, a] += np.vecdot(masses, rises) / (2 * steps[:, a])
    return totals
