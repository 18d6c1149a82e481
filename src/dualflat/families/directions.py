"""Directions: von Mises-Fisher on the sphere, and von Mises on the circle."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.registry import register
from dualflat.families.scale import least_relative_variance
from dualflat.numeric import bessel
from dualflat.numeric.arrays import Array, stack, unstack
from dualflat.numeric.domains import NON_NEGATIVE, REAL, SPHERE
from dualflat.numeric.linalg import outer
from dualflat.numeric.ratios import bregman_by_curvature


@register()
class VonMisesFisher(Family):
    """A vector of length 1: p(x) ∝ exp(κ ⟨μ, x⟩)

    Its parameters are the `direction` μ and the `concentration` κ. The density is per unit of
    surface area. Rows are not normalised for you.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.VonMisesFisher().fit([[1, 0], [0, 1]]).params["direction"].round(3))
    [0.707 0.707]
    """

    parameters = {"direction": Parameter(SPHERE, 1), "concentration": Parameter(NON_NEGATIVE)}
    support, event_ndim, identity_statistic = SPHERE, 1, True

    def statistic(self, x: Array) -> Array:
        return x

    def log_normalizer(self, natural: Array) -> Array:
        kappa = np.linalg.norm(natural, axis=-1)
        return kappa - bessel.log_peak(kappa, self._d(natural))

    def natural(self, mu: Array, kappa: Array) -> Array:
        return kappa[..., None] * mu

    def expectation(self, mu: Array, kappa: Array) -> Array:
        return _length(kappa, self._d(mu))[..., None] * mu

    def params_from_natural(self, natural: Array) -> Params:
        return _polar(natural)

    def params_from_expectation(self, expectation: Array) -> Params:
        mu, length = _polar(expectation)
        return mu, bessel.concentration(length, self._d(mu))

    def log_density(self, x: Array, mu: Array, kappa: Array) -> Array:
        gap = x - mu
        return bessel.log_peak(kappa, self._d(mu)) - kappa / 2 * np.einsum(
            "...a,...a->...", gap, gap
        )

    def sample(self, rng: np.random.Generator, size: Size, mu: Array, kappa: Array) -> Array:
        drop = _drops(rng, np.broadcast_to(kappa, size[:-1]).ravel(), size[-1] - 1).reshape(
            *size[:-1], 1
        )
        across = rng.standard_normal(size)
        across -= np.einsum("...a,...a->...", across, mu)[..., None] * mu
        across *= np.sqrt(
            drop * (2 - drop) / np.einsum("...a,...a->...", across, across)[..., None]
        )
        return across + (1 - drop) * mu

    mean = expectation

    def variance(self, mu: Array, kappa: Array) -> Array:
        along, across = _variances(kappa[..., None], self._d(mu))
        return along * mu**2 + across * (1 - mu**2)

    def fisher(self, mu: Array, kappa: Array) -> Array:
        along, across = _variances(kappa[..., None, None], self._d(mu))
        return along * outer(mu, mu) + across * (np.eye(mu.shape[-1]) - outer(mu, mu))

    covariance_matrix = fisher

    def kl(self, p: Distribution, q: Distribution) -> Array:
        (mu, a), (_, b) = p.arguments, q.arguments
        d, gap = self._d(mu), b - a
        is_near = np.abs(gap) < 0.3 * np.hypot(np.minimum(a, b), d / 2 + 1)
        near = bregman_by_curvature(
            lambda s: bessel.length_slope(s, d), a, np.where(is_near, gap, 0)
        )
        far = bessel.log_peak(a, d) - bessel.log_peak(b, d) + gap * bessel.length_deficit(a, d)
        return np.where(is_near, near, far) + _length(a, d) * b * self.versine(p, q)

    def versine(self, p: Distribution, q: Distribution) -> Array:
        """1 − the cosine between two members' directions."""
        gap = p.values[0] - q.values[0]
        return np.vecdot(gap, gap) / 2

    def entropy(self, p: Distribution) -> Array:
        mu, kappa = p.arguments
        return kappa * bessel.length_deficit(kappa, self._d(mu)) - bessel.log_peak(
            kappa, self._d(mu)
        )

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        mu, kappa = p.arguments
        return s * bessel.log_peak(kappa, self._d(mu)) - bessel.log_peak(s * kappa, self._d(mu))

    def reduced(
        self, p: Distribution, q: Distribution
    ) -> tuple[Distribution, Distribution, Array | None]:
        if p.natural.size <= 2:
            return p, q, None
        basis, plane = np.linalg.qr(stack(p.values[0], q.values[0]))[0], _Plane(p.natural.size)
        return plane.from_natural(p.natural @ basis), plane.from_natural(q.natural @ basis), basis

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        longest = 1 - least_relative_variance(widths().min(axis=-1, keepdims=True)) / 2
        length = np.linalg.norm(expectation, axis=-1, keepdims=True)
        return np.where(
            length > longest, expectation * (longest / np.maximum(length, 0.5)), expectation
        )

    def checked(self, values: Params) -> tuple[Family, Params]:
        if self.event_ndim and values[0].shape[-1] < 2:
            raise ValueError("von_mises_fisher needs two dimensions or more")
        return super().checked(values)

    def likeliest(self, x: Array) -> Params | None:
        mean = self.statistic(x).sum(axis=0) / len(x)
        is_plain = len(mean) > 1 and mean @ mean < 1 - 1e-5
        return self.params_from_expectation(mean) if is_plain else None

    def _d(self, vector: Array) -> int:
        return vector.shape[-1]


@dataclass(frozen=True)
class _Plane(VonMisesFisher):
    """The members in d dimensions whose directions lie in one plane."""

    d: int

    def _d(self, vector: Array) -> int:
        return self.d


@register()
class VonMises(VonMisesFisher):
    """An angle x in radians: p(x) ∝ exp(κ cos(x − μ))

    Its parameters are the `angle` μ and the `concentration` κ, and t(x) = (cos x, sin x). `mean` is
    the angle μ, and `var` the circular variance 1 − E[cos(x − μ)].

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.VonMises().fit([6.2, 0.1, 0.3]).params["angle"].round(2))
    0.11
    """

    parameters = {"angle": Parameter(REAL), "concentration": Parameter(NON_NEGATIVE)}
    support, event_ndim, identity_statistic = REAL, 0, False
    interval = (-np.pi, np.pi)

    def statistic(self, x: Array) -> Array:
        return stack(np.cos(x), np.sin(x))

    def arguments(self, p: Distribution) -> Params:
        return self.statistic(p.values[0]), p.values[1]

    def params_from_natural(self, natural: Array) -> Params:
        mu, kappa = _polar(natural)
        return _angle(mu), kappa

    def params_from_expectation(self, expectation: Array) -> Params:
        mu, kappa = super().params_from_expectation(expectation)
        return _angle(mu), kappa

    def log_density(self, x: Array, mu: Array, kappa: Array) -> Array:
        return bessel.log_peak(kappa, 2) - 2 * kappa * np.sin((x - _angle(mu)) / 2) ** 2

    def log_tail(self, x: Array, is_upper: bool, *params: Array) -> Array:
        return super().log_tail(x, is_upper, _angle(params[0]), params[1])

    def sample(self, rng: np.random.Generator, size: Size, mu: Array, kappa: Array) -> Array:
        return rng.vonmises(_angle(mu), kappa, size)

    def mean(self, mu: Array, kappa: Array) -> Array:
        return _angle(mu)

    def variance(self, mu: Array, kappa: Array) -> Array:
        return bessel.length_deficit(kappa, 2)

    covariance_matrix = variance

    def versine(self, p: Distribution, q: Distribution) -> Array:
        return 2 * np.sin((p.values[0] - q.values[0]) / 2) ** 2


def _length(kappa: Array, d: int) -> Array:
    return np.asarray(kappa * bessel.length_per_kappa(kappa, d))


def _variances(kappa: Array, d: int) -> tuple[Array, Array]:
    """Along the mean direction, and across it."""
    return bessel.length_slope(kappa, d), bessel.length_per_kappa(kappa, d)


def _angle(mu: Array) -> Array:
    cosine, sine = unstack(mu)
    return np.arctan2(sine, cosine)


def _polar(vector: Array) -> tuple[Array, Array]:
    """Its direction, which for 0 is the first axis, and its length."""
    length = np.linalg.norm(vector, axis=-1, keepdims=True)
    first = np.arange(vector.shape[-1]) == 0
    return np.where(length > 0, vector / np.where(length > 0, length, 1), first), length[..., 0]


def _drops(rng: np.random.Generator, kappa: Array, m: int) -> Array:
    """1 − ⟨μ, x⟩ on the m-sphere, by Wood's rejection method, rearranged not to cancel."""
    if m == 2:  # the inverse distribution function is elementary
        u, safe = rng.random(len(kappa)), np.maximum(kappa, 1e-30)
        return -np.log1p(u * np.expm1(-2 * safe)) / safe
    result, todo = np.empty(len(kappa)), np.arange(len(kappa))
    while len(todo):
        k = kappa[todo]
        b, z = m / (2 * k + np.hypot(2 * k, m)), rng.beta(m / 2, m / 2, len(todo))
        drop, mode = 2 * b * z / (1 - (1 - b) * z), 2 * b / (1 + b)
        ratio = (mode + drop - mode * drop) / (mode * (2 - mode))
        kept = k * (mode - drop) + m * np.log(ratio) >= -rng.standard_exponential(len(todo))
        result[todo[kept]], todo = drop[kept], todo[~kept]
    return result
