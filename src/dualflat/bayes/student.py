"""The posterior predictive of a Gaussian, under a prior that is flat in the mean and inverse
Wishart, |V|^(−q/2)·exp(−tr(V⁻¹B)/2), in the covariance."""

from typing import Any

import numpy as np
from scipy import special

from dualflat.numeric.arrays import Array

ESTIMATES = "distribution", "parameter"


def default_q(d: int, estimate: str) -> int:
    return d + 3 if estimate == "distribution" else 2 * d + 3


def exponent(n: Any, d: int, q: Any, estimate: str) -> Any:
    """The m of `log_density`, for a posterior in the Fisher measure or in Lebesgue's."""
    return n + q + 1 if estimate == "distribution" else n + q - d - 1


def check_proper(n: float, d: int, q: float, estimate: str) -> None:
    if (m := exponent(n, d, q, estimate)) <= d:
        raise ValueError(
            f"with {n:g} row(s) in {d} column(s), q must be above {q + d - m:g}, not {q:g}"
        )


def usual_exponent(n: Any, d: int) -> Any:
    """m under the default prior."""
    return exponent(n, d, default_q(d, "distribution"), "distribution")


def log_density(n: Any, d: int, m: Any, log_det: Array, square: Array) -> Array:
    """After n rows, from log det D and (x − x̄)ᵀD⁻¹(x − x̄), where D is their scatter plus B."""
    peak = (
        special.gammaln(m / 2) - special.gammaln((m - d) / 2) - d / 2 * np.log(np.pi * (n + 1) / n)
    )
    return peak - log_det / 2 - m / 2 * np.log1p(n / (n + 1) * square)


def ridged_diagonal(variances: Array, q: float) -> Array:
    """The diagonal of the published B, for standardised columns."""
    return 0.95 * q * variances + 0.05
