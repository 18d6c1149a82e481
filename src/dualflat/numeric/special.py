"""Special functions in forms that do not cancel."""

import math

import numpy as np

from dualflat.numeric.compiled import elementwise, helper

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_ASYMPTOTIC = 15.0  # from here on, the Stirling series below are exact to rounding
_TABLE_SIZE = 256
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(_TABLE_SIZE)])


@helper
def _log_ratio(p: float, q: float) -> float:
    ratio = p / q
    return math.log(ratio) if 1e-300 < ratio < 1e300 else math.log(p) - math.log(q)


@helper
def _artanh_tail(v: float) -> float:
    """artanh(v) − v, for |v| < 0.1."""
    s, total = v * v, 0.0
    for n in range(17, 1, -2):
        total = (total + 1 / n) * s
    return total * v


@elementwise
def relative_entropy(p: float, q: float) -> float:
    """p log(p/q) − p + q, for p, q ≥ 0."""
    if p == 0:
        return q
    if q == 0:
        return math.inf
    v = (p - q) / (p + q)
    if abs(v) < 0.1:
        return (p - q) * v + 2 * p * _artanh_tail(v)
    return p * _log_ratio(p, q) - p + q


@elementwise
def itakura_saito(p: float, q: float) -> float:
    """p/q − log(p/q) − 1, for p, q > 0."""
    v = (p - q) / (p + q)
    if abs(v) < 0.1:
        return (p - q) / q * v - 2 * _artanh_tail(v)
    return p / q - _log_ratio(p, q) - 1


@elementwise
def log_factorial(x: float) -> float:
    """log x!, for x ≥ 0."""
    if 0 <= x < _TABLE_SIZE and x == int(x):
        return _LOG_FACTORIALS[int(x)]
    return math.lgamma(x + 1)


@elementwise
def stirling_excess(x: float) -> float:
    """log x! − x log x + x, for x ≥ 0: the small part of a log-factorial."""
    if x < _ASYMPTOTIC:
        return math.lgamma(x + 1) - x * math.log(max(x, 5e-324)) + x
    s = (1 / x) ** 2
    series = 1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188)))
    return _HALF_LOG_TWO_PI + 0.5 * math.log(x) + series / x


@helper
def _digamma_gap(a: float) -> float:
    x, total = a, 0.0
    while x < _ASYMPTOTIC:
        total += 1 / x
        x += 1
    s = (1 / x) ** 2
    series = 1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132)))
    return total + math.log(a / x) + 0.5 / x + s * series


@helper
def _trigamma_gap(a: float) -> float:
    x, total = a, 0.0
    while x < _ASYMPTOTIC:
        total += 1 / (x * x * (x + 1))
        x += 1
    s = (1 / x) ** 2
    series = 1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66)))
    return total + s * (0.5 + series / x)


@elementwise
def digamma_gap(a: float) -> float:
    """log a − ψ(a), for a > 0."""
    return _digamma_gap(a)


@elementwise
def trigamma_gap(a: float) -> float:
    """ψ'(a) − 1/a, for a > 0."""
    return _trigamma_gap(a)


@elementwise
def inverse_digamma_gap(s: float) -> float:
    """The a with log a − ψ(a) = s, by Newton's method on 1/a (Minka 2002); inf for s ≤ 0."""
    if not s > 1e-100:
        return math.inf
    root = math.sqrt((s - 3) ** 2 + 24 * s)
    a = (3 - s + root) / (12 * s) if s < 3 else 2 / (root + s - 3)
    for _ in range(4):
        a = 1 / (1 / a - (_digamma_gap(a) - s) / (a * a * _trigamma_gap(a)))
    return a
