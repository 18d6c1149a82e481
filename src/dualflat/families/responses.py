"""The responses of regressions, as formulas in their linear predictors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from dualflat.families.counts import Binomial, Poisson
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family
from dualflat.families.gammas import Gamma
from dualflat.families.negative_binomial import NegativeBinomial
from dualflat.families.normal import LogNormal, Normal
from dualflat.families.student import StudentT, log_peak_ratio
from dualflat.families.zeros import Hurdle, WithZeros
from dualflat.numeric.arrays import Array
from dualflat.numeric.special import (
    HALF_LOG_TWO_PI,
    gamma_excess,
    inverse_digamma_gap,
    log_factorial,
)

_SATURATED = 15.0  # a logit beyond which a row's curvature is too small to matter


class At(NamedTuple):
    """Where a response is evaluated. All of it broadcasts to (components, rows)."""

    y: Array
    trials: Array
    eta: Array
    dispersion: Array
    shape: Array
    zero: Any = None  # the logit of the zeros


class Slopes(NamedTuple):
    """Of the log-likelihood in one linear predictor, times the dispersion."""

    score: Array
    curvature: Array | float
    deviance: Array | float = 0.0  # if there is a dispersion to estimate from it


class Response(ABC):
    link = "log"
    dispersion_name: str | None = None  # of what `reported` makes of the dispersion
    shape_name: str | None = None  # if there is a shape to estimate
    first_shape, least_shape, most_shape = 1.0, 1.0, 1.0
    n_predictors = 1

    def __init__(self, family: Any) -> None:
        self.family = family

    @abstractmethod
    def log_density(self, at: At) -> Array: ...

    @abstractmethod
    def slopes(self, at: At) -> Slopes: ...

    @abstractmethod
    def members(self, at: At) -> Distribution:
        """For one number of trials."""

    def mean(self, at: At) -> Array:
        return _exp(at.eta)

    def linked(self, y: Array, trials: Array) -> Array:
        """Roughly each row's own linear predictor, from which a fit starts."""
        return np.log(y + 0.5 * self.family.support.whole)

    def dispersion(self, deviance: Array) -> Array:
        """The likeliest one, from the mean deviance."""
        return deviance

    def reported(self, dispersion: Array) -> Array:
        return np.sqrt(dispersion)

    def growth(self, eta: Array, change: Array) -> Array:
        """A bound on the logarithm of the factor by which a change can raise a row's curvature."""
        return np.abs(change) * (self.link != "identity")

    def terms(self, at: At) -> tuple[Array | float, list[Slopes]]:
        """Each row's weight in the dispersion, and the slopes in each linear predictor."""
        return 1.0, [self.slopes(at)]


class NormalResponse(Response):
    link, dispersion_name = "identity", "sd"

    def log_density(self, at: At) -> Array:
        logs = np.square(at.y - at.eta)
        logs *= -0.5 / at.dispersion
        logs -= 0.5 * np.log(at.dispersion) + HALF_LOG_TWO_PI
        return logs

    def slopes(self, at: At) -> Slopes:
        return Slopes(residual := at.y - at.eta, 1.0, residual * residual)

    def members(self, at: At) -> Distribution:
        return _members(self.family, at.eta, np.sqrt(at.dispersion))

    def mean(self, at: At) -> Array:
        return at.eta

    def linked(self, y: Array, trials: Array) -> Array:
        return y


class LogNormalResponse(NormalResponse):
    def log_density(self, at: At) -> Array:
        return super().log_density(at._replace(y=(logs := np.log(at.y)))) - logs

    def slopes(self, at: At) -> Slopes:
        return super().slopes(at._replace(y=np.log(at.y)))

    def mean(self, at: At) -> Array:
        return _exp(at.eta + at.dispersion / 2)

    def linked(self, y: Array, trials: Array) -> Array:
        return np.log(y)


class StudentResponse(NormalResponse):
    """Its slopes are those of EM's lower bound, a normal whose rows are weighted by distance."""

    dispersion_name = "scale"

    def __init__(self, family: StudentT) -> None:
        super().__init__(family)
        self.shape_name = None if family.df else "df"
        self.first_shape, self.least_shape, self.most_shape = family.df or 10.0, 0.5, 1e4

    def log_density(self, at: At) -> Array:
        df, peak = at.shape, -0.5 * np.log(at.dispersion) - HALF_LOG_TWO_PI
        squares = np.square(at.y - at.eta) / (df * at.dispersion)
        return (peak + log_peak_ratio(df, 1)) - (df + 1) / 2 * np.log1p(squares)

    def slopes(self, at: At) -> Slopes:
        residual = at.y - at.eta
        weight = (at.shape + 1) / (at.shape + residual * residual / at.dispersion)
        return Slopes(score := weight * residual, weight, score * residual)

    def members(self, at: At) -> Distribution:
        mean, scale, df = np.broadcast_arrays(at.eta, at.dispersion, at.shape)
        return Distribution(StudentT("spherical"), (mean[..., None], scale, df))


class GammaResponse(Response):
    """The dispersion is 1 / shape."""

    dispersion_name = "shape"

    def log_density(self, at: At) -> Array:
        a, logs = 1 / at.dispersion, np.log(at.y)
        return (
            a * ((logs - at.eta) - np.expm1(np.minimum(logs - at.eta, 300)))
            - gamma_excess(a)
            - logs
        )

    def slopes(self, at: At) -> Slopes:
        score = np.expm1(gap := np.minimum(np.log(at.y) - at.eta, 300))
        return Slopes(score, score + 1, 2 * (score - gap))

    def members(self, at: At) -> Distribution:
        return _members(self.family, 1 / at.dispersion, _exp(-at.eta) / at.dispersion)

    def dispersion(self, deviance: Array) -> Array:
        return 1 / inverse_digamma_gap(deviance / 2)

    def reported(self, dispersion: Array) -> Array:
        return 1 / dispersion


class PoissonResponse(Response):
    def log_density(self, at: At) -> Array:
        return at.y * at.eta - _exp(at.eta) - log_factorial(at.y)

    def slopes(self, at: At) -> Slopes:
        return Slopes(at.y - (mean := _exp(at.eta)), mean)

    def members(self, at: At) -> Distribution:
        return _members(self.family, _exp(at.eta))


class NegativeBinomialResponse(Response):
    def __init__(self, family: NegativeBinomial) -> None:
        super().__init__(family)
        self.shape_name = None if family.size else "size"
        self.first_shape, self.least_shape, self.most_shape = family.size or 3.0, 1e-4, 1e8

    def log_density(self, at: At) -> Array:
        r = at.shape

        def of_count(y: Array) -> Array:
            """log Γ(y + r) / (Γ(r) rʸ y!), in a form that does not cancel for a large r."""
            rise = gamma_excess(y + r) - gamma_excess(r) + (y + r) * np.log1p(y / r) - y
            return rise - log_factorial(y)

        return (
            _by_count(of_count, at.y) + at.y * at.eta - (at.y + r) * _softplus(at.eta - np.log(r))
        )

    def slopes(self, at: At) -> Slopes:
        p = at.shape / (at.shape + (mean := _exp(at.eta)))
        return Slopes((at.y - mean) * p, (at.y + at.shape) / at.shape * mean * p * p)

    def members(self, at: At) -> Distribution:
        mean = _exp(at.eta)
        values = np.broadcast_arrays(at.shape, at.shape / (at.shape + mean))
        return Distribution(NegativeBinomial(), tuple(values), ("expectation", mean))


class BinomialResponse(Response):
    link = "logit"

    def log_density(self, at: At) -> Array:
        ways = log_factorial(at.trials) - log_factorial(at.y) - log_factorial(at.trials - at.y)
        return ways + at.y * at.eta - at.trials * _softplus(at.eta)

    def slopes(self, at: At) -> Slopes:
        return _logistic(at.y, at.trials, at.eta)

    def members(self, at: At) -> Distribution:
        return Distribution.at_natural(Binomial(int(np.max(at.trials))), at.eta)

    def mean(self, at: At) -> Array:
        return at.trials * expit(at.eta)

    def linked(self, y: Array, trials: Array) -> Array:
        return np.log((y + 0.5) / (trials - y + 0.5))

    def growth(self, eta: Array, change: Array) -> Array:
        return logit_growth(eta, eta + change)


class ZerosResponse(Response):
    """The logit of the family's `zero` is a second linear predictor."""

    n_predictors = 2

    def __init__(self, family: WithZeros, inner: Response) -> None:
        super().__init__(family)
        self._inner, self._is_count = inner, family.support.whole
        self._is_hurdle = isinstance(family, Hurdle) or not self._is_count
        for name in (
            "link",
            "dispersion_name",
            "shape_name",
            "first_shape",
            "least_shape",
            "most_shape",
            "dispersion",
            "reported",
            "growth",
        ):
            setattr(self, name, getattr(inner, name))

    def log_density(self, at: At) -> Array:
        log_zero = log_expit(at.zero)
        others = log_zero - at.zero + self._inner.log_density(self._without_zeros(at))
        if not self._is_hurdle:
            return np.where(at.y == 0, np.logaddexp(log_zero, others), others)
        return np.where(at.y == 0, log_zero, others - np.log(self._reach(at)))

    def slopes(self, at: At) -> Slopes:
        own = self._inner.slopes(self._without_zeros(at))
        if not (self._is_hurdle and self._is_count):
            return own
        # Dividing by 1 − f(0) is like adding rows of 0, as many as f expects for each other row.
        extra, zeros = 1 / self._reach(at) - 1, self._inner.slopes(at._replace(y=np.zeros(1)))
        exact = own.curvature + extra * (zeros.curvature - (1 + extra) * zeros.score**2)
        return Slopes(own.score + extra * zeros.score, np.maximum(exact, own.curvature / 10))

    def terms(self, at: At) -> tuple[Array | float, list[Slopes]]:
        is_zero = 1.0 * (at.y == 0)
        if not self._is_hurdle:  # a 0 may be the inner family's too
            is_zero = is_zero * expit(at.zero - self._log_f0(at))
        own = Slopes(*((1 - is_zero) * term for term in self.slopes(at)))
        return 1 - is_zero, [own, _logistic(is_zero, 1.0, at.zero)]

    def members(self, at: At) -> Distribution:
        inner = self._inner.members(at)
        return Distribution(type(self.family)(inner.family), (expit(at.zero), *inner.values))

    def mean(self, at: At) -> Array:
        return expit(-at.zero) * self._inner.mean(at) / self._reach(at)

    def linked(self, y: Array, trials: Array) -> Array:
        return self._inner.linked(np.where(y == 0, 1, y), trials)

    def _without_zeros(self, at: At) -> At:
        return at if self._is_count else at._replace(y=np.where(at.y == 0, 1, at.y))

    def _log_f0(self, at: At) -> Array:
        return self._inner.log_density(at._replace(y=np.zeros(1)))

    def _reach(self, at: At) -> Array | float:
        """The inner family's probability of the values that a hurdle leaves to it."""
        if not (self._is_hurdle and self._is_count):
            return 1.0
        return np.maximum(-np.expm1(self._log_f0(at)), 1e-100)


_RESPONSES: dict[type, Callable[[Any], Response]] = {
    Normal: NormalResponse,
    LogNormal: LogNormalResponse,
    StudentT: StudentResponse,
    Gamma: GammaResponse,
    Poisson: PoissonResponse,
    NegativeBinomial: NegativeBinomialResponse,
    Binomial: BinomialResponse,
}


def response_for(family: Family) -> Response:
    if isinstance(family, WithZeros):
        return ZerosResponse(family, response_for(family.family))
    if (kind := next(filter(None, map(_RESPONSES.get, type(family).__mro__)), None)) is None:
        known = ", ".join(own.name for own in _RESPONSES)  # type: ignore[attr-defined]
        raise ValueError(
            f"the family of a regression must be one of {known}, or a ZeroInflated or Hurdle of "
            f"one, not {family!r}"
        )
    return kind(family)


def logit_growth(before: Array, after: Array) -> Array:
    """`Response.growth` for a logit. Curvature rises only on the way to 0."""
    distance = np.minimum(np.abs(before), _SATURATED)
    return distance - np.minimum(np.maximum(np.sign(before) * after, 0), distance)


def _logistic(successes: Array, trials: Array | float, logit: Array) -> Slopes:
    small = np.exp(-np.abs(logit))
    rarer = small / (1 + small)  # which keeps its digits where the other is nearly 1
    score = np.where(logit < 0, successes - trials * rarer, successes - trials + trials * rarer)
    return Slopes(score, trials * rarer * (1 - rarer))


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _exp(x: Array) -> Array:
    return np.exp(np.minimum(x, 300))


def _by_count(function: Callable[[Array], Array], y: Array) -> Array:
    """Counts repeat, so a function of them is looked up where that is less work."""
    if (most := float(y.max())) >= len(y):
        return function(y)
    return np.asarray(function(np.arange(most + 1)), like=y).take(y.astype(np.intp), axis=-1)


def _members(family: Family, *values: Array) -> Distribution:
    return Distribution(family, tuple(np.broadcast_arrays(*values)))
