"""Integrals against members of any family: by summation, quadrature or sampling."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, log_expit

from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.numeric.domains import LARGEST
from dualflat.numeric.quadrature import integrate
from dualflat.numeric.ratios import exp_excess

if TYPE_CHECKING:
    from dualflat.families.distribution import Distribution

# From points x, each member's log-density there, and the log of the measure that each point
# stands for, to what the points add to the integral.
Integrand = Callable[[Array, Array, Array], Array]

N_SAMPLES = 100_000
HEAVY = 1e-3  # the `power` for an integrand that may be largest far out in the tails
_OFFSETS = np.concatenate([-(4.0 ** np.arange(170, -170, -1)), [0], 4.0 ** np.arange(-169, 171)])
_SUMMED = 4096  # counts at each end of a long range that are summed one by one


def integral(
    members: list[Distribution],
    integrand: Integrand,
    power: float = 1.0,
    n_samples: int = N_SAMPLES,
    random_state: Seed = 0,
) -> float:
    """The integral for single members, of something whose tails fall off as density^power."""
    family = members[0].family
    with np.errstate(all="ignore"):
        if family.event_ndim and (x := outcomes(members[0])) is not None:
            logs = np.stack([member.logpdf(x) for member in members])
            possible = (logs > -np.inf).any(axis=0)
            return float(integrand(x[possible], logs[:, possible], np.zeros(possible.sum())).sum())
        if family.event_ndim:
            return _sampled(members, integrand, n_samples, as_rng(random_state))

        def with_masses(x: Array, logs: Array, log_measure: Array) -> Array:
            counts = (logs > -np.inf).any(axis=0)
            return np.vstack(
                [np.where(counts, integrand(x, logs, log_measure), 0), np.exp(logs + log_measure)]
            )

        depth = 60 / min(power, 1)
        total, *masses = (_summed if family.support.whole else _integrated)(
            members, with_masses, depth
        )
    if not np.allclose(masses, 1, rtol=0, atol=1e-6):
        worst = max(masses, key=lambda mass: abs(mass - 1))
        raise ValueError(
            f"cannot integrate {members}: a density came to {worst:g}, not 1. "
            f"Its mass is beyond the reach of float64, or its support or log-normaliser is wrong"
        )
    return float(total)


def for_each(function: Callable[..., float], *batches: Distribution) -> Array:
    """A function of single members, over broadcast batches."""
    shape = np.broadcast_shapes(*(batch.shape for batch in batches))
    spread, result = [batch.broadcast_to(shape) for batch in batches], np.empty(shape)
    for index in np.ndindex(shape):
        result[index] = function(*(batch[index] for batch in spread))
    return result


def expected(p: Distribution, function: Callable[[Array], Array]) -> float:
    """E[function(x)] under a single member."""
    return integral([p], lambda x, logs, log_dx: _weighted(logs[0] + log_dx, function(x)))


def kl(p: Distribution, q: Distribution) -> float:
    """KL(p : q) for single members, from an integrand that is never negative."""

    def terms(x: Array, logs: Array, log_dx: Array) -> Array:
        (own, other), gap = np.exp(logs + log_dx), logs[1] - logs[0]
        return np.where(gap < 40, own * exp_excess(gap), other)

    return 0.0 if p == q else integral([p, q], terms)


def entropy(p: Distribution) -> Array:
    def one(member: Distribution) -> float:
        return integral([member], lambda x, logs, log_dx: _weighted(logs[0] + log_dx, -logs[0]))

    return for_each(one, p)


def log_power_integral(p: Distribution, s: float) -> Array:
    def one(member: Distribution) -> float:
        # Measured against a typical log-density, high powers do not underflow.
        level = float(member.logpdf(_typical(member)))
        scaled = integral(
            [member], lambda x, logs, log_dx: np.exp(s * (logs[0] - level) + level + log_dx), s
        )
        return (s - 1) * level + np.log(scaled)

    return for_each(one, p)


def quantiles(p: Distribution, levels: Array) -> Array:
    """The inverse distribution function of a single scalar member, from a fine table."""
    with np.errstate(all="ignore"):
        if p.family.support.whole:
            cuts = count_cuts(p, 40)
            x = np.arange(cuts[0], cuts[-1] + 1)
            cumulative = p.pdf(x).cumsum()
            return x[cumulative.searchsorted(levels * cumulative[-1])].astype(np.int64)
        cuts = cuts_of(_on_line(p), 40)
        u = np.interp(np.linspace(0, len(cuts) - 1, 2000 * len(cuts)), np.arange(len(cuts)), cuts)
        cumulative = np.append(0, (np.exp(_on_line(p)((u[1:] + u[:-1]) / 2)) * np.diff(u)).cumsum())
        return from_line(np.interp(levels * cumulative[-1], cumulative, u), *p.family.interval)[0]


def line_cuts(p: Distribution) -> Array:
    """Points of the line between which a single member's density is easy to integrate."""
    with np.errstate(all="ignore"):
        return cuts_of(_on_line(p), 60)


def subdivided(cuts: Array) -> Array:
    """With each gap in 16 equal parts."""
    return np.interp(np.arange(16 * len(cuts) - 15) / 16, np.arange(len(cuts)), cuts)


def to_line(x: Array, low: float, high: float) -> Array:
    """The inverse of `from_line`; not finite outside the interval."""
    with np.errstate(all="ignore"):
        above, below = np.log(x - low), np.log(high - x)
        if low > -LARGEST:
            return above - below if high < LARGEST else above
    return below if high < LARGEST else x


def from_line(u: Array, low: float, high: float) -> tuple[Array, Array]:
    """The point of the interval that u stands for, and log dx/du."""
    if low > -LARGEST and high < LARGEST:
        return low + (high - low) * expit(u), np.log(high - low) + log_expit(u) + log_expit(-u)
    if low > -LARGEST or high < LARGEST:
        return (low + np.exp(u) if low > -LARGEST else high - np.exp(u)), u
    return u, np.zeros_like(u)


def _weighted(log_weights: Array, values: Array) -> Array:
    weights = np.exp(log_weights)
    return np.where(weights > 0, weights * values, 0)


def _typical(p: Distribution) -> Array:
    if p.family.event_ndim:
        return p.sample(random_state=0)
    with np.errstate(all="ignore"):
        if p.family.support.whole:
            return np.asarray(_count_mode(p))
        return from_line(np.asarray(_mode(_on_line(p))), *p.family.interval)[0]


def _on_line(p: Distribution) -> Callable[[Array], Array]:
    arguments = p.arguments
    return lambda u: np.nan_to_num(
        p.family.log_density_on_line(u, *arguments), False, -np.inf, -np.inf, -np.inf
    )


def _mode(log_density: Callable[[Array], Array]) -> float:
    """The highest point, by ever finer grids."""
    grid = np.union1d(_OFFSETS, np.arange(-700.0, 700))
    for _ in range(9):
        top = int(log_density(grid).argmax())
        mode, grid = (
            grid[top],
            np.linspace(grid[max(top - 1, 0)], grid[min(top + 1, len(grid) - 1)], 129),
        )
    return float(mode)


def cuts_of(
    log_density: Callable[[Array], Array], depth: float, mode: float | None = None
) -> Array:
    """Points at growing distances from the mode, until the log-density has fallen by `depth`."""
    mode = _mode(log_density) if mode is None else mode
    points = mode + _OFFSETS
    fall = log_density(np.array([mode])) - log_density(points)
    inside = np.flatnonzero(fall < depth)
    if not len(inside):  # the density is 0 everywhere
        return np.array([mode])
    kept = slice(max(inside[0] - 1, 0), inside[-1] + 2)
    return np.union1d(points[kept][np.abs(fall[kept]) > 1e-3], mode)


def _integrated(members: list[Distribution], integrand: Integrand, depth: float) -> Array:
    densities = [_on_line(member) for member in members]
    cuts = np.concatenate([cuts_of(density, depth) for density in densities])
    # The map to the line bends near 0, which can hide a cliff or a second hump in a long panel.
    bends = np.concatenate([np.arange(-40.0, 41, 2), [-744, 709], _OFFSETS[np.abs(_OFFSETS) > 40]])
    if members[0].family.interval[1] == LARGEST:
        bends = bends[(bends > cuts.min()) & (bends < cuts.max())]

    def function(u: Array) -> Array:
        x, log_slope = from_line(u, *members[0].family.interval)
        return integrand(x, np.stack([density(u) for density in densities]) - log_slope, log_slope)

    cuts = np.union1d(cuts, bends[np.abs(bends) < 1e12])
    reached = np.flatnonzero(np.max([density(cuts) for density in densities], axis=0) > -np.inf)
    ends = reached[[0, -1]]
    return _unless_divergent(
        integrate(function, cuts), function(cuts[ends])[0] * np.gradient(cuts)[ends]
    )


def _unless_divergent(totals: Array, last_terms: Array) -> Array:
    """An integrand that has not died away where the densities have has no finite integral."""
    last = last_terms[np.abs(last_terms).argmax()]
    if abs(last) > 1e-3 * abs(totals[0]) + 1e-12 or np.isnan(totals[0]):
        totals[0] = np.copysign(np.inf, last)
    return totals


def outcomes(p: Distribution) -> Array | None:
    """Every observation of a family of vectors, if they are few enough to sum over."""
    if (listed := p.family.outcomes(p)) is not None:
        return listed
    ranges = [
        factor.family.interval
        for factor in p.family.split(p)
        if factor.family.support.whole and not factor.event_shape
    ]
    if (len(ranges),) != p.event_shape or sum(np.log2(high - low + 1) for low, high in ranges) > 17:
        return None
    return np.array(list(itertools.product(*(np.arange(low, high + 1) for low, high in ranges))))


def _count_mode(p: Distribution) -> float:
    few = np.arange(max(p.family.support.low, -_SUMMED), min(p.family.support.high, _SUMMED) + 1)
    found = np.append(few, np.round(_mode(lambda x: _smooth_counts(p, x))))
    return float(found[p.logpdf(found).argmax()])


def _smooth_counts(p: Distribution, x: Array) -> Array:
    """The log-probability's formula, between whole numbers too."""
    low, high = p.family.interval
    values = p.family.log_density(np.clip(x, low, high), *p.arguments)
    return np.where((x >= low) & (x <= high), np.fmax(values, -np.inf), -np.inf)


def count_cuts(p: Distribution, depth: float) -> Array:
    low, high = p.family.interval
    if high - low < 2 * _SUMMED:
        return np.array([low, high])
    cuts = cuts_of(lambda x: p.logpdf(np.round(x)), depth, _count_mode(p))
    return np.unique(np.clip(np.round(cuts), low, high))


def _summed(members: list[Distribution], integrand: Integrand, depth: float) -> Array:
    def terms(x: Array) -> Array:
        return integrand(x, np.stack([_smooth_counts(p, x) for p in members]), np.zeros_like(x))

    cuts = np.unique(np.concatenate([count_cuts(member, depth) for member in members]))
    first, last = cuts[0], cuts[-1]
    beyond = terms(np.array([last + 1.0]))[0] * (last - first)
    if last - first < 8 * _SUMMED:
        return _unless_divergent(terms(np.arange(first, last + 1)).sum(axis=1), beyond)
    # In between, terms vary slowly, and Euler and Maclaurin's formula turns them into an integral.
    head, tail = terms(first + np.arange(_SUMMED + 1)), terms(last - np.arange(_SUMMED + 1))
    ends = sum(part[:, :-1].sum(axis=1) + (part[:, -1] - part[:, -2]) / 24 for part in (head, tail))
    low, high = first + _SUMMED - 0.5, last - _SUMMED + 0.5
    return _unless_divergent(ends + integrate(terms, np.unique(np.clip(cuts, low, high))), beyond)


def _sampled(
    members: list[Distribution], integrand: Integrand, n: int, rng: np.random.Generator
) -> float:
    """Importance sampling from the members' average, which bounds every density ratio."""
    each, total, squares = -(-n // len(members)), 0.0, 0.0
    step = max(1, (1 << 20) // int(np.prod(members[0].event_shape)))
    for member, start in itertools.product(members, range(0, each, step)):
        x = member.sample(min(step, each - start), rng)
        logs = np.stack([other.logpdf(x) for other in members])
        terms = integrand(x, logs, -np.logaddexp.reduce(logs) - np.log(each))
        total, squares = total + terms.sum(), squares + terms @ terms
    if np.sqrt(squares - total**2 / n) > 0.02 * max(abs(total), 1) and n >= N_SAMPLES:
        raise ValueError(
            f"a few of the {n:,} draws dominate this integral, which may be infinite. "
            f"Use a closed form such as 'chi_square' or 'alpha', or raise n_samples"
        )
    return float(total)
