"""One population of an awkward shape, or several that are three deviations apart in each column."""

import numpy as np
from scipy import stats

KINDS = (
    "log-normal",
    "gamma",
    "left-skewed",
    "one zero",
    "heavy-tailed",
    "correlated",
    "rounded",
    "capped",
    "a third zeros",
    "a third at a floor",
    "weighted",
)


def population(kind, n, d, k, seed):
    """The rows, their weights and their groups. Odd seeds have correlated columns."""
    rng = np.random.default_rng(seed)
    rho = 0.8 if kind == "correlated" else 0.4 * (seed % 2)
    z = rng.normal(size=(n, d)) * np.sqrt(1 - rho) + rng.normal(size=(n, 1)) * np.sqrt(rho)
    if kind == "heavy-tailed":
        z /= np.sqrt(rng.chisquare(3, (n, 1)))
    elif kind in ("gamma", "left-skewed"):
        shape = stats.gamma(2) if kind == "gamma" else stats.gumbel_l()
        z = shape.ppf(stats.norm.cdf(z)) / shape.std()
    groups = rng.integers(k, size=n)
    x = z + 3 * groups[:, None]
    if kind in ("log-normal", "one zero", "a third zeros"):
        x = np.exp(x)
    if kind == "one zero":
        x[0, 0] = 0
    elif kind == "a third zeros":
        x[rng.random((n, d)) < 1 / 3] = 0
    elif kind == "a third at a floor":
        x = np.maximum(x - np.quantile(x, 1 / 3, axis=0), 0)
    elif kind == "capped":
        x = np.minimum(x, np.quantile(x, 0.85, axis=0))
    elif kind == "rounded":
        x = (x + 10).round()
    return x, rng.integers(500, 3000, n) if kind == "weighted" else None, groups
