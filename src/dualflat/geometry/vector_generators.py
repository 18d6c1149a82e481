"""Generators on vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dualflat.geometry.generator import Conjugate, Generator, Separable
from dualflat.numeric import checks, domains, linalg, ratios
from dualflat.numeric.arrays import Array, stack, with_zero
from dualflat.numeric.domains import BELOW_ONE, SMALLEST, Domain


@dataclass(frozen=True)
class SquaredEuclidean(Separable):
    """The squared distance ‖p − q‖², from F = ‖x‖².

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([1, 2], [4, 6], geometry.SquaredEuclidean()).round(3))
    25.0
    """

    ignores_origin = True

    def term(self, x: Array) -> Array:
        return x * x

    def gradient(self, x: Array) -> Array:
        return np.multiply(x, 2.0)

    def inverse_gradient(self, y: Array) -> Array:
        return np.divide(y, 2)

    def bregman_term(self, p: Array, q: Array) -> Array:
        return (p - q) ** 2

    def value(self, x: Array) -> Array:
        return np.einsum("...a,...a->...", *[np.atleast_1d(x)] * 2)

    size = conjugate_at_gradient = value


class Mahalanobis(Generator):
    """The squared Mahalanobis distance (p − q)ᵀQ(p − q), from F = xᵀQx.

    Parameters
    ----------
    matrix : array of shape (d, d)
        Q, which is symmetric and positive definite, such as the inverse of a covariance.

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([1, 1], [0, 0], geometry.Mahalanobis([[2, 1], [1, 3]])).round(3))
    7.0
    """

    ignores_origin = True

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix = checks.as_positive_definite(matrix, "mahalanobis", "matrix")
        self._root = np.linalg.cholesky(self.matrix)

    def __repr__(self) -> str:
        return f"Mahalanobis({self.matrix.tolist()})"

    def value(self, x: Array) -> Array:
        if np.shape(x)[-1:] != (len(self.matrix),):
            raise ValueError(
                f"points of {np.atleast_1d(x).shape[-1]} coordinates do not fit a "
                f"{self.matrix.shape} matrix"
            )
        return ((x @ self._root) ** 2).sum(axis=-1)

    def gradient(self, x: Array) -> Array:
        return 2 * (x @ self.matrix)

    def inverse_gradient(self, y: Array) -> Array:
        return y @ linalg.inverse(self.matrix) / 2

    def bregman(self, p: Array, q: Array) -> Array:
        return self.value(p - q)

    def size(self, x: Array) -> Array:
        return np.vecdot(np.abs(x) @ np.abs(self.matrix), np.abs(x))


@dataclass(frozen=True)
class KullbackLeibler(Separable):
    """The generalised Kullback-Leibler divergence Σ p log(p/q) − p + q, from F = Σ x log x − x.

    It suits counts and histograms. Between rows that sum to 1 it is the usual KL.

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([0.5, 0.5], [0.9, 0.1], geometry.KullbackLeibler()).round(3))
    0.511
    """

    domain, edges = domains.NON_NEGATIVE, (0,)

    def term(self, x: Array) -> Array:
        return x * (np.log(np.maximum(x, SMALLEST)) - 1)

    def gradient(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(x)

    def inverse_gradient(self, y: Array) -> Array:
        return np.exp(y)

    def bregman_term(self, p: Array, q: Array) -> Array:
        return ratios.relative_entropy(p, q)

    def conjugate_at_gradient(self, x: Array) -> Array:
        return x.sum(axis=-1)

    @property
    def conjugate(self) -> Generator:
        return Exponential()


@dataclass(frozen=True)
class Exponential(Separable):
    """The divergence Σ exp(p) − (1 + p − q) exp(q), from F = Σ exp(x).

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([1], [0], geometry.Exponential()).round(3))
    0.718
    """

    domain = Domain("values of at most 700", high=700)
    dual_domain = domains.NON_NEGATIVE

    def term(self, x: Array) -> Array:
        return np.exp(x)

    gradient = term

    def inverse_gradient(self, y: Array) -> Array:
        return KullbackLeibler().gradient(y)

    def bregman_term(self, p: Array, q: Array) -> Array:
        near = np.exp(q) * ratios.exp_excess(np.minimum(p - q, 40))
        return np.where(p - q < 40, near, np.exp(p))

    @property
    def conjugate(self) -> Generator:
        return KullbackLeibler()


@dataclass(frozen=True)
class ItakuraSaito(Separable):
    """The Itakura-Saito divergence Σ p/q − log(p/q) − 1, from F = −Σ log x.

    It depends only on ratios, which suits power spectra and variances.

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([200], [100], geometry.ItakuraSaito()).round(3))
    0.307
    """

    domain, dual_domain = domains.POSITIVE, Domain("values below 0", high=-SMALLEST)

    def term(self, x: Array) -> Array:
        return -np.log(x)

    def gradient(self, x: Array) -> Array:
        return np.divide(-1, x)

    def inverse_gradient(self, y: Array) -> Array:
        return self.gradient(y)

    def bregman_term(self, p: Array, q: Array) -> Array:
        return ratios.itakura_saito(p, q)

    def size(self, x: Array) -> Array:
        return (np.abs(np.log(x)) + 1).sum(axis=-1)


@dataclass(frozen=True)
class Logistic(Separable):
    """The sum of the KLs between Bernoulli variables, from F = Σ x log x + (1 − x) log(1 − x).

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([0.5], [0.9], geometry.Logistic()).round(3))
    0.511
    """

    domain, edges = domains.PROBABILITY, (0, 1)

    def term(self, x: Array) -> Array:
        return special.xlogy(x, x) + special.xlog1py(1 - x, -x)

    def gradient(self, x: Array) -> Array:
        return special.logit(x)

    def inverse_gradient(self, y: Array) -> Array:
        return special.expit(y)

    def bregman_term(self, p: Array, q: Array) -> Array:
        return ratios.binary_kl(p, 1 - p, q, 1 - q)

    @property
    def conjugate(self) -> Generator:
        return _Softplus(self)


class _Softplus(Conjugate):
    """Written out, because a probability cannot tell one large logit from another."""

    def value(self, y: Array) -> Array:
        return np.logaddexp(0, y).sum(axis=-1)

    def bregman(self, p: Array, q: Array) -> Array:
        return ratios.softmax_kl(
            special.log_expit(stack(-q, q)), with_zero((p - q)[..., None])
        ).sum(axis=-1)


@dataclass(frozen=True)
class Beta(Separable):
    """The beta divergence, from F = Σ (x^β − βx + β − 1) / (β(β − 1)).

    Parameters
    ----------
    beta : float
        0 gives Itakura-Saito, 1 gives KL, and 2 gives half the squared distance. A point may have
        a 0 only if β is above 0.

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([3], [1], geometry.Beta(2)).round(3))
    2.0
    """

    beta: float

    def __post_init__(self) -> None:
        checks.check_number(self.beta, "beta", -np.inf)

    @property
    def domain(self) -> Domain:
        return domains.NON_NEGATIVE if self.beta > 0 else domains.POSITIVE

    @property
    def edges(self) -> tuple[float, ...]:
        return (0,) if 0 < self.beta <= 1 else ()

    @cached_property
    def dual_domain(self) -> Domain:
        if self.beta == 1:
            return domains.REAL
        edge = 1 / (1 - self.beta)
        if self.beta > 1:
            return Domain(f"values of {edge:g} or more", low=edge)
        return Domain(f"values below {edge:g}", high=edge * BELOW_ONE)

    @property
    def plain(self) -> Generator:
        if self.beta in (0, 1):
            return KullbackLeibler() if self.beta else ItakuraSaito()
        return _Power(self.beta) if min(abs(self.beta), abs(self.beta - 1)) > 1e-4 else self

    def term(self, x: Array) -> Array:
        return ratios.alpha_term(x, 1.0, self.beta)

    def gradient(self, x: Array) -> Array:
        return special.boxcox(x, self.beta - 1)

    def inverse_gradient(self, y: Array) -> Array:
        return special.inv_boxcox(y, self.beta - 1)

    def bregman_term(self, p: Array, q: Array) -> Array:
        b = self.beta
        with np.errstate(all="ignore"):
            from_zero = p**b / (b * (b - 1)) if b > 1 else np.where(p > 0, np.inf, 0)
            return np.where(q > 0, q ** (b - 1) * ratios.alpha_term(p, q, b), from_zero)


class _Power(Beta):
    """F = Σ x^β / (β(β − 1))"""

    @cached_property
    def dual_domain(self) -> Domain:
        return domains.NON_NEGATIVE if self.beta > 1 else ItakuraSaito.dual_domain

    def term(self, x: Array) -> Array:
        return np.power(x, self.beta) / (self.beta * (self.beta - 1))

    def gradient(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.power(x, self.beta - 1.0) / (self.beta - 1)

    def inverse_gradient(self, y: Array) -> Array:
        return np.power(np.maximum(np.multiply(y, self.beta - 1), 0), 1 / (self.beta - 1))


@dataclass(frozen=True)
class HellingerLike(Separable):
    """The divergence Σ (1 − pq) / √(1 − q²) − √(1 − p²), from F = −Σ √(1 − x²).

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([0.6], [0], geometry.HellingerLike()).round(3))
    0.2
    """

    domain = Domain("values between −1 and 1, and not at either", -BELOW_ONE, BELOW_ONE)

    def term(self, x: Array) -> Array:
        return -np.sqrt((1 - x) * (1 + x))

    def gradient(self, x: Array) -> Array:
        return x / -self.term(np.asarray(x))

    def inverse_gradient(self, y: Array) -> Array:
        return y / np.hypot(1, y)

    def bregman_term(self, p: Array, q: Array) -> Array:
        s, t = -self.term(p), -self.term(q)
        return (p - q) ** 2 / ((((1 - p) * (1 + q) + (1 + p) * (1 - q)) / 2 + s * t) * t)

    @property
    def conjugate(self) -> Generator:
        return _Hyperbola(self)


class _Hyperbola(Conjugate):
    """Written out, because the gradient rounds to ±1."""

    def value(self, y: Array) -> Array:
        return np.hypot(1, y).sum(axis=-1)

    def bregman(self, p: Array, q: Array) -> Array:
        s, t, along = np.hypot(1, p), np.hypot(1, q), 1 + p * q
        return (np.where(along > 0, (p - q) ** 2 / (s * t + np.abs(along)), s * t - along) / t).sum(
            axis=-1
        )


@dataclass(frozen=True)
class LogSumExp(Generator):
    """The KL from the softmax of (0, q) to that of (0, p), from F = log(1 + Σ eˣ).

    Examples
    --------
    >>> from dualflat import divergence, geometry
    >>> print(divergence([1, 2], [0, 0], geometry.LogSumExp()).round(3))
    0.309
    """

    dual_domain = Domain(
        "values above 0 that sum to less than 1",
        low=SMALLEST,
        rule=lambda y: y.sum(axis=-1) < 1,
        most_total=1,
    )

    def value(self, x: Array) -> Array:
        return np.logaddexp.reduce(with_zero(x), axis=-1)

    def gradient(self, x: Array) -> Array:
        return special.softmax(with_zero(x), axis=-1)[..., 1:]

    def inverse_gradient(self, y: Array) -> Array:
        return np.log(y) - np.log1p(-np.sum(y, axis=-1, keepdims=True))

    def bregman(self, p: Array, q: Array) -> Array:
        return ratios.softmax_kl(special.log_softmax(with_zero(q), axis=-1), with_zero(p - q))
