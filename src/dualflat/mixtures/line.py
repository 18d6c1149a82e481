"""Mixtures of one variable: where their mass lies, their distribution function and quantiles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.families import Distribution, StudentT, VonMises, integration
from dualflat.families.gaussian_forms import as_full, is_gaussian
from dualflat.families.student import cores_of
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.quadrature import gauss_rule
from dualflat.numeric.roots import roots

_DEVIATIONS = np.array([-12, -8, -4, -2, -1, 0, 1, 2, 4, 8, 12])
_MOST_COUNTS = 1 << 21


def as_scalar(m: Mixture) -> Mixture | None:
    """The mixture in a family of numbers, if it has one column."""
    p = m.components
    if is_gaussian(p.family) and p.event_shape == (1,):
        p = as_full(p)
    if p.event_shape == (1,) and (factors := p.family.split(p)):
        p = factors[0]
    return None if p.event_shape else unchecked_mixture(m.weights, p).without_zeros()


def fine_cuts(m: Mixture) -> Array:
    u = cuts(m)
    return np.interp(np.arange(16 * len(u) - 15) / 16, np.arange(len(u)), u)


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
        if not (stops - starts).sum() <= _MOST_COUNTS:
            return None
        sizes = (stops - starts).astype(np.intp)
        x = np.arange(sizes.sum()) + (starts - (sizes.cumsum() - sizes)).repeat(sizes)
        if all(m.pdf(x).sum() > 1 - (1e-14 if reach == 12 else 1e-9) for m in mixtures):
            return x
    return None


def cdf(m: Mixture, x: Any) -> Array:
    return _tails(m, "cdf")(checks.as_floats(x, "x"), False)[()]


def quantile(m: Mixture, q: Any) -> Array:
    """The least x with F(x) ≥ q, by bisection on the bits of x."""
    levels = checks.as_floats(q, "q")
    checks.check_values(levels, domains.PROBABILITY, 0, "quantile", "q")
    tails, family, q = _tails(m, "quantile"), (as_scalar(m) or m).family, levels.ravel()
    ends = np.array(family.interval, dtype=float)
    low, high = (np.full(len(q), _ordered(end.view(np.int64))) for end in ends)
    low -= family.support.whole
    is_whole = family.support.whole

    def excess(x: Array, which: Array) -> Array:
        """F(x) − q, from the tail that keeps its digits. A step may fall exactly on q."""
        result, level = np.empty(len(x)), q[which]
        for upper, sign, mass in ((False, 1, level), (True, -1, 1 - level)):
            own = (level > 0.5) == upper
            points, same = np.unique(x[own], return_inverse=True)
            result[own] = sign * (tails(points, upper)[same] - mass[own])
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
    if isinstance(p.family, VonMises):  # SciPy's counts whole turns
        return _tabulated(scalar)
    try:
        frozen = _scalar_student(p) if is_student else p.to_scipy()
    except ValueError:
        return _tabulated(scalar)

    def tails(x: Array, upper: bool) -> Array:
        function, flat = frozen.sf if upper else frozen.cdf, x.reshape(-1, 1)
        # SciPy's count formulas can fail or stall far past any mass.
        flat = np.minimum(flat, 1e18) if p.family.support.whole else flat
        with np.errstate(all="ignore"):
            parts = [
                function(part) @ weights
                for part in np.array_split(flat, 1 + x.size * len(p) // (1 << 18))
            ]
        return np.minimum(np.concatenate(parts), 1).reshape(x.shape)

    return tails


def _scalar_student(p: Distribution) -> Any:
    from scipy import stats

    return stats.t(p.arguments[1], p.mean()[:, 0], np.sqrt(cores_of(p).var()[:, 0]))


def _tabulated(m: Mixture) -> Callable[[Array, bool], Array]:
    """For a family that SciPy lacks: sums of probabilities, or of small panels."""
    nodes, weights = gauss_rule(12)

    def panels(low: Array, high: Array) -> Array:
        u = low[:, None] + np.outer(high - low, nodes)
        return np.exp(log_density(m, u.ravel())).reshape(u.shape) @ weights * (high - low)

    if m.family.support.whole:
        if (edges := counts(m)) is None:
            raise ValueError(f"this mixture spreads over more than {_MOST_COUNTS:,} values")
        masses = m.pdf(edges)
    else:
        edges = fine_cuts(m)
        masses = np.append(0, panels(edges[:-1], edges[1:]))
    below = np.append(0, masses.cumsum())

    def tails(x: Array, upper: bool) -> Array:
        u = x.ravel()
        if m.family.support.whole:
            mass = below[edges.searchsorted(u, side="right")]
        else:
            u = integration.to_line(u.clip(*m.family.interval), *m.family.interval).clip(
                edges[0], edges[-1]
            )
            at = edges.searchsorted(u, side="right")
            mass = below[at] + panels(edges[at - 1], u)
        return (below[-1] - mass if upper else mass).reshape(x.shape).clip(0, below[-1]) / below[-1]

    return tails
