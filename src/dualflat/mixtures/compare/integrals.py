"""Integrals over mixtures: summed or integrated where that can be done, or else sampled."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.comparison.divergences import per_trial
from dualflat.families import Product, integration, probability
from dualflat.families.zeros import WithZeros
from dualflat.mixtures import line
from dualflat.mixtures.compare.sampling import Draws, Terms, kl_emphasis, per_draw
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import checks, ratios
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.numeric.quadrature import integrate
from dualflat.numeric.warnings import warn

TOL, MAX_SAMPLES = 1e-3, 1 << 24
_REPLICATES = 32
_MOST_ENTRIES = 1 << 22  # of the draws that are held at once
_UNDERFLOW = 740  # the depth below which a density is 0
_FAR_TAIL = 60 / integration.HEAVY  # and that to which a ratio of two densities is followed

# From each mixture's log-density along the line, and log dx/du, to what is integrated over u.
Integrand = Callable[[Array, Array], Array]


class Estimate(NamedTuple):
    value: float
    stderr: float


@dataclass(frozen=True)
class Sampling:
    """The user's settings for whatever has to be sampled."""

    tol: float = TOL
    max_samples: int = MAX_SAMPLES
    random_state: Seed = 0

    def __post_init__(self) -> None:
        checks.check_number(self.tol, "tol", 0, exclusive=True)
        checks.check_number(self.max_samples, "max_samples", 1, whole=True)


def kl_terms(a: Array, b: Array) -> Array:
    """p log(p/q) − p + q, even where q underflows."""
    with np.errstate(all="ignore"):
        far = np.where(b == -np.inf, np.inf, np.exp(a) * (a - b - 1))
        return np.where(
            a - b > 40, far, ratios.relative_entropy(np.exp(a), np.exp(np.maximum(b, a - 41)))
        )


def at_least_one(value: float) -> float:
    """`tol` is absolute for a small value, and relative for a large one."""
    return max(1, value)


def f_integral(
    terms: Terms,
    m: Mixture,
    other: Mixture,
    sampling: Sampling,
    unit: Callable[[float], float] = at_least_one,
) -> Estimate:
    """An f-divergence, to a standard error of `tol` times the `unit` of its value."""
    with np.errstate(all="ignore"):
        zeros, gaps = np.zeros(3), np.array([np.inf, 100, 200])
        growth = np.stack([terms(zeros, -gaps), terms(-gaps, zeros)])
    # Terms that grow faster than KL's can be largest where both densities are tiny.
    is_steep = bool(((growth[:, 0] == np.inf) & ~(growth[:, 2] < 5 * growth[:, 1])).any())
    integrand = partial(_steep_terms if is_steep else _terms, terms)
    if (found := exact(integrand, [m, other], is_steep)) is not None:
        return Estimate(found, 0.0)
    rng, sides = as_rng(sampling.random_state), []
    for own, rival, grows in zip((m, other), (other, m), growth[:, 0] == np.inf, strict=True):
        if grows and _has_more_outcomes(own, rival):
            return Estimate(np.inf, 0.0)
        sides.append((own, kl_emphasis(own, rival, rng) if grows else 1.0))

    def values(draws: Draws) -> Array:
        return draws.values(terms, draws.logs(m), draws.logs(other))

    return sampled(values, sides, sampling, rng, unit)


def sampled(
    values: Callable[[Draws], Array],
    sides: Sequence[tuple[Mixture, Array | float]],
    sampling: Sampling,
    rng: np.random.Generator,
    unit: Callable[[float], float] = at_least_one,
) -> Estimate:
    """The sum of the mean values under some mixtures, each with its components' emphasis."""
    sides = [(unchecked_mixture(m.weights, per_trial(m.components)), own) for m, own in sides]
    sums, total, n = np.zeros(_REPLICATES), 0, 128
    while True:
        at_once = int(np.clip(_MOST_ENTRIES // (n * sides[0][0].n_columns), 1, _REPLICATES))
        for (own, emphasis), first in itertools.product(sides, range(0, _REPLICATES, at_once)):
            count = min(at_once, _REPLICATES - first)
            drawn = values(Draws(own, n, rng, emphasis, count))
            sums[first : first + count] += drawn.reshape(count, n).sum(axis=1)
        total += n
        if np.isinf(sums).any():
            return Estimate(np.inf, 0.0)
        with np.errstate(over="ignore"):
            value, stderr = sums.mean() / total, sums.std(ddof=1) / total / _REPLICATES**0.5
        found = Estimate(float(value), float(stderr))
        if found.stderr <= (wanted := sampling.tol * unit(found.value)):
            return found
        room = sampling.max_samples // (len(sides) * _REPLICATES) - total
        if room < 128:
            warn(
                f"the standard error is still {found.stderr:.2g} after "
                f"max_samples={sampling.max_samples:,}",
                ConvergenceWarning,
            )
            return found
        more = 4 if found.stderr > 3 * wanted else min((found.stderr / wanted) ** 2 - 1, 4)
        n = 1 << int(np.log2(min(room, 1 << 16, max(n, 2 * total * more))))


def exact(integrand: Integrand, mixtures: list[Mixture], is_steep: bool = False) -> float | None:
    """The sum or the quadrature, if the mixtures have one column or few outcomes."""
    scalars = [own for m in mixtures if (own := line.as_scalar(m)) is not None]
    if not scalars:
        x = integration.outcomes(mixtures[0].components[0])
        return None if x is None else float(_at(integrand, mixtures, x).sum())
    if scalars[0].family.support.whole:
        return _summed(integrand, scalars, is_steep)
    if isinstance(scalars[0].family, WithZeros):
        return None
    return _integrated(integrand, scalars, is_steep)


def _terms(terms: Terms, logs: Array, _: Array) -> Array:
    """An outcome that only one side allows counts, however rare it is."""
    values = per_draw(terms, *logs)
    return np.where(np.isinf(values), np.inf, values * np.exp(np.logaddexp(*logs)))


def _steep_terms(terms: Terms, logs: Array, _: Array) -> Array:
    return terms(*logs)


def _has_more_outcomes(m: Mixture, other: Mixture) -> bool:
    """Whether m allows, however rarely, a value that every component of the other rules out."""
    if not (m.family.support.whole or isinstance(m.family, Product)) or not m.family.is_exponential:
        return False
    own, theirs = m.components.natural, other.components.natural
    return any(((theirs == end).all(0) & (own != end).any(0)).any() for end in (-np.inf, np.inf))


def _at(integrand: Integrand, mixtures: list[Mixture], x: Array) -> Array:
    logs = np.stack([m.logpdf(x) for m in mixtures])
    with np.errstate(all="ignore"):
        return np.where(logs.max(axis=0) > -np.inf, integrand(logs, np.zeros(len(x))), 0)


def _summed(integrand: Integrand, mixtures: list[Mixture], is_steep: bool) -> float | None:
    if (x := line.counts(*mixtures)) is None:
        return None
    values, (low, high) = _at(integrand, mixtures, x), mixtures[0].family.interval
    while is_steep and np.isfinite(total := values.sum()):
        is_open = np.array([x[0] > low, x[-1] < high])
        if not (is_open & (np.abs(values[[0, -1]]) > 1e-15 * abs(total))).any():
            break
        if 3 * (span := x[-1] - x[0] + 1) > probability.MOST_COUNTS:
            return None
        x = np.arange(max(low, x[0] - span), min(high, x[-1] + span) + 1)
        values = _at(integrand, mixtures, x)
    return float(values.sum())


def _integrated(integrand: Integrand, mixtures: list[Mixture], is_steep: bool) -> float | None:
    first, origin = mixtures[0], 0.0
    if name := first.family.location:  # far from the origin, x cannot resolve a narrow component
        origin = first.components.params[name][first.weights.argmax()]
        mixtures = [unchecked_mixture(m.weights, m.components.shifted(-origin)) for m in mixtures]
    cuts = np.unique(np.concatenate(list(map(line.cuts, mixtures))))
    if is_steep:
        reach = np.ptp(cuts) * 2.0 ** np.arange(-4, 8, 0.5)
        cuts = np.concatenate([cuts[0] - reach[::-1], cuts, cuts[-1] + reach])

    def function(u: Array) -> Array:
        logs = np.stack([line.log_density(m, u) for m in mixtures])
        values = integrand(logs, integration.from_line(u + origin, *first.family.interval)[1])
        counts = logs.max(axis=0) > -(_FAR_TAIL if is_steep else _UNDERFLOW)
        return np.vstack([np.exp(logs), np.where(counts, values, 0)])

    with np.errstate(all="ignore"):
        *masses, value = integrate(function, cuts, 1e-10)
    is_sound = np.isfinite(value) or (is_steep and value == np.inf)
    return float(value) if np.allclose(masses, 1, 0, 1e-7) and is_sound else None
