"""The quantities that divergences between distributions are made of."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from dualflat.engine import tables
from dualflat.families import Distribution, Gaussian, Independent, Product, information, integration
from dualflat.families.gaussian_forms import is_gaussian, moments, untied
from dualflat.numeric.arrays import Array, compact


def alike(p: Distribution, q: Distribution) -> tuple[Distribution, Distribution]:
    """The two, checked to be members of one family."""
    for member in (p, q):
        if not isinstance(member, Distribution):
            raise TypeError(
                f"both arguments must be Distributions, but one is a {type(member).__name__}"
            )
    p, q = untied(p), untied(q)
    if p.family != q.family:
        raise ValueError(
            f"both must be members of one family, with the same fixed parameters, "
            f"but they are of {p.family!r} and {q.family!r}"
        )
    if p.event_shape != q.event_shape:
        raise ValueError(f"their observations differ in shape: {p.event_shape} and {q.event_shape}")
    return p, q


def broadcast_shape(p: Distribution, q: Distribution) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(p.shape, q.shape)
    except ValueError:
        raise ValueError(
            f"batches of shapes {p.shape} and {q.shape} do not broadcast; "
            f"`pairwise` compares every member with every other"
        ) from None


def member_size(p: Distribution) -> int:
    """How many numbers one member of a batch takes."""
    return sum(value[:1].size for value in p.values)


def legs(p: Distribution, q: Distribution, alpha: Array) -> Array:
    """KL(r : p) and KL(r : q), stacked, for r ∝ p^α q^(1−α). NaN where there is no such r."""

    def both(r: Distribution, a: Distribution, b: Distribution) -> Array:
        return np.stack(np.broadcast_arrays(r.family.kl(r, a), r.family.kl(r, b)))

    return _through_mean(p, q, alpha, both)


def skew_jensen(p: Distribution, q: Distribution, alpha: float) -> Array:
    """J_α = −log ∫ p^α q^(1−α), from two KLs, which do not cancel as the log-normalisers would."""
    if not p.family.is_exponential:
        result = -_summed_log_integral(p, q, alpha, 1 - alpha)
    else:
        to_p, to_q = legs(p, q, np.asarray(alpha, dtype=float))
        with np.errstate(invalid="ignore"):
            result = alpha * to_p + (1 - alpha) * to_q
    result = np.where(np.isnan(result), np.inf if 0 < alpha < 1 else -np.inf, result)
    return np.where(are_equal(p, q), 0, np.maximum(result, 0) if 0 < alpha < 1 else result)


def log_inner_product(p: Distribution, q: Distribution) -> Array:
    """log ∫pq, since pq is the square of the unnormalised geometric mean."""
    if is_gaussian(p.family):  # this is N(μ; μ′, V + V′)
        (a, s), (b, t) = moments(p), moments(q)
        family, shape = Gaussian("diag" if s.ndim == a.ndim else "full"), broadcast_shape(p, q)
        with np.errstate(over="ignore"):
            return np.broadcast_to(
                family.log_density(
                    a, b, compact(s, s.ndim - len(p.shape)) + compact(t, t.ndim - len(q.shape))
                ),
                shape,
            )
    if not p.family.is_exponential:
        return _summed_log_integral(p, q, 1, 1)
    square = _through_mean(p, q, np.asarray(0.5), lambda r, a, b: r.family.log_power_integral(r, 2))
    return np.where(np.isnan(square), -np.inf, square - 2 * skew_jensen(p, q, 0.5))


def are_equal(p: Distribution, q: Distribution) -> Array:
    """Between equal members a divergence is 0, whatever their geometric mean rounds to."""
    return np.asarray(p.family.kl(p, q) == 0)


def _summed_log_integral(p: Distribution, q: Distribution, a: float, b: float) -> Array:
    """log ∫ pᵃ qᵇ where no closed form holds, factor by factor."""
    if factors := p.family.split(p):
        return np.sum(
            [
                _summed_log_integral(f, g, a, b)
                for f, g in zip(factors, q.family.split(q), strict=True)
            ],
            axis=0,
        )
    if p.family.is_exponential:
        return log_inner_product(p, q) if a == b == 1 else -skew_jensen(p, q, a)

    def one(first: Distribution, second: Distribution) -> float:
        total = integration.integral(
            [first, second],
            lambda x, logs, log_dx: np.exp(a * logs[0] + b * logs[1] + log_dx),
            integration.HEAVY,
        )
        return math.log(total) if total else -math.inf

    return integration.for_each(one, p, q)


def _through_mean(
    p: Distribution,
    q: Distribution,
    alpha: Array,
    function: Callable[[Distribution, Distribution, Distribution], Array],
) -> Array:
    """A function of the geometric mean and both ends, which adds over independent factors."""
    family = p.family
    if isinstance(family, Independent):
        return _through_mean(family.columns(p), family.columns(q), alpha[..., None], function).sum(
            axis=-1
        )
    if isinstance(family, Product):
        pairs = zip(family.split(p), family.split(q), strict=True)
        return np.sum([_through_mean(a, b, alpha, function) for a, b in pairs], axis=0)
    with np.errstate(all="ignore"):
        mean, exists = family.geometric_mean(p, q, alpha)
        return np.where(exists, function(mean, p, q), np.nan)


class Matched:
    """Each member of p against the matching member of q."""

    def __init__(self, p: Distribution, q: Distribution) -> None:
        self.p, self.q = p, q

    def reverse(self, divergence: Callable[[Self], Array]) -> Array:
        return divergence(type(self)(self.q, self.p))

    def of_first(self, function: Callable[[Distribution], Array]) -> Array:
        return function(self.p)

    def of_second(self, function: Callable[[Distribution], Array]) -> Array:
        return function(self.q)

    def apply(self, formula: Callable[[Distribution, Distribution], Array]) -> Array:
        return formula(self.p, self.q)

    def kl(self) -> Array:
        return self.apply(self.p.family.kl)


class Crossed(Matched):
    """Each member of p against every member of q."""

    def reverse(self, divergence: Callable[[Self], Array]) -> Array:
        return super().reverse(divergence).T

    def of_first(self, function: Callable[[Distribution], Array]) -> Array:
        return function(self.p)[:, None]

    def apply(self, formula: Callable[[Distribution, Distribution], Array]) -> Array:
        step = max(1, tables.ENTRIES // (len(self.q) * member_size(self.q)))
        return np.concatenate(
            [formula(self.p[i : i + step, None], self.q) for i in range(0, len(self.p), step)]
        )

    def kl(self) -> Array:
        """F*(η_p) + F(θ_q) − ⟨η_p, θ_q⟩, as a matrix product."""
        family, p, q = self.p.family, self.p, self.q
        if not family.is_exponential:
            return super().kl()
        if family.location:  # shifting both changes nothing, and the origin costs digits
            origin = q.params[family.location][0]
            p, q = p.shifted(-origin), q.shifted(-origin)
        with np.errstate(all="ignore"):
            eta, theta, own = (
                information.flat(p, x) for x in (p.expectation, q.natural, p.natural)
            )
            first, second = family.log_normalizer(p.natural), family.log_normalizer(q.natural)
            # Rounding θ moves F by about |θ|·|η|, on either side.
            sizes = (
                np.vecdot(np.abs(eta), np.abs(own)),
                np.vecdot(np.abs(information.flat(q, q.expectation)), np.abs(theta)),
            )
            left = tables.Side(np.vecdot(eta, own) - first, eta, sizes[0] + np.abs(first) + 1)
            right = tables.Side(second, theta, sizes[1] + np.abs(second))
        return tables.by_product(
            left, right, lambda i, j: family.kl(self.p[i], self.q[j]), member_size(self.q)
        )
