"""Relatives of the gamma function, in forms that do not cancel."""

import math
from functools import singledispatch

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import elementwise, helper, kernel, reads, writes
from dualflat.numeric.quadrature import gauss_rule
from dualflat.numeric.ratios import log_ratio, scalar_relative_entropy

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
ASYMPTOTIC = 15.0  # from here on, the Stirling series below are exact to rounding
_ALONG, _WEIGHTS = gauss_rule(14)
_TABLE_SIZE = 256
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(_TABLE_SIZE)])
_EXCESSES = np.array([math.lgamma(n + 1) - n * math.log(max(n, 1)) + n for n in range(15)])


@singledispatch
@elementwise
def log_factorial(x: float) -> float:
    """log x!, for x ≥ 0."""
    if 0 <= x < _TABLE_SIZE and x == int(x):
        return _LOG_FACTORIALS[int(x)]
    return math.lgamma(x + 1)


@helper
def stirling_series(x: float) -> float:
    s = (1 / x) ** 2
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188)))) / x


@helper
def _stirling_excess(x: float) -> float:
    if x < ASYMPTOTIC:
        if x >= 0 and x == int(x):
            return _EXCESSES[int(x)]
        return math.lgamma(x + 1) - x * math.log(x) + x
    return HALF_LOG_TWO_PI + 0.5 * math.log(x) + stirling_series(x)


@elementwise
def stirling_excess(x: float) -> float:
    """log x! − x log x + x, for x ≥ 0: the small part of a log-factorial."""
    return _stirling_excess(x)


@singledispatch
@elementwise
def gamma_excess(a: float) -> float:
    """g(a) = log Γ(a) − a log a + a, for a > 0. It is convex, with g' = −digamma_gap."""
    return _stirling_excess(a) - math.log(a)


@elementwise
def log_poisson(x: float, rate: float) -> float:
    """log(λˣ e^(−λ) / x!), in Loader's saddle-point form. The count need not be whole."""
    return -scalar_relative_entropy(x, rate) - _stirling_excess(x)


@elementwise
def log_binomial(x: float, rest: float, p: float, not_p: float) -> float:
    """The same for x successes and `rest` failures."""
    n = x + rest
    deviance = scalar_relative_entropy(x, n * p) + scalar_relative_entropy(rest, n * not_p)
    return _stirling_excess(n) - _stirling_excess(x) - _stirling_excess(rest) - deviance


@helper
def scalar_digamma_gap(a: float) -> float:
    x, total = max(a, 0.0), 0.0
    while x < ASYMPTOTIC:
        total += 1 / x
        x += 1
    s = (1 / x) ** 2
    series = 1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132)))
    return total + math.log(a / x) + 0.5 / x + s * series


@helper
def scalar_trigamma_gap(a: float) -> float:
    x, total = max(a, 0.0), 0.0
    while x < ASYMPTOTIC:
        total += 1 / (x * x * (x + 1))
        x += 1
    s = (1 / x) ** 2
    series = 1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66)))
    return total + s * (0.5 + series / x)


@elementwise
def digamma_gap(a: float) -> float:
    """log a − ψ(a), for a > 0."""
    return scalar_digamma_gap(a)


@elementwise
def trigamma_gap(a: float) -> float:
    """ψ'(a) − 1/a, for a > 0."""
    return scalar_trigamma_gap(a)


@elementwise
def inverse_digamma_gap(s: float) -> float:
    """The a with log a − ψ(a) = s, by Newton's method on 1/a (Minka 2002); inf for s ≤ 0."""
    if not s > 1e-100:
        return math.inf
    root = math.sqrt((s - 3) ** 2 + 24 * s)
    a = (3 - s + root) / (12 * s) if s < 3 else 2 / (root + s - 3)
    for _ in range(4):
        a = 1 / (1 / a - (scalar_digamma_gap(a) - s) / (a * a * scalar_trigamma_gap(a)))
    return a


@kernel(reads(2), writes(2))
def solve_dirichlet(expectations: Array, result: Array) -> None:
    """Each row's a with ψ(a_j) − ψ(Σa) = η_j, by Newton's method; NaN if there is none."""
    d = result.shape[1]
    error, curvature = np.empty(d), np.empty(d)
    for row in range(len(result)):
        eta, a, room = expectations[row], result[row], 1.0
        for j in range(d):
            room -= math.exp(eta[j])
        for j in range(d):
            a[j] = 0.5 + (d - 1) * math.exp(eta[j]) / (2 * room) if room > 0 else math.nan
        for _ in range(100 if room > 0 else 0):
            # The Hessian is diagonal plus rank one. In `slack`, which is Σ 1/ψ'(a_j) − 1/ψ'(Σa),
            # the a_j that dominate each term are cancelled by hand.
            total = a.sum()
            level, gap = scalar_digamma_gap(total), scalar_trigamma_gap(total)
            slack, pull = total * gap / (gap + 1 / total), 0.0
            for j in range(d):
                gap = scalar_trigamma_gap(a[j])
                curvature[j] = gap + 1 / a[j]
                error[j] = math.log(a[j] / total) - eta[j] - scalar_digamma_gap(a[j]) + level
                slack, pull = slack - a[j] * gap / curvature[j], pull + error[j] / curvature[j]
            fall = change = 0.0
            for j in range(d):
                error[j] = (error[j] - pull / slack) / curvature[j] / a[j]
                fall, change = max(fall, error[j]), max(change, abs(error[j]))
            for j in range(d):
                a[j] *= 1 - error[j] * 0.9 / max(fall, 0.9)
            if not change > 1e-9 + 1e-15 * total:
                break


@elementwise
def multigamma_excess(a: float, d: float) -> float:
    """log Γ_d(a) − d(a log a − a), less the constant with π."""
    total = -d * (d - 1) / 4 * math.log(a)
    for i in range(int(d)):
        shape = a - i / 2
        total += _stirling_excess(shape) - math.log(shape) + scalar_relative_entropy(shape, a)
    return total


@elementwise
def multidigamma_gap(a: float, d: float) -> float:
    """d log a − ψ_d(a), which is the slope of that with its sign changed."""
    total = 0.0
    for i in range(int(d)):
        total += scalar_digamma_gap(a - i / 2) - math.log1p(-i / 2 / a)
    return total


def gamma_excess_bregman(c: Array, a: Array, gap: Array) -> Array:
    """B_g(c : a), given gap = c − a to full precision."""
    # In log a the curvature is smooth enough for a Gauss rule to span a factor of twenty.
    span = np.where(np.abs(gap) < a / 2, np.log1p(np.maximum(gap / a, -0.5)), log_ratio(c, a))
    is_near = np.abs(span) < 3
    span = np.where(is_near, span, 0)[..., None]
    t = np.asarray(a)[..., None] * np.exp(span * _ALONG)
    near = (span * t * t * trigamma_gap(t) * np.expm1(span * (1 - _ALONG))) @ _WEIGHTS
    return np.where(is_near, near, gamma_excess(c) - gamma_excess(a) + gap * digamma_gap(a))
