"""Mixtures of one variable: where their mass lies, their distribution function and quantiles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Family, StudentT, integration, probability
from dualflat.families.gaussian_forms import as_full, is_gaussian
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.roots import roots

_DEVIATIONS = np.array([-12, -8, -4, -2, -1, 0, 1, 2, 4, 8, 12])


def as_scalar(m: Mixture) -> Mixture | None:
    """The mixture in a family of numbers, if it has one column."""
    p = m.components
    if is_gaussian(p.family) and p.event_shape == (1,):
        p = as_full(p)
    if p.event_shape == (1,) and (factors := p.family.split(p)):
        p = factors[0]
    return None if p.event_shape else unchecked_mixture(m.weights, p).without_zeros()


def fine_cuts(m: Mixture) -> Array:
    return integration.subdivided(cuts(m))


def cuts(m: Mixture) -> Array:
    """Points of the line that stands for the support, close together wherever a component is."""
    p, interval = m.components, m.family.interval
    with np.errstate(all="ignore"):
        mean, sd = p.mean()[:, None], np.sqrt(p.var())[:, None]
        # On a grid as fine as its own width, each component shares most of its cuts with others.
        grid = 2.0 ** np.floor(np.log2(sd))
        u = integration.to_line(np.round((mean + sd * _DEVIATIONS) / grid) * grid, *interval)
    if is_gaussian(p.family):
        return np.unique(u)
    ends = [pick(value) for value in p.values for pick in (np.argmin, np.argmax) if value.ndim == 1]
    some = np.unique([*ends, *even_positions(len(p), 12)])
    return np.unique(
        np.concatenate([u[np.isfinite(u)], *(integration.line_cuts(p[j]) for j in some)])
    )


def log_density(m: Mixture, u: Array) -> Array:
    """That of the coordinate on the line, which resolves mass too near an end for x itself."""
    if is_gaussian(m.family):
        return scorer(m).log_densities(Rows(u[:, None]))

    def block(part: Array) -> Array:
        with np.errstate(all="ignore"):
            logs = m.family.log_density_on_line(part[:, None], *m.components.arguments)
            return np.logaddexp.reduce(np.fmax(logs, -np.inf) + m.log_weights, axis=1)

    return np.concatenate(gather(block, np.array_split(u, 1 + len(u) * len(m) // (1 << 17))))


def counts(*mixtures: Mixture) -> Array | None:
    """The whole numbers that hold all but 1e-14 of each mixture, unless they are too many."""
    low, high = mixtures[0].family.interval
    mean, sd = (
        np.concatenate([f(m.components) for m in mixtures])
        for f in (lambda p: p.mean(), lambda p: p.var() ** 0.5)
    )
    for reach in (12, 40):  # the second is enough for a geometric tail
        starts = np.maximum(np.floor(mean - reach * (sd + 1)), low)
        order = starts.argsort()
        starts, stops = starts[order], np.minimum(np.ceil(mean + reach * (sd + 1)), high)[order] + 1
        stops = np.maximum.accumulate(stops)
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        if not (stops - starts).sum() <= probability.MOST_COUNTS:
            return None
        sizes = (stops - starts).astype(np.intp)
        x = np.arange(sizes.sum()) + (starts - (sizes.cumsum() - sizes)).repeat(sizes)
        if all(m.pdf(x).sum() > 1 - (1e-14 if reach == 12 else 1e-9) for m in mixtures):
            return x
    return None


def cdf(m: Mixture, x: Any) -> Array:
    return _tails(m, "cdf")(checks.as_floats(x, "x"), False)[()]


def quantile(m: Mixture, q: Any) -> Array:
    tails = _tails(m, "quantile")

    def masses(x: Array, _: Array, upper: bool) -> Array:
        points, same = np.unique(x, return_inverse=True)
        return tails(points, upper)[same]

    return _inverted(masses, (as_scalar(m) or m).family, as_levels(q))


def each_quantile(weights: Array, members: Distribution, q: float) -> Array:
    """Of many mixtures of one variable at once, whose weights and members are (mixtures, k)."""

    def masses(x: Array, which: Array, upper: bool) -> Array:
        logs = probability.log_tail(members[which], x[:, None], upper)
        return np.vecdot(np.exp(logs), weights[which])

    return _inverted(masses, members.family, np.full(len(weights), q))


def as_levels(q: Any) -> Array:
    levels = checks.as_floats(q, "q")
    checks.check_values(levels, domains.PROBABILITY, 0, "quantile", "q")
    return levels


def _inverted(
    masses: Callable[[Array, Array, bool], Array], family: Family, levels: Array
) -> Array:
    """The least x with F(x) ≥ q, by bisection on the bits of x. `masses(x, which, upper)` gives the
    tail for each of some levels."""
    q = levels.ravel()
    ends = np.array(family.interval, dtype=float)
    low, high = (np.full(len(q), _ordered(end.view(np.int64))) for end in ends)
    low -= family.support.whole
    is_whole = family.support.whole

    def excess(x: Array, which: Array) -> Array:
        """F(x) − q, from the tail that keeps its digits. A step may fall exactly on q."""
        result, level = np.empty(len(x)), q[which]
        for upper, sign, mass in ((False, 1, level), (True, -1, 1 - level)):
            own = (level > 0.5) == upper
            result[own] = sign * (masses(x[own], which[own], upper) - mass[own])
            result[own] += 1e-14 * is_whole * mass[own]
        return result

    # Levels share their first halvings. From 8 bits of x on, a root finder is faster.
    while (todo := np.flatnonzero(high > low + (1 if is_whole else 1 << 44))).size:
        middle = (low[todo] >> 1) + (high[todo] >> 1) + (low[todo] & high[todo] & 1)
        reached = excess(_ordered(middle).view(float), todo) >= 0
        high[todo[reached]], low[todo[~reached]] = middle[reached], middle[~reached]
    below, above = _ordered(low).view(float), _ordered(high).view(float)
    found = np.round(above) if is_whole else roots(excess, np.fmax(below, ends[0]), above)
    ends[np.abs(ends) == domains.LARGEST] *= np.inf
    ends[np.abs(ends) < 1e-300] = 0
    return (np.where(q == 0, ends[0], np.where(q == 1, ends[1], found)) + 0.0).reshape(
        levels.shape
    )[()]


def _ordered(bits: Any) -> Any:
    """Between a float's bits and a whole number that is in the same order as the floats."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def _tails(m: Mixture, job: str) -> Callable[[Array, bool], Array]:
    """A function that gives the mass up to each x, or if asked that above it."""
    is_student = isinstance(m.family, StudentT) and m.n_columns == 1
    scalar = m if is_student else as_scalar(m)
    if scalar is None:
        raise ValueError(
            f"{job} needs one column, and this mixture has {m.n_columns}; take a marginal"
        )
    p, weights = scalar.components, scalar.weights

    def tails(x: Array, upper: bool) -> Array:
        parts = np.array_split(x.reshape(-1, 1), 1 + x.size * len(p) // (1 << 18))
        masses = np.concatenate(
            [np.exp(probability.log_tail(p, part, upper)) @ weights for part in parts]
        )
        return np.minimum(masses, 1).reshape(x.shape)

    return tails
