"""EM for other families than the Gaussian, and single distributions against SciPy's."""

import numpy as np

from benchmarks.harness import best_time, duration, header, isolated, per_step, ratio, row

ROWS, K = 200_000, 8
MIXTURES = [
    ("poisson", 20, "pomegranate", 20),
    ("gamma", 4, "pomegranate", 6),
    ("bernoulli", 50, "StepMix", 6),
]


def sample(name, d):
    """Rows, and the parameters of a start."""
    rng = np.random.default_rng(0)
    labels, level = rng.integers(K, size=ROWS), rng.uniform(0.2, 0.8, (K, d))
    guess = rng.uniform(0.2, 0.8, (K, d))
    if name == "poisson":
        return rng.poisson(10 * level[labels]).astype(float), {"rate": 10 * guess}
    if name == "gamma":
        return rng.gamma(10 * level[labels]), {"shape": 10 * guess, "rate": np.ones((K, d))}
    return 1.0 * (rng.random((ROWS, d)) < level[labels]), {"p": guess}


def dualflat(name, d):
    from dualflat import Mixture, MixtureModel, families

    X, params = sample(name, d)
    start = Mixture(np.ones(K), families.Independent(name, d).at(**params))
    return per_step(lambda steps: MixtureModel(init=start, tol=0, max_iter=steps).fit(X))


def pomegranate(name, d):
    import torch
    from pomegranate import distributions
    from pomegranate.gmm import GeneralMixtureModel

    X, params = sample(name, d)
    X, kind = torch.tensor(X, dtype=torch.float32), getattr(distributions, name.title())

    def fit(steps):
        values = (torch.tensor(value, dtype=torch.float32) for value in params.values())
        parts = [kind(*own, check_data=False) for own in zip(*values, strict=True)]
        GeneralMixtureModel(parts, max_iter=steps, tol=-np.inf, check_data=False).fit(X)

    return per_step(fit)


def stepmix(name, d):
    from stepmix import StepMix

    X, quiet = sample(name, d)[0], {"verbose": 0, "progress_bar": 0, "random_state": 0}
    return per_step(
        lambda steps: StepMix(K, measurement=name, max_iter=steps, abs_tol=0, **quiet).fit(X)
    )


def members():
    """A member of each family, and the fastest call by which SciPy fits that family, if any."""
    from scipy import stats

    from dualflat import families as f

    cov = [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]]
    return [
        (f.Bernoulli().at(p=0.3), None),
        (f.Binomial(12).at(p=0.3), None),
        (f.Categorical().at(p=[0.2, 0.3, 0.5]), None),
        (f.Multinomial(20).at(p=[0.2, 0.3, 0.5]), None),
        (f.Poisson().at(rate=3), None),
        (f.Geometric().at(p=0.3), None),
        (f.NegativeBinomial(2.5).at(p=0.3), None),
        (f.Exponential().at(rate=2), lambda x: stats.expon.fit(x, floc=0)),
        (f.Rayleigh().at(scale=2), lambda x: stats.rayleigh.fit(x, floc=0)),
        (f.Weibull(1.5).at(scale=2), lambda x: stats.weibull_min.fit(x, f0=1.5, floc=0)),
        (f.Laplace().at(scale=2), lambda x: stats.laplace.fit(x, floc=0)),
        (f.Pareto().at(shape=3), lambda x: stats.pareto.fit(x, floc=0, fscale=1)),
        (f.Normal().at(mean=1, sd=2), stats.norm.fit),
        (f.LogNormal().at(mu=1, sigma=0.5), lambda x: stats.lognorm.fit(x, floc=0)),
        (f.InverseGaussian().at(mean=2, shape=3), lambda x: stats.invgauss.fit(x, floc=0)),
        (f.Gamma().at(shape=3, rate=2), lambda x: stats.gamma.fit(x, floc=0)),
        (f.InverseGamma().at(shape=3, scale=2), lambda x: stats.gamma.fit(1 / x, floc=0)),
        (f.Nakagami().at(shape=3, spread=2), lambda x: stats.gamma.fit(x * x, floc=0)),
        (f.Beta().at(a=2, b=3), lambda x: stats.beta.fit(x, floc=0, fscale=1)),
        (f.Dirichlet().at(concentration=[2, 3, 4]), None),
        (f.VonMises().at(angle=1, concentration=3), lambda x: stats.vonmises.fit(x, fscale=1)),
        (
            f.VonMisesFisher().at(direction=[0.6, 0.8, 0], concentration=9),
            stats.vonmises_fisher.fit,
        ),
        (f.Gaussian().at(mean=[0, 1, 2], cov=cov), stats.multivariate_normal.fit),
        (f.Wishart(6).at(scale=cov), None),
    ]


def against_scipy():
    def gain(theirs, ours):
        ours()
        return f"{best_time(theirs, 0.03, 3) / best_time(ours, 0.03, 3):.1f}×"

    def compare(p, fit):
        frozen, name, rng = p.to_scipy(), p.family.name, np.random.default_rng(0)
        density = frozen.logpmf if p.family.support.whole else frozen.logpdf
        many = 20_000 if name == "wishart" else 10**6  # SciPy's Wishart loops in Python
        x = p.sample(many, 0)
        theirs = np.moveaxis(x, 0, -1) if name in ("dirichlet", "wishart") else x
        return [
            name,
            gain(lambda: density(x[0]), lambda: p.logpdf(x[0])),
            gain(lambda: density(theirs), lambda: p.logpdf(x)),
            gain(lambda: frozen.rvs(size=1, random_state=rng), lambda: p.sample(1, rng)),
            gain(lambda: frozen.rvs(size=many, random_state=rng), lambda: p.sample(many, rng)),
            gain(lambda: fit(x[:10]), lambda: p.family.fit(x[:10])) if fit else "",
            gain(lambda: fit(x), lambda: p.family.fit(x)) if fit else "",
        ]

    return [compare(*member) for member in members()]


def main() -> None:
    header(
        f"One EM iteration on {ROWS:,} rows, k = {K}",
        "family",
        "dualflat",
        "peer",
        "ratio",
        "target",
    )
    for name, d, peer, target in MIXTURES:
        ours, theirs = isolated(dualflat, name, d), isolated(globals()[peer.lower()], name, d)
        row(f"{name}, {d} columns", duration(ours), peer, ratio(theirs, ours), f"{target}×")
    header(
        "How many times faster than scipy.stats",
        *("family", "`logpdf` of 1", "of 1e6", "`sample` of 1", "of 1e6", "`fit` to 10", "to 1e6"),
    )
    for cells in isolated(against_scipy):
        row(*cells)
