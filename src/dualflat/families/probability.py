"""The probability that a scalar lies in a tail or an interval, kept accurate where it is tiny."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dualflat.families import integration
from dualflat.numeric.arrays import Array
from dualflat.numeric.quadrature import gauss_rule

if TYPE_CHECKING:
    from dualflat.families.distribution import Distribution

_NODES, _WEIGHTS = gauss_rule(12)
_NARROW = 1e-4  # of its tail. A narrower interval is integrated, as the two tails would cancel
MOST_COUNTS = 1 << 21


def log_of(probability: Array) -> Array:
    """−inf for one that has lost its digits to underflow."""
    with np.errstate(divide="ignore"):
        return np.log(np.where(probability < 1e-300, 0, probability))


def log_tail(p: Distribution, x: Array, is_upper: bool) -> Array:
    """log P(X ≤ x), or if `is_upper` log P(X > x), for any x."""
    family, (low, high) = p.family, p.family.interval
    x = np.floor(x) if family.support.whole else x
    is_below, is_above = x < low, x >= high
    ends = np.where(is_below == is_upper, 0.0, -np.inf)
    if (is_outside := is_below | is_above).all():
        return np.broadcast_to(ends, np.broadcast_shapes(ends.shape, p.shape))
    # SciPy's formulas for counts can fail or stall far past any mass.
    x = np.where(is_outside, x[~is_outside][0], np.minimum(x, 1e18) if family.support.whole else x)
    with np.errstate(all="ignore"):
        return np.where(is_outside, ends, family.log_tail(x, is_upper, *p.arguments))


def log_probability(p: Distribution, lower: Array, upper: Array) -> Array:
    """log P(lower ≤ X ≤ upper), as the difference of the two smaller tails."""
    before, first, last = _ends(p, lower, upper)
    from_first, to_last = log_tail(p, before, True), log_tail(p, last, False)
    is_upper, near = from_first < to_last, np.minimum(from_first, to_last)
    far = np.where(
        is_upper,
        log_tail(p, last, True) if is_upper.any() else 0,
        0 if is_upper.all() else log_tail(p, before, False),
    )
    with np.errstate(all="ignore"):
        result = np.asarray(near + np.log(-np.expm1(np.fmin(far - near, 0))))
        result[np.isneginf(far)] = near[np.isneginf(far)]
        if (is_lost := ~(near - far > _NARROW) & (first <= last)).any():
            first, last = (np.broadcast_to(x, near.shape)[is_lost] for x in (first, last))
            members = p.broadcast_to(near.shape)[is_lost]
            result[is_lost] = _from_density(members, first, last, is_upper[is_lost])
    return result


def _ends(p: Distribution, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The last value before an interval, which spares a point mass; and its first and last."""
    if p.family.support.whole:
        return np.ceil(lower) - 1, np.ceil(lower), np.floor(upper)
    return np.nextafter(lower, -np.inf), lower, upper


def _from_density(p: Distribution, first: Array, last: Array, is_upper: Array) -> Array:
    """Over a narrow interval, or where a tail underflows, the log-density is nearly linear."""
    low, high = p.family.interval
    first, last = np.maximum(first, low), np.minimum(last, high)
    is_whole, width = p.family.support.whole, last - first
    end, inward = np.where(is_upper, first, last), np.where(is_upper, 1.0, -1.0)
    step = 1.0 if is_whole else np.minimum(width, 1e-6 * np.abs(end) + 1e-6 * (end == 0) * width)
    level = p.logpdf(end)
    fall = (level - p.logpdf(end + inward * step)) / step
    if is_whole:
        extent = np.where(fall == 0, width + 1, np.expm1(-fall * (width + 1)) / np.expm1(-fall))
    else:
        extent = np.where(fall == 0, width, -np.expm1(-fall * width) / fall)
    return np.fmax(level + np.log(extent), -np.inf)


def tabulated_tail(p: Distribution, x: Array, is_upper: bool) -> Array:
    """`log_tail` from the density alone."""
    result = np.empty(np.broadcast_shapes(x.shape, p.shape))
    for member, which in _each_member(p, result.shape):
        result[which] = _sums(member, np.broadcast_to(x, result.shape)[which], is_upper)
    return log_of(result)


def truncated_mean(p: Distribution, lower: Array, upper: Array) -> Array:
    """E[X | lower ≤ X ≤ upper] for a single member. Beyond all its mass it is the nearer end."""
    before, lower, upper = _ends(p, lower, upper)
    is_upper = log_tail(p, before, True) < log_tail(p, upper, False)
    with np.errstate(all="ignore"):
        mass, total = (
            np.where(
                is_upper,
                _sums(p, before, True, power) - _sums(p, upper, True, power),
                _sums(p, upper, False, power) - _sums(p, before, False, power),
            )
            for power in (0, 1)
        )
        mean = np.where(mass > 1e-20, total / mass, np.where(is_upper, lower, upper))
    return mean.clip(lower, upper)


def _each_member(p: Distribution, shape: tuple[int, ...]) -> Iterator[tuple[Distribution, Any]]:
    numbers = np.broadcast_to(np.arange(np.prod(p.shape)).reshape(p.shape), shape)
    for number, index in enumerate(np.ndindex(p.shape)):
        yield p[index], numbers == number


def _sums(p: Distribution, x: Array, is_upper: bool, power: int = 0) -> Array:
    """The integral of x^power under a single member, up to each x or else beyond it."""
    family, interval = p.family, p.family.interval
    if family.support.whole:
        with np.errstate(all="ignore"):
            first, *_, last = integration.count_cuts(p, 60)
        if last - first > MOST_COUNTS:
            raise ValueError(f"{p!r} spreads over more than {MOST_COUNTS:,} values")
        edges = np.arange(first, last + 1)
        return _running(p.pdf(edges) * edges**power, is_upper)[edges.searchsorted(x, "right")]

    def panels(low: Array, high: Array) -> Array:
        u = low[:, None] + np.outer(high - low, _NODES)
        with np.errstate(all="ignore"):
            masses = np.exp(np.fmax(family.log_density_on_line(u, *p.arguments), -np.inf))
            terms = np.where(
                masses > 0, masses * integration.from_line(u, *interval)[0] ** power, 0
            )
        return terms @ _WEIGHTS * (high - low)

    edges = integration.subdivided(integration.line_cuts(p))
    u = integration.to_line(x.clip(*interval), *interval).clip(edges[0], edges[-1])
    at = edges.searchsorted(u, "right").clip(1, len(edges) - 1)
    whole = _running(panels(edges[:-1], edges[1:]), is_upper)
    return (
        whole[at] + panels(u, edges[at]) if is_upper else whole[at - 1] + panels(edges[at - 1], u)
    )


def _running(masses: Array, is_upper: bool) -> Array:
    """The sums before each place, or else from it on."""
    return np.append(masses[::-1].cumsum()[::-1], 0) if is_upper else np.append(0, masses.cumsum())
