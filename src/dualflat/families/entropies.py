"""Entropies of a distribution, from its family's formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

if TYPE_CHECKING:
    from dualflat.families.distribution import Distribution


def entropy(p: Distribution, alpha: float, beta: float) -> Array:
    checks.check_number(alpha, "alpha", 0, exclusive=True)
    checks.check_number(beta, "beta", -np.inf)
    return deformed(_renyi_entropy(p, alpha), 1 - beta)


def deformed(value: Array, rate: float) -> Array:
    """(e^(rate·value) − 1) / rate, which turns Rényi's measures into Sharma and Mittal's."""
    with np.errstate(over="ignore"):
        return np.expm1(rate * value) / rate if rate else value


def log_density_variance(p: Distribution) -> Array:
    """Var[log p(x)], which is the second derivative of log ∫ pˢ at s = 1."""
    result = np.full(p.shape, np.nan)
    for h in 0.008 / 8.0 ** np.arange(12):  # until the integral is finite well beyond the steps
        a, b, c, far = (
            p.family.log_power_integral(p, 1 + n * h) + p.family.log_power_integral(p, 1 - n * h)
            for n in (1, 2, 3, 40)
        )
        with np.errstate(invalid="ignore"):
            estimate = (270 * a - 27 * b + 2 * c) / (180 * h * h)
        result = np.where(np.isnan(result) & np.isfinite(far), estimate, result)
        if not np.isnan(result).any():
            break
    return np.maximum(result, 0)


def _renyi_entropy(p: Distribution, alpha: float) -> Array:
    if alpha == 1:
        return p.family.entropy(p)
    if abs(alpha - 1) > 2e-6:
        return p.family.log_power_integral(p, alpha) / (1 - alpha)
    shannon, edge = p.family.entropy(p), np.copysign(4e-6, alpha - 1)  # too near 1 to divide
    return shannon + (_renyi_entropy(p, 1 + edge) - shannon) * (alpha - 1) / edge
