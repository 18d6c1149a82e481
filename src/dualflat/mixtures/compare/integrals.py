"""f-divergences between mixtures: summed or integrated where that can be done, or else sampled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.engine.rows import Rows
from dualflat.families import integration
from dualflat.mixtures import line
from dualflat.mixtures.draws import even_draws
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import ratios
from dualflat.numeric.arrays import Array
from dualflat.numeric.quadrature import integrate
from dualflat.numeric.warnings import warn

Terms = Callable[[Array, Array], Array]  # an integrand of degree 1, from two log-masses

_REPLICATES = 32
_MOST_ENTRIES = 1 << 22  # of the draws that are held at once


class Estimate(NamedTuple):
    value: float
    stderr: float


def kl_terms(a: Array, b: Array) -> Array:
    """p log(p/q) − p + q, even where q underflows."""
    with np.errstate(all="ignore"):
        far = np.where(b == -np.inf, np.inf, np.exp(a) * (a - b - 1))
        return np.where(
            a - b > 40, far, ratios.relative_entropy(np.exp(a), np.exp(np.maximum(b, a - 41)))
        )


def per_draw(terms: Terms, a: Array, b: Array) -> Array:
    """What a draw from either mixture adds: the integrand over the sum of both densities.

    Unlike a ratio to one density, that is bounded wherever the second mixture is the denser.
    """
    both = np.logaddexp(a, b)
    with np.errstate(invalid="ignore"):
        return np.where(both > -np.inf, terms(a - both, b - both), 0)


def integral(
    terms: Terms,
    m: Mixture,
    other: Mixture,
    tol: float,
    max_samples: int,
    rng: np.random.Generator,
    emphasis: Callable[[], tuple[Array, Array]] = lambda: (np.ones(1), np.ones(1)),
) -> Estimate:
    """`emphasis` says how much more than its weight each component of either is worth drawing."""
    exact = _exact(terms, m, other)
    if exact is not None:
        return Estimate(exact, 0.0)
    chances = [own.weights * extra for own, extra in zip((m, other), emphasis(), strict=True)]
    sums, total, n = np.zeros(_REPLICATES), 0, 128
    while True:
        for own, shares in zip((m, other), chances, strict=True):
            at_once = int(np.clip(_MOST_ENTRIES // (n * m.n_columns), 1, _REPLICATES))
            for first in range(0, _REPLICATES, at_once):
                count = min(at_once, _REPLICATES - first)
                x, which = even_draws(own.components, shares, n, rng, count)
                values = per_draw(terms, m.log_densities(Rows(x)), other.log_densities(Rows(x)))
                values *= own.weights[which] / shares[which] * shares.sum()
                sums[first : first + count] += values.reshape(count, n).sum(axis=1)
        total += n
        if np.isinf(sums).any():
            return Estimate(np.inf, 0.0)
        found = Estimate(sums.mean() / total, sums.std(ddof=1) / total / _REPLICATES**0.5)
        excess = found.stderr / (tol * max(1, found.value))
        if excess <= 1:
            return found
        room = max_samples // (2 * _REPLICATES) - total
        if room < 128:
            warn(
                f"the standard error is still {found.stderr:.2g} after max_samples={max_samples:,}",
                ConvergenceWarning,
            )
            return found
        n = 1 << int(np.log2(min(room, 1 << 16, max(n, 2 * total * min(excess**2 - 1, 4)))))


def _exact(terms: Terms, m: Mixture, other: Mixture) -> float | None:
    first, second = line.as_scalar(m), line.as_scalar(other)
    if first is None or second is None:
        x = integration.outcomes(m.components[0])
    elif first.family.support.whole:
        m, other, x = first, second, line.counts(first, second)
    else:
        return _integrated(terms, first, second)
    if x is None:
        return None
    a, b = m.logpdf(x), other.logpdf(x)
    return (
        float(np.exp(np.logaddexp(a, b)) @ per_draw(terms, a, b).clip(max=1e300))
        if not np.isinf(terms(a, b)).any()
        else np.inf
    )


def _integrated(terms: Terms, m: Mixture, other: Mixture) -> float | None:
    if name := m.family.location:  # far from the origin, x cannot resolve a narrow component
        origin = m.components.params[name][m.weights.argmax()]
        m, other = (
            Mixture.unchecked(own.weights, own.components.shifted(-origin)) for own in (m, other)
        )

    def function(u: Array) -> Array:
        a, b = line.log_density(m, u), line.log_density(other, u)
        return np.stack([np.exp(a), np.exp(b), np.where(np.maximum(a, b) > -740, terms(a, b), 0)])

    with np.errstate(all="ignore"):
        *masses, value = integrate(function, np.union1d(line.cuts(m), line.cuts(other)), 1e-10)
    return float(value) if np.allclose(masses, 1, 0, 1e-7) and np.isfinite(value) else None
