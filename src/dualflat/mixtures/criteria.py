"""Information criteria for choosing among mixtures. Lower is better."""

import math
from typing import Protocol

from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array


class Density(Protocol):
    @property
    def n_parameters(self) -> int: ...

    def log_densities(self, rows: Rows, hard: bool = False) -> Array: ...


def mean_log_likelihood(mixture: Density, rows: Rows, hard: bool = False) -> float:
    densities = mixture.log_densities(rows, hard)
    if rows.weights is None:
        return float(densities.mean())
    densities[rows.weights == 0] = 0  # even if −inf
    return float(densities @ rows.weights) / rows.total_weight


def aic(mixture: Density, rows: Rows) -> float:
    return -2 * rows.size * mean_log_likelihood(mixture, rows) + 2 * mixture.n_parameters


def bic(mixture: Density, rows: Rows, hard: bool = False) -> float:
    fit = -2 * rows.size * mean_log_likelihood(mixture, rows, hard)
    return fit + mixture.n_parameters * math.log(rows.size)


def icl(mixture: Density, rows: Rows) -> float:
    """BIC − 2 Σ_i log max_j r_ij, which is the BIC of the complete likelihood."""
    return bic(mixture, rows, hard=True)
