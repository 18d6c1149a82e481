"""Divergences between two mixtures of one family."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dualflat.comparison import divergences as of_members
from dualflat.comparison.pairs import Matched
from dualflat.families import Distribution
from dualflat.geometry.f_divergence import f_terms
from dualflat.mixtures import operands
from dualflat.mixtures.compare import coefficients, integrals
from dualflat.mixtures.compare.bounds import Parts
from dualflat.mixtures.compare.integrals import MAX_SAMPLES, TOL, Estimate, Sampling
from dualflat.mixtures.compare.sampling import Terms
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, ratios
from dualflat.numeric.arrays import Array, Seed

_WORST_ERROR = 0.02  # the share of its value past which a few draws dominate an estimate


class MixtureKL(NamedTuple):
    """A Kullback-Leibler divergence between mixtures, in nats.

    Attributes
    ----------
    value : float
    stderr : float
        The standard error of `value`, which is 0 unless it was sampled.
    lower, upper : float
        Bounds that hold whatever was drawn.
    """

    value: float
    stderr: float
    lower: float
    upper: float


def mixture_kl(
    m: Mixture | Distribution,
    other: Mixture | Distribution,
    *,
    tol: float = TOL,
    max_samples: int = MAX_SAMPLES,
    random_state: Seed = 0,
) -> MixtureKL:
    """The divergence KL(m : other) between mixtures, with its standard error and certain bounds.

    It is summed or integrated for one column or few outcomes, and otherwise sampled.

    Parameters
    ----------
    m, other : Mixture or Distribution
        Of one family. A single Distribution counts as a mixture of one.
    tol : float, default=1e-3
        Sampling goes on until the standard error is at most this, or this share of a value above 1.
    max_samples : int, default=16_777_216
        The most draws. If they run out first, there is a ConvergenceWarning.
    random_state : int, Generator or RandomState, default=0
        By default the same call always gives the same value.

    Returns
    -------
    MixtureKL
        A named tuple of `value`, `stderr`, `lower` and `upper`, in nats.

    Examples
    --------
    >>> from dualflat import Mixture, families, mixture_kl
    >>> m = Mixture([0.5, 0.5], families.Normal().at(mean=[0, 3], sd=1))
    >>> other = Mixture([0.2, 0.8], families.Normal().at(mean=[0, 2], sd=2))
    >>> value, stderr, lower, upper = mixture_kl(m, other)
    >>> print(f"{value:.3f}", lower <= value <= upper)
    0.093 True
    """
    m, other = operands.alike([m, other])
    value, stderr = _kl(m, other, Sampling(tol, max_samples, random_state))
    if not m.family.has_exact_kl and stderr:
        return MixtureKL(value, stderr, 0.0, np.inf)
    if len(m) == len(other) == 1 or operands.are_same(m, other):
        return MixtureKL(value, 0.0, value, value)
    lower, upper = Parts(m, other).bounds()
    return MixtureKL(min(max(value, lower), upper), stderr, lower, upper)


def kl(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return _kl(m, other, sampling).value


def reverse_kl(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return kl(other, m, sampling)


def jeffreys(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return _integral(_jeffreys_terms, m, other, sampling).value


def jensen_shannon(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return min(_integral(of_members.jensen_shannon_terms, m, other, sampling).value, np.log(2))


def total_variation(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return min(_integral(of_members.total_variation_terms, m, other, sampling).value, 1)


def squared_hellinger(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return min(_integral(_hellinger_terms, m, other, sampling).value, 1)


def hellinger(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return float(np.sqrt(squared_hellinger(m, other, sampling)))


def f_divergence(
    m: Mixture, other: Mixture, sampling: Sampling, f: Callable[[Array], Array]
) -> float:
    terms = partial(f_terms, f)
    terms(np.zeros(1), np.zeros(1))  # which checks f, even between equal mixtures
    value, stderr = _integral(terms, m, other, sampling)
    if not stderr <= max(_WORST_ERROR * value, sampling.tol * max(1, value)):
        raise ValueError(
            f"this f-divergence came to {value:.3g} with a standard error of {stderr:.2g}. A few "
            f"draws dominate it, and it may be infinite"
        )
    return max(value, 0.0)


def alpha_divergence(m: Mixture, other: Mixture, sampling: Sampling, alpha: float) -> float:
    checks.check_number(alpha, "alpha", -np.inf)
    if alpha in (0, 1):
        return (kl if alpha else reverse_kl)(m, other, sampling)
    if len(m) == len(other) == 1 and m.family.is_exponential:
        pair = Matched(m.components, other.components)
        return float(of_members.alpha_divergence(pair, alpha)[0])
    return f_divergence(m, other, sampling, partial(_alpha_generator, alpha))


def chi_square(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return 2 * alpha_divergence(m, other, sampling, 2)


def skew_jensen(m: Mixture, other: Mixture, sampling: Sampling, alpha: float = 0.5) -> float:
    checks.check_number(alpha, "alpha", 0, exclusive=True, below=1)
    return coefficients.skew_jensen(m, other, alpha, sampling)


def bhattacharyya(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return skew_jensen(m, other, sampling)


def chernoff_information(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    return coefficients.chernoff(m, other, sampling)[0]


def renyi(m: Mixture, other: Mixture, sampling: Sampling, alpha: float) -> float:
    checks.check_number(alpha, "alpha", 0, exclusive=True)
    if alpha < 1:
        return skew_jensen(m, other, sampling, alpha) / (1 - alpha)
    value = alpha_divergence(m, other, sampling, alpha)
    return value if alpha == 1 else float(np.log1p(alpha * (alpha - 1) * value) / (alpha - 1))


def variational_kl(m: Mixture, other: Mixture) -> float:
    return Parts(m, other).variational()


def matching_kl(m: Mixture, other: Mixture) -> float:
    return Parts(m, other).matching()


def _kl(m: Mixture, other: Mixture, sampling: Sampling) -> Estimate:
    if len(m) == len(other) == 1 and m.family.has_exact_kl:
        return Estimate(float(m.family.kl(m.components, other.components)[0]), 0.0)
    return _integral(integrals.kl_terms, m, other, sampling)


def _integral(terms: Terms, m: Mixture, other: Mixture, sampling: Sampling) -> Estimate:
    if operands.are_same(m, other):
        return Estimate(0.0, 0.0)
    return integrals.f_integral(terms, m, other, sampling)


def _jeffreys_terms(a: Array, b: Array) -> Array:
    return integrals.kl_terms(a, b) + integrals.kl_terms(b, a)


def _hellinger_terms(a: Array, b: Array) -> Array:
    return (np.exp(a / 2) - np.exp(b / 2)) ** 2 / 2


def _alpha_generator(alpha: float, ratio: Array) -> Array:
    return ratios.alpha_term(ratio, np.ones_like(ratio), alpha)
