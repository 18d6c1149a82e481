"""The Bessel functions of the sphere in d dimensions, for any d ≥ 2 and concentration κ ≥ 0.

With ν = d/2 − 1, the mean length is A(κ) = I_(ν+1)(κ) / I_ν(κ). SciPy's scaled Bessel function
underflows in high dimension, and gives NaN beyond κ = 1e9.
"""

import math

from dualflat.numeric.compiled import elementwise, helper

_DEBYE_ORDER = 150  # from here on, four terms of Debye's expansion are exact to rounding
_SERIES_LIMIT = 20  # and below this κ, so are forty terms of the power series
_LOG_2 = math.log(2)


@helper
def _fraction(kappa: float, d: float) -> tuple[float, float]:
    """The T of Perron's continued fraction A = κ / (d + κ − T), and its derivative."""
    tail = slope = 0.0
    for j in range(64, 0, -1):
        below = d + j + 2 * kappa - tail
        slope = (d + 2 * j - 1) * (d + j - tail + kappa * slope) / below / below
        tail = (d + 2 * j - 1) * (kappa / below)
    return tail, slope


@elementwise
def length_per_kappa(kappa: float, d: float) -> float:
    """A(κ) / κ"""
    return 1 / (d + kappa - _fraction(kappa, d)[0])


@elementwise
def length_deficit(kappa: float, d: float) -> float:
    """1 − A(κ)"""
    tail = _fraction(kappa, d)[0]
    return (d - tail) / (d + kappa - tail)


@elementwise
def length_slope(kappa: float, d: float) -> float:
    """A'(κ)"""
    tail, slope = _fraction(kappa, d)
    return (d - tail + kappa * slope) / (d + kappa - tail) ** 2


@elementwise
def concentration(length: float, d: float) -> float:
    """The κ with A(κ) = length, by Newton's method from Banerjee et al.'s guess; inf from 1 up."""
    if not length < 1:
        return math.inf
    kappa = length * (d - length**2) / ((1 - length) * (1 + length))
    for _ in range(6):
        tail, slope = _fraction(kappa, d)
        error = kappa * (1 - length) - length * (d - tail)
        kappa -= error * (d + kappa - tail) / (d - tail + kappa * slope)
    return kappa


@elementwise
def log_peak(kappa: float, d: float) -> float:
    """The von Mises-Fisher log-density at its mode, κ − F(κ)."""
    if kappa < _SERIES_LIMIT:  # the recurrence below leaves 5e-14, too much beside a small F
        rest = 0.0
        for j in range(40, 0, -1):
            rest = (1 + rest) * kappa**2 / (2 * j * (d + 2 * j - 2))
        return kappa - math.log1p(rest) + math.lgamma(d / 2) - d / 2 * math.log(math.pi) - _LOG_2
    steps = max(0, math.ceil(_DEBYE_ORDER - (d / 2 - 1)))
    order = d / 2 - 1 + steps
    s = math.hypot(order, kappa)
    t = (order / s) ** 2
    u1 = (3 - 5 * t) / 24
    u2 = (81 + t * (-462 + t * 385)) / 1152
    u3 = (30375 + t * (-369603 + t * (765765 - t * 425425))) / 414720
    u4 = (4465125 + t * (-94121676 + t * (349922430 + t * (-446185740 + t * 185910725)))) / 39813120
    series = (u1 + (u2 + (u3 + u4 / s) / s) / s) / s
    # log(I e^−κ / κ^order), which then recurs down to ν through the ratios κ / A.
    total = order**2 / (s + kappa) - (order - steps) * math.log(order + s) + math.log1p(series)
    ratio = 2 * order + 2 + kappa - _fraction(kappa, 2 * order + 2)[0]
    product = 1.0
    for step in range(steps):
        ratio = 2 * (order - step) + kappa * (kappa / ratio)
        product *= ratio / (order + s)
    total += math.log(product) - 0.5 * math.log(2 * math.pi * s)
    return -total - d / 2 * math.log(2 * math.pi)
