"""Information criteria for choosing among mixtures. Lower is better."""

import math

from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import Mixture


def mean_log_likelihood(mixture: Mixture, rows: Rows, hard: bool = False) -> float:
    densities = mixture.log_densities(rows, hard)
    if rows.weights is None:
        return float(densities.mean())
    densities[rows.weights == 0] = 0  # even if −inf
    return float(densities @ rows.weights) / rows.total_weight


def aic(mixture: Mixture, rows: Rows) -> float:
    return -2 * rows.size * mean_log_likelihood(mixture, rows) + 2 * mixture.n_parameters


def bic(mixture: Mixture, rows: Rows, hard: bool = False) -> float:
    fit = -2 * rows.size * mean_log_likelihood(mixture, rows, hard)
    return fit + mixture.n_parameters * math.log(rows.size)


def icl(mixture: Mixture, rows: Rows) -> float:
    """BIC − 2 Σ_i log max_j r_ij, which is the BIC of the complete likelihood."""
    return bic(mixture, rows, hard=True)
