"""Posterior predictive distributions in closed form, as frozen ones of scipy.stats."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from dualflat import families as f
from dualflat.bayes import student
from dualflat.families import Distribution, Family
from dualflat.families.registry import as_family
from dualflat.numeric import checks, domains, linalg
from dualflat.numeric.arrays import Array, dense


def _power(family: Any, n: int, t: Array, shape: float, rate: float) -> Any:
    """x^c is exponential with the prior's rate, which makes the predictive Burr's."""
    c, factor = {"exponential": (1, 1), "rayleigh": (2, 2)}.get(family.name) or (family.shape, 1)
    return stats.burr12(c, shape + n, scale=(factor * rate + t) ** (1 / c))


def _mean(family: Any, n: int, t: Array, prior: Distribution) -> Any:
    noise, precision = np.array(family.cov), linalg.inverse(prior.cov())
    cov = linalg.inverse(precision + n * linalg.inverse(noise))
    mean = cov @ (precision @ prior.mean() + np.linalg.solve(noise, t))
    return stats.multivariate_normal(mean, cov + noise)


def _categories(family: Any, n: int, t: Array, a: Array) -> Any:
    if family.name == "categorical":
        return f.Categorical().at(p=(a + t) / (a + t).sum()).to_scipy()
    return stats.dirichlet_multinomial(a + t, family.trials or 1)


# For each family, its conjugate prior's family, and the predictive after n observations whose
# statistics add up to t.
_PAIRS: dict[str, tuple[str, Callable[..., Any]]] = {
    "bernoulli": ("beta", lambda _, n, t, a, b: stats.bernoulli((a + t) / (a + b + n))),
    "binomial": (
        "beta",
        lambda x, n, t, a, b: stats.betabinom(x.trials, a + t, b + n * x.trials - t),
    ),
    "geometric": ("beta", lambda _, n, t, a, b: stats.betanbinom(1, a + n, b + t)),
    "poisson": ("gamma", lambda _, n, t, a, b: stats.nbinom(a + t, (b + n) / (b + n + 1))),
    "exponential": ("gamma", _power),
    "rayleigh": ("gamma", _power),
    "weibull": ("gamma", _power),
    "categorical": ("dirichlet", _categories),
    "multinomial": ("dirichlet", _categories),
    "fixed_covariance_gaussian": ("gaussian", _mean),
}


def predictive(family: Family | str, x: ArrayLike, prior: Distribution) -> Any:
    """The distribution of the next observation, after those in x, under a conjugate prior.

    That is a Beta on p for "bernoulli", a binomial and "geometric"; a Dirichlet on p for
    "categorical" and a multinomial; a Gamma on the rate for "poisson" and "exponential", on 1/σ²
    for "rayleigh" and on scale^−shape for a Weibull; and a Gaussian on the mean of one whose
    covariance is fixed.
    """
    family = as_family(family)
    checks.check_choice(family.name, "the family of a conjugate predictive", _PAIRS)
    name, formula = _PAIRS[family.name]
    if not isinstance(prior, Distribution) or prior.shape or prior.family.name != name:
        raise ValueError(f"the prior for {family.name} must be one member of {name}, not {prior!r}")
    event = prior.event_shape if family.event_ndim else ()
    values = checks.as_floats(x, "x")
    values = values if values.size else np.zeros((0, *event))
    if values.shape[1:] != event or not values.ndim:
        raise ValueError(f"x has shape {values.shape}, but must list observations of shape {event}")
    if family.name == "categorical":
        family = f.Categorical(*prior.event_shape)
    checks.check_values(values, family.support, family.event_ndim, family.name, "x")
    if family.name == "categorical":
        total = np.bincount(values.astype(np.intp), minlength=prior.event_shape[0])
    else:
        power = {"rayleigh": 2, "weibull": getattr(family, "exponent", 1)}.get(family.name, 1)
        total = (values**power).sum(axis=0)
    return formula(
        family, len(values), total, *([prior] if name == "gaussian" else prior.params.values())
    )


def gaussian_predictive(
    X: ArrayLike, B: ArrayLike = 1.0, q: float | None = None, estimate: str = "distribution"
) -> Any:
    """Student's t for the next row, under the prior of `BayesianQDA`. A number B means B·I."""
    checks.check_choice(estimate, "estimate", student.ESTIMATES)
    x = dense(checks.as_column(X, "X") if np.ndim(X) == 1 else checks.as_table(X)).astype(float)
    (n, d), matrix = x.shape, checks.as_floats(B, "B")
    matrix = matrix * np.eye(d) if matrix.ndim == 0 else matrix
    if matrix.shape != (d, d):
        raise ValueError(f"B has shape {matrix.shape}, and X has {d} column(s)")
    checks.check_values(matrix, domains.POSITIVE_DEFINITE, 2, "gaussian_predictive", "B")
    q = student.default_q(d, estimate) if q is None else q
    checks.check_number(q, "q", 0)
    student.check_proper(n, d, q, estimate)
    gaps, freedom = x - x.mean(axis=0), student.exponent(n, d, q, estimate) - d
    shape = (n + 1) / (n * freedom) * (gaps.T @ gaps + matrix)
    return stats.multivariate_t(x.mean(axis=0), shape, freedom)
