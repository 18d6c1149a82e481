"""Random members of any family, drawn from the domains that it declares."""

import numpy as np

from dualflat import Mixture, families
from dualflat.families.registry import registered
from dualflat.numeric import domains

FAMILIES = [
    *registered(),
    *(families.Independent(name, 2) for name in ("poisson", "gamma", "normal", "bernoulli")),
]


def member(family, rng, batch=(), d=3):
    if isinstance(family, families.Product):
        pairs = zip(family.factors, family.widths, strict=True)
        return families.Product.of(*(member(factor, rng, batch, width) for factor, width in pairs))
    d = family.dimension or d
    return family.at(
        **{
            name: _draw(parameter.domain, batch + (d,) * parameter.ndim, rng)
            / (8 if name == "sigma" else 1)
            for name, parameter in family.parameters.items()
        }
    )


def mixture_and_rows(family, rng, k=2, n=300):
    components = member(family, rng, (k,))
    if getattr(family, "covariance", None) == "tied":
        name, matrices = list(components.params.items())[1]
        components = family.at(**components.params | {name: matrices[0]})
    mixture = Mixture(np.ones(k), components)
    return mixture, np.c_[mixture.sample(n, rng)]


def blobs(rng, n, d, k, spread=4.0):
    labels = np.arange(n) % k
    return rng.normal(size=(n, d)) + spread * rng.normal(size=(k, d))[labels], labels


def _draw(domain, shape, rng):
    if domain is domains.POSITIVE_DEFINITE:
        root = rng.normal(size=shape) * 0.4
        return root @ root.mT + np.eye(shape[-1])
    if domain is domains.SIMPLEX:
        return rng.dirichlet(np.full(shape[-1], 4.0), shape[:-1])
    if domain is domains.SPHERE:
        return domain.tidy(rng.normal(size=shape))
    if domain.low < 0:
        return rng.normal(size=shape)
    return rng.uniform(0.25, 0.75, shape) if domain.high == 1 else rng.uniform(2.5, 5, shape)
