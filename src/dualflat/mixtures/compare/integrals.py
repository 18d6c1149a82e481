"""f-divergences between mixtures: summed or integrated where that can be done, or else sampled."""

import itertools
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.families import Product, integration
from dualflat.families.zeros import WithZeros
from dualflat.mixtures import line
from dualflat.mixtures.compare.sampling import Draws, Terms, kl_emphasis, per_draw
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import ratios
from dualflat.numeric.arrays import Array
from dualflat.numeric.quadrature import integrate
from dualflat.numeric.warnings import warn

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


def integral(
    terms: Terms,
    m: Mixture,
    other: Mixture,
    tol: float,
    max_samples: int,
    rng: np.random.Generator,
    unbounded: tuple[bool, bool],
) -> Estimate:
    """`unbounded` says whether the terms grow with log(m / other), and with log(other / m)."""
    exact = _exact(terms, m, other)
    if exact is not None:
        return Estimate(exact, 0.0)
    sides: list[tuple[Mixture, Array | float]] = []
    for own, rival, grows in ((m, other, unbounded[0]), (other, m, unbounded[1])):
        if grows and _has_more_outcomes(own, rival):
            return Estimate(np.inf, 0.0)
        sides.append((own, kl_emphasis(own, rival, rng) if grows else 1.0))
    sums, total, n = np.zeros(_REPLICATES), 0, 128
    while True:
        at_once = int(np.clip(_MOST_ENTRIES // (n * m.n_columns), 1, _REPLICATES))
        for (own, emphasis), first in itertools.product(sides, range(0, _REPLICATES, at_once)):
            count = min(at_once, _REPLICATES - first)
            draws = Draws(own, n, rng, emphasis, count)
            values = draws.values(terms, draws.logs(m), draws.logs(other))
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


def _has_more_outcomes(m: Mixture, other: Mixture) -> bool:
    """Whether m allows, however rarely, a value that every component of the other rules out."""
    if not (m.family.support.whole or isinstance(m.family, Product)) or not m.family.is_exponential:
        return False
    own, theirs = m.components.natural, other.components.natural
    return any(((theirs == end).all(0) & (own != end).any(0)).any() for end in (-np.inf, np.inf))


def _exact(terms: Terms, m: Mixture, other: Mixture) -> float | None:
    first, second = line.as_scalar(m), line.as_scalar(other)
    if first is None or second is None:
        x = integration.outcomes(m.components[0])
    elif first.family.support.whole:
        m, other, x = first, second, line.counts(first, second)
    else:
        return None if isinstance(first.family, WithZeros) else _integrated(terms, first, second)
    if x is None:
        return None
    a, b = m.logpdf(x), other.logpdf(x)
    values = per_draw(terms, a, b)
    return np.inf if np.isinf(values).any() else float(np.exp(np.logaddexp(a, b)) @ values)


def _integrated(terms: Terms, m: Mixture, other: Mixture) -> float | None:
    if name := m.family.location:  # far from the origin, x cannot resolve a narrow component
        origin = m.components.params[name][m.weights.argmax()]
        m, other = (
            unchecked_mixture(own.weights, own.components.shifted(-origin)) for own in (m, other)
        )

    def function(u: Array) -> Array:
        a, b = line.log_density(m, u), line.log_density(other, u)
        return np.stack([np.exp(a), np.exp(b), np.where(np.maximum(a, b) > -740, terms(a, b), 0)])

    with np.errstate(all="ignore"):
        *masses, value = integrate(function, np.union1d(line.cuts(m), line.cuts(other)), 1e-10)
    return float(value) if np.allclose(masses, 1, 0, 1e-7) and np.isfinite(value) else None
