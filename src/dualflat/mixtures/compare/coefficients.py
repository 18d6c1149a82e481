"""−log ∫ m^α m′^(1−α) between mixtures, which is Bhattacharyya's distance at α = ½."""

from functools import partial

import numpy as np
from scipy import optimize, special

from dualflat.comparison import divergences, pairs
from dualflat.families import integration
from dualflat.mixtures import operands
from dualflat.mixtures.compare import integrals
from dualflat.mixtures.compare.bounds import MOST_SLOW_PAIRS
from dualflat.mixtures.compare.integrals import Sampling
from dualflat.mixtures.compare.sampling import Draws
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import ratios
from dualflat.numeric.arrays import Array, as_rng

_LITTLE = 0.2  # below this, 1 − (an f-divergence) is a poor way to the integral
_NEGLIGIBLE = 1e-12  # the share of the bridge that its lightest components may add up to
_MOST_SPANS = 20_000  # components of a bridge
_RESOLVED = 1e-6  # the least overlap that 1 − (a quadrature) gives to four digits


def skew_jensen(m: Mixture, other: Mixture, alpha: float, sampling: Sampling) -> float:
    """For α between 0 and 1."""
    if operands.are_same(m, other):
        return 0.0
    if len(m) == len(other) == 1 and m.family.is_exponential:
        return float(pairs.skew_jensen(m.components, other.components, alpha)[0])
    terms = partial(_shortfall, alpha)
    found = integrals.f_integral(terms, m, other, sampling, _unless_little)
    if found.value > 1 - _LITTLE:
        if (bridged := _over_bridge(m, other, alpha, sampling)) is not None:
            return bridged
        if found.stderr:
            found = integrals.f_integral(terms, m, other, sampling, lambda gap: max(1 - gap, 0))
        if not 1 - found.value > max(10 * found.stderr, _RESOLVED):
            raise ValueError(
                f"these mixtures overlap too little to measure. That takes an exponential family, "
                f"and at most {MOST_SLOW_PAIRS:,} pairs of components"
            )
    return float(-np.log1p(-found.value))


def chernoff(m: Mixture, other: Mixture, sampling: Sampling) -> tuple[float, float]:
    """The greatest `skew_jensen`, which is concave in α, and that α."""
    if (middle := skew_jensen(m, other, 0.5, sampling)) in (0, np.inf):
        return middle, 0.5
    # The maximum is flat, and a sampled value is too rough to place it any better.
    is_sampled = m.n_columns > 1 and integration.outcomes(m.components[0]) is None
    found = optimize.minimize_scalar(
        lambda alpha: -skew_jensen(m, other, alpha, sampling),
        bounds=(0, 1),
        options={"xatol": sampling.tol**0.5 / 5 if is_sampled else 1e-8},
    )
    return max((float(-found.fun), float(found.x)), (middle, 0.5))


def _unless_little(gap: float) -> float:
    """The unit of `tol` is the overlap. A little one is measured again, so needs no more draws."""
    return 1 - gap if gap <= 1 - _LITTLE else np.inf


def _shortfall(alpha: float, a: Array, b: Array) -> Array:
    """αp + (1 − α)q − p^α q^(1−α), which is never negative."""
    return alpha * (1 - alpha) * ratios.alpha_term(np.exp(a), np.exp(b), alpha)


def _over_bridge(m: Mixture, other: Mixture, alpha: float, sampling: Sampling) -> float | None:
    """For mixtures that are far apart, whose own draws miss the region between them.

    The integrand is at most Σ (wᵢpᵢ)^α (vⱼqⱼ)^(1−α), and at least that over the number of pairs. In
    an exponential family that sum is a multiple of a mixture, the bridge, which can be sampled.
    """
    if not m.family.is_exponential or len(m) * len(other) > MOST_SLOW_PAIRS:
        return None
    p, q = m.components, other.components
    logs = np.add.outer(alpha * m.log_weights, (1 - alpha) * other.log_weights)
    logs -= divergences.table(p, q, partial(divergences.skew_jensen, alpha=alpha))
    if logs.max() == -np.inf:
        return np.inf
    level = float(special.logsumexp(logs))
    i, j = np.nonzero(logs > level + np.log(_NEGLIGIBLE / logs.size))
    if len(i) > _MOST_SPANS:
        return None
    spans = m.family.geometric_mean(p[i], q[j], np.full(len(i), alpha))[0]
    bridge = unchecked_mixture(special.softmax(logs[i, j]), spans)

    def scaled(a: Array, b: Array) -> Array:
        return alpha * a + (1 - alpha) * b - level

    def values(draws: Draws) -> Array:
        return np.exp(scaled(draws.logs(m), draws.logs(other)) - draws.logs(bridge))

    share = integrals.exact(lambda own, _: np.exp(scaled(*own[1:])), [bridge, m, other])
    if share is None:
        rng = as_rng(sampling.random_state)
        share = integrals.sampled(values, [(bridge, 1.0)], sampling, rng, abs).value
    return -level - float(np.log(share))
