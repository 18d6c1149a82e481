"""To and from the frozen distributions of scipy.stats."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from dualflat import families as f
from dualflat.families import Distribution
from dualflat.families.student import cores_of

# Each takes the family, then the member's parameters.
_TO: dict[str, Callable[..., Any]] = {
    "bernoulli": lambda _, p: stats.bernoulli(p),
    "beta": lambda _, a, b: stats.beta(a, b),
    "binomial": lambda family, p: stats.binom(family.trials, p),
    "categorical": lambda _, p: stats.rv_discrete(values=(np.arange(len(p)), p))(),
    "dirichlet": lambda _, a: stats.dirichlet(a),
    "exponential": lambda _, rate: stats.expon(scale=1 / rate),
    "gamma": lambda _, a, rate: stats.gamma(a, scale=1 / rate),
    "geometric": lambda _, p: stats.geom(p, loc=-1),
    "inverse_gamma": lambda _, a, scale: stats.invgamma(a, scale=scale),
    "inverse_gaussian": lambda _, mean, shape: stats.invgauss(mean / shape, scale=shape),
    "laplace": lambda family, scale: stats.laplace(family.centre, scale),
    "log_normal": lambda _, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "multinomial": lambda family, p: stats.multinomial(family.trials or family.typical_trials, p),
    "nakagami": lambda _, m, spread: stats.nakagami(m, scale=np.sqrt(spread)),
    "negative_binomial": lambda family, *v: stats.nbinom(family.size or v[0], v[-1]),
    "normal": lambda _, mean, sd: stats.norm(mean, sd),
    "pareto": lambda family, a: stats.pareto(a, scale=family.minimum),
    "poisson": lambda _, rate: stats.poisson(rate),
    "rayleigh": lambda _, scale: stats.rayleigh(scale=scale),
    "von_mises": lambda _, angle, kappa: stats.vonmises(kappa, loc=angle),
    "von_mises_fisher": lambda _, mu, kappa: stats.vonmises_fisher(mu, float(kappa)),
    "weibull": lambda family, *v: stats.weibull_min(family.shape or v[0], scale=v[-1]),
    "wishart": lambda family, scale: stats.wishart(family.df, scale),
}

# Each takes the arguments that it can represent. All others must have their default values.
_FROM: dict[str, Callable[..., Distribution]] = {
    "bernoulli": lambda p: f.Bernoulli().at(p=p),
    "beta": lambda a, b: f.Beta().at(a=a, b=b),
    "binom": lambda n, p: f.Binomial(int(_fixed(n))).at(p=p),
    "chi2": lambda df, scale: f.Gamma().at(shape=df / 2, rate=0.5 / scale),
    "expon": lambda scale: f.Exponential().at(rate=1 / scale),
    "gamma": lambda a, scale: f.Gamma().at(shape=a, rate=1 / scale),
    "geom": lambda p: f.Geometric().at(p=p),
    "invgamma": lambda a, scale: f.InverseGamma().at(shape=a, scale=scale),
    "invgauss": lambda mu, scale: f.InverseGaussian().at(mean=mu * scale, shape=scale),
    "laplace": lambda loc, scale: f.Laplace(_fixed(loc)).at(scale=scale),
    "lognorm": lambda s, scale: f.LogNormal().at(mu=np.log(scale), sigma=s),
    "nakagami": lambda nu, scale: f.Nakagami().at(shape=nu, spread=scale**2),
    "nbinom": lambda n, p: (
        f.NegativeBinomial().at(size=n, p=p) if np.ptp(n) else f.NegativeBinomial(_fixed(n)).at(p=p)
    ),
    "norm": lambda loc, scale: f.Normal().at(mean=loc, sd=scale),
    "pareto": lambda b, scale: f.Pareto(_fixed(scale)).at(shape=b),
    "poisson": lambda mu: f.Poisson().at(rate=mu),
    "rayleigh": lambda scale: f.Rayleigh().at(scale=scale),
    "t": lambda df, loc, scale: f.StudentT("spherical").at(
        mean=loc[..., None], scale=scale**2, df=df
    ),
    "vonmises": lambda kappa, loc: f.VonMises().at(angle=loc, concentration=kappa),
    "weibull_min": lambda c, scale: (
        f.Weibull().at(shape=c, scale=scale) if np.ptp(c) else f.Weibull(_fixed(c)).at(scale=scale)
    ),
}

_FROM_MULTIVARIATE: dict[str, Callable[[Any], Distribution]] = {
    "dirichlet_frozen": lambda s: f.Dirichlet().at(concentration=s.alpha),
    "multinomial_frozen": lambda s: f.Multinomial(int(_fixed(s.n))).at(p=s.p),
    "multivariate_normal_frozen": lambda s: f.Gaussian().at(mean=s.mean, cov=s.cov),
    "multivariate_t_frozen": lambda s: f.StudentT().at(mean=s.loc, scale=s.shape, df=s.df),
    "vonmises_fisher_frozen": lambda s: f.VonMisesFisher().at(
        direction=s.mu, concentration=s.kappa
    ),
    "wishart_frozen": lambda s: f.Wishart(float(s.df)).at(scale=s.scale),
}


def to_scipy(p: Distribution) -> Any:
    family = p.family.factor
    is_gaussian = isinstance(family, f.Gaussian | f.ZeroMeanGaussian | f.FixedCovarianceGaussian)
    if not (is_gaussian or isinstance(family, f.StudentT)) and family.name not in _TO:
        raise ValueError(f"scipy.stats has no counterpart of {family!r}")
    if p.shape and (family.event_ndim or family.name == "categorical"):
        raise ValueError(f"scipy.stats takes one {family.name} at a time, not a batch of {p.shape}")
    if is_gaussian:
        return stats.multivariate_normal(p.mean(), p.cov())
    if isinstance(family, f.StudentT):
        cores = cores_of(p)
        return stats.multivariate_t(cores.mean(), cores.cov(), float(p.arguments[1]))
    return _TO[family.name](family, *map(np.array, p.values))


def from_scipy(frozen: Any) -> Distribution:
    if type(frozen).__name__ in _FROM_MULTIVARIATE:
        return _FROM_MULTIVARIATE[type(frozen).__name__](frozen)
    kind: Any = getattr(frozen, "dist", None)
    if (
        hasattr(kind, "pk")
        and np.array_equal(kind.xk, np.arange(len(kind.pk)))
        and frozen.support()[0] == 0
    ):
        return f.Categorical().at(p=kind.pk)
    if getattr(kind, "name", None) not in _FROM:
        shown = getattr(kind, "name", type(frozen).__name__)
        raise ValueError(f"{shown} is not a frozen scipy.stats distribution of a built-in family")

    names = [*(kind.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    convert = _FROM[kind.name]
    taken = convert.__code__.co_varnames
    for name, needed in (("loc", -1 if kind.name == "geom" else 0), ("scale", 1)):
        if name not in taken and np.any(np.not_equal(given[name], needed)):
            raise ValueError(f"{kind.name} converts only with {name}={needed}, not {given[name]}")
    return convert(*(np.asarray(given[name], dtype=float) for name in taken))


def _fixed(value: Any) -> float:
    if np.ptp(value) != 0:
        raise ValueError(f"a fixed parameter must be one number for the whole batch, not {value}")
    return float(np.ravel(value)[0])
