"""Posterior predictive distributions. Those in closed form are frozen ones of scipy.stats."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from dualflat import families as f
from dualflat.bayes import student
from dualflat.bayes.mean_density import AveragedMembers
from dualflat.bayes.model import as_model
from dualflat.bayes.posterior import posterior_of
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


def predictive(
    family: Family | str | Callable[..., Any],
    x: ArrayLike,
    prior: Any = None,
    *,
    interval: Any = None,
) -> Any:
    """Find the distribution of the next observation, after those in x.

    Parameters
    ----------
    family : Family, str or callable
        As in `estimates`. With a conjugate prior it may be a family of vectors too.
    x : array
        The observations, along the first axis.
    prior : Distribution, dict, list or callable, optional
        By default, Jeffreys's prior. A dict gives an ordinary density for each parameter by name,
        and a list gives them in order; a parameter that is left out has a flat one. For several
        parameters, a callable or a distribution is their joint density.

        For a family of ours with one parameter, a lone Distribution is its conjugate prior: a Beta
        on p for "bernoulli", a binomial and "geometric"; a Dirichlet on p for "categorical" and a
        multinomial; a Gamma on the rate for "poisson" and "exponential", on 1/σ² for "rayleigh" and
        on scale^−shape for a Weibull of fixed shape; and a Gaussian on the mean of one whose
        covariance is fixed.
    interval : (low, high), list or dict, optional
        The range of each parameter, as in `estimates`. With it, no prior is taken as conjugate.

    Returns
    -------
    MeanDensity or frozen distribution of scipy.stats
        SciPy's under a conjugate prior, where there is a closed form.

    Examples
    --------
    >>> from dualflat import bayes, families
    >>> prior = families.Gamma().at(shape=2, rate=1)
    >>> print(bayes.predictive("poisson", [2, 3, 7, 8], prior).pmf(4).round(4))
    0.1768
    >>> following = bayes.predictive("gamma", [2, 3, 7, 8], {"shape": prior, "rate": prior})
    >>> print(following.pdf(4).round(3))
    0.146
    """
    if isinstance(family, str | Family):
        family = as_family(family)
        is_paired = family.name in _PAIRS and len(family.parameters) == 1
        if is_paired and interval is None and not isinstance(prior, dict | list | tuple | None):
            return _conjugate(family, x, prior)
    measure = "fisher" if prior is None else "lebesgue"
    return AveragedMembers(posterior_of(as_model(family, x, interval, prior, measure)))


def _conjugate(family: Family, x: ArrayLike, prior: Any) -> Any:
    name, formula = _PAIRS[family.name]
    if not isinstance(prior, Distribution) or prior.shape or prior.family.name != name:
        raise ValueError(
            f"the conjugate prior for {family.name} must be one member of {name}, not {prior!r}; "
            f"give any other as a dict by the parameter's name"
        )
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
    """Find the distribution of the next row of Gaussian data, under the prior of `BayesianQDA`.

    That prior is flat in the mean, and inverse Wishart in the covariance, with its peak at B/q.

    Parameters
    ----------
    X : array of shape (n, d)
        The rows so far.
    B : float or array of shape (d, d), default=1.0
        The prior's matrix. A number stands for that multiple of the identity.
    q : float, optional
        The prior's strength: by default d + 3, or 2d + 3 if `estimate` is "parameter".
    estimate : {"distribution", "parameter"}, default="distribution"
        Whether the prior is a density in the Fisher measure, or in Lebesgue's.

    Returns
    -------
    frozen scipy.stats.multivariate_t

    Examples
    --------
    >>> from dualflat import bayes
    >>> following = bayes.gaussian_predictive([[0, 0], [1, 0], [0, 2], [2, 3]], B=1, q=5)
    >>> print(following.pdf([1, 1]).round(4))
    0.1765
    """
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
