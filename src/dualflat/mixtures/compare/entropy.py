"""The entropy of a mixture, and its cross-entropy against another."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from dualflat.families import Distribution
from dualflat.mixtures import operands
from dualflat.mixtures.compare import integrals
from dualflat.mixtures.compare.bounds import Parts
from dualflat.mixtures.compare.divergences import mixture_kl
from dualflat.mixtures.compare.integrals import MAX_SAMPLES, TOL, Estimate, Sampling
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array, Seed, as_rng


class MixtureEntropy(NamedTuple):
    """An entropy or a cross-entropy, in nats.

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


def mixture_entropy(
    m: Mixture | Distribution,
    *,
    tol: float = TOL,
    max_samples: int = MAX_SAMPLES,
    random_state: Seed = 0,
) -> MixtureEntropy:
    """The entropy −E[log m(x)] of a mixture, with its standard error and certain bounds.

    It is summed or integrated for one column or few outcomes, and otherwise sampled.

    Parameters
    ----------
    m : Mixture or Distribution
        A single Distribution counts as a mixture of one.
    tol : float, default=1e-3
        Sampling goes on until the standard error is at most this, or this share of the sampled
        part if that is above 1.
    max_samples : int, default=16_777_216
        The most draws. If they run out first, there is a ConvergenceWarning.
    random_state : int, Generator or RandomState, default=0
        By default the same call always gives the same value.

    Returns
    -------
    MixtureEntropy
        A named tuple of `value`, `stderr`, `lower` and `upper`, in nats.

    Examples
    --------
    >>> from dualflat import Mixture, families, mixture_entropy
    >>> m = Mixture([0.5, 0.5], families.Normal().at(mean=[0, 3], sd=1))
    >>> value, stderr, lower, upper = mixture_entropy(m)
    >>> print(f"{lower:.3f} <= {value:.3f} <= {upper:.3f}")
    1.859 <= 1.946 <= 2.008
    """
    (m,), sampling = operands.alike([m]), Sampling(tol, max_samples, random_state)
    parts = Parts(m, m)
    if len(m) == 1:
        return _certain(parts.mean_entropy)
    return _within(_entropy(m, parts.mean_entropy, sampling), *parts.entropy_bounds())


def mixture_cross_entropy(
    m: Mixture | Distribution,
    other: Mixture | Distribution,
    *,
    tol: float = TOL,
    max_samples: int = MAX_SAMPLES,
    random_state: Seed = 0,
) -> MixtureEntropy:
    """The cross-entropy −E[log other(x)] for x from m, with its standard error and certain bounds.

    It is the entropy of m plus KL(m : other), and so the mean log loss of `other` as a model of m.

    Parameters
    ----------
    m, other : Mixture or Distribution
        Of one family. A single Distribution counts as a mixture of one.
    tol : float, default=1e-3
        Sampling goes on until the standard error is at most this, or this share of the sampled
        part if that is above 1.
    max_samples : int, default=16_777_216
        The most draws. If they run out first, there is a ConvergenceWarning.
    random_state : int, Generator or RandomState, default=0
        By default the same call always gives the same value.

    Returns
    -------
    MixtureEntropy
        A named tuple of `value`, `stderr`, `lower` and `upper`, in nats.

    Examples
    --------
    >>> from dualflat import Mixture, families, mixture_cross_entropy
    >>> m = Mixture([0.5, 0.5], families.Normal().at(mean=[0, 3], sd=1))
    >>> other = Mixture([0.2, 0.8], families.Normal().at(mean=[0, 2], sd=2))
    >>> round(mixture_cross_entropy(m, other).value, 3)
    2.038
    """
    m, other = operands.alike([m, other])
    sampling, parts = Sampling(tol, max_samples, random_state), Parts(m, other)
    if len(other) == 1 and m.family.is_exponential:
        return _certain(parts.cross_entropy_bounds()[1])  # which is then the value
    # One generator serves both, so that their errors are independent.
    settings = vars(replace(sampling, tol=tol / 2**0.5, random_state=as_rng(random_state)))
    own, kl = mixture_entropy(m, **settings), mixture_kl(m, other, **settings)
    lower, upper = parts.cross_entropy_bounds()
    found = Estimate(own.value + kl.value, float(np.hypot(own.stderr, kl.stderr)))
    return _within(found, max(lower, own.lower + kl.lower), min(upper, own.upper + kl.upper))


def cross_entropy(m: Mixture, other: Mixture, sampling: Sampling) -> float:
    """The value alone, for `divergence`."""
    return mixture_cross_entropy(m, other, **vars(sampling)).value


def _entropy(m: Mixture, mean_entropy: float, sampling: Sampling) -> Estimate:
    if (found := integrals.exact(_surprise, [m])) is not None:
        return Estimate(found, 0.0)
    # H(x) = H(x | z) + H(z) − H(z | x) for the component z. Only the last needs draws, and unlike
    # log m(x) it varies by at most log k, in any dimension and any units.
    rng = as_rng(sampling.random_state)
    doubt = integrals.sampled(lambda draws: draws.doubts(m), [(m, 1.0)], sampling, rng)
    return Estimate(mean_entropy + float(entr(m.weights).sum()) - doubt.value, doubt.stderr)


def _surprise(logs: Array, log_slope: Array) -> Array:
    return np.exp(logs[0]) * (log_slope - logs[0])


def _certain(value: float) -> MixtureEntropy:
    return MixtureEntropy(value, 0.0, value, value)


def _within(found: Estimate, lower: float, upper: float) -> MixtureEntropy:
    """The bounds get room for rounding."""
    lower, upper = (
        float(end + sign * 1e-9 * (1 + abs(end)) if np.isfinite(end) else end)
        for end, sign in ((lower, -1), (upper, 1))
    )
    return MixtureEntropy(min(max(found.value, lower), upper), found.stderr, lower, upper)
