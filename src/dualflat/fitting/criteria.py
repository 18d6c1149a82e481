"""Information criteria for choosing among mixtures. Lower is better."""

import math
from typing import Protocol

from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array


class Density(Protocol):
    def log_densities(self, rows: Rows, hard: bool = False) -> Array: ...


def mean_log_likelihood(mixture: Density, rows: Rows, hard: bool = False) -> float:
    densities = mixture.log_densities(rows, hard)
    if rows.weights is None:
        return float(densities.mean())
    densities[rows.weights == 0] = 0  # even if −inf
    return float(densities @ rows.weights) / rows.total_weight


def aic(mean: float, size: float, n_parameters: int) -> float:
    return 2 * n_parameters - 2 * size * mean


def bic(mean: float, size: float, n_parameters: int) -> float:
    """From the mean log-likelihood. That of the rows with their labels gives ICL."""
    return n_parameters * math.log(size) - 2 * size * mean
