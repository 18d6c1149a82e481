"""Divergences between mixtures, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualflat.comparison import divergences as of_members
from dualflat.families import Distribution
from dualflat.mixtures import operands
from dualflat.mixtures.compare import integrals
from dualflat.mixtures.compare.bounds import Parts
from dualflat.mixtures.compare.integrals import Estimate
from dualflat.mixtures.compare.sampling import Terms
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng

_TOL, _MAX_SAMPLES = 1e-3, 1 << 24


class MixtureKL(NamedTuple):
    value: float
    stderr: float  # 0 where the value is a sum or a quadrature
    lower: float
    upper: float


def mixture_kl(
    m: Mixture | Distribution,
    other: Mixture | Distribution,
    *,
    tol: float = _TOL,
    max_samples: int = _MAX_SAMPLES,
    random_state: Seed = 0,
) -> MixtureKL:
    """KL(m : other), its standard error, and bounds that are certain to hold it.

    In more than one dimension it is sampled, until the standard error is at most `tol`, or that
    share of a value above 1. A single Distribution counts as a mixture of one.
    """
    m, other = operands.alike([m, other])
    value, stderr = _integral(integrals.kl_terms, m, other, tol, max_samples, random_state)
    if not m.family.has_exact_kl and stderr:
        return MixtureKL(value, stderr, 0.0, np.inf)
    if len(m) == len(other) == 1 or operands.are_same(m, other):
        return MixtureKL(value, 0.0, value, value)
    lower, upper = Parts(m, other).bounds()
    return MixtureKL(min(max(value, lower), upper), stderr, lower, upper)


def _integral(
    terms: Terms,
    m: Mixture,
    other: Mixture,
    tol: float = _TOL,
    max_samples: int = _MAX_SAMPLES,
    random_state: Seed = 0,
) -> Estimate:
    checks.check_number(tol, "tol", 0, exclusive=True)
    checks.check_number(max_samples, "max_samples", 1, whole=True)
    if operands.are_same(m, other):
        return Estimate(0.0, 0.0)
    is_kl = terms is integrals.kl_terms
    if is_kl and len(m) == len(other) == 1 and m.family.has_exact_kl:
        return Estimate(float(m.family.kl(m.components, other.components)[0]), 0.0)
    unbounded = terms not in _BOUNDED, terms is _jeffreys_terms
    found = integrals.integral(terms, m, other, tol, max_samples, as_rng(random_state), unbounded)
    return Estimate(float(min(found.value, _BOUNDED.get(terms, np.inf))), float(found.stderr))


def _sampled(terms: Terms, swap: bool = False, power: float = 1) -> Callable[..., float]:
    def compute(
        m: Mixture,
        other: Mixture,
        tol: float = _TOL,
        max_samples: int = _MAX_SAMPLES,
        random_state: Seed = 0,
    ) -> float:
        return (
            _integral(
                terms, *((other, m) if swap else (m, other)), tol, max_samples, random_state
            ).value
            ** power
        )

    return compute


def _jeffreys_terms(a: Array, b: Array) -> Array:
    return integrals.kl_terms(a, b) + integrals.kl_terms(b, a)


def _hellinger_terms(a: Array, b: Array) -> Array:
    return (np.exp(a / 2) - np.exp(b / 2)) ** 2 / 2


_BOUNDED: dict[Terms, float] = {
    of_members.jensen_shannon_terms: np.log(2),
    of_members.total_variation_terms: 1,
    _hellinger_terms: 1,
}

kl = _sampled(integrals.kl_terms)
reverse_kl = _sampled(integrals.kl_terms, swap=True)
jeffreys = _sampled(_jeffreys_terms)
jensen_shannon = _sampled(of_members.jensen_shannon_terms)
total_variation = _sampled(of_members.total_variation_terms)
squared_hellinger = _sampled(_hellinger_terms)
hellinger = _sampled(_hellinger_terms, power=0.5)


def variational_kl(m: Mixture, other: Mixture) -> float:
    return Parts(m, other).variational()


def matching_kl(m: Mixture, other: Mixture) -> float:
    return Parts(m, other).matching()


def table(*arguments: Any) -> Any:  # INTERIM
    return __import__("dualflat.catalogue.lookup", fromlist=["_"]).between_mixtures(*arguments)
