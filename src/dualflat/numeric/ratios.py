"""Divergences between two numbers, in forms that do not cancel."""

import math
from collections.abc import Callable
from functools import singledispatch

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import elementwise, helper, inlined, over_pairs
from dualflat.numeric.lanes import log
from dualflat.numeric.quadrature import gauss_rule

_ALONG, _WEIGHTS = gauss_rule(10)


@helper
def _log_ratio(p: float, q: float) -> float:
    if p == q:
        return 0.0
    if p == 0 or q == 0:
        return -math.inf if p == 0 else math.inf
    ratio = p / q
    if 0.5 < ratio < 2:
        return math.log1p((p - q) / q)
    return math.log(ratio) if 1e-300 < ratio < 1e300 else math.log(p) - math.log(q)


@helper
def _exp_excess(z: float) -> float:
    if abs(z) > 0.1:
        return math.expm1(z) - z if z < 709 else math.inf
    total = 0.0
    for n in range(11, 2, -1):
        total = (total + 1) * z / n
    return (total + 1) * z * z / 2


@inlined
def artanh_tail(v: float) -> float:
    """artanh(v) − v, for |v| < 0.1."""
    s = v * v
    tail = 1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17)))
    return v * s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * tail))))


@inlined
def _far_log_ratio(p: float, q: float) -> float:
    """log(p/q) to an absolute 1e-16, for p, q > 0, with no branch to keep it from vectorising."""
    power = 550.0 * (p < 1e-290 * q) - 550.0 * (1e-290 * p > q)  # of 2, to bring p / q into range
    up = 2.0**550 if power > 0 else 2.0**-550 if power < 0 else 1.0
    down = 2.0**-550 if power > 0 else 2.0**550 if power < 0 else 1.0
    return log(p * up / (q * down)) - power * 1.3862943611198906


@inlined
def scalar_relative_entropy(p: float, q: float) -> float:
    v = (p - q) / (p + q)
    near, far = (p - q) * v + 2 * p * artanh_tail(v), p * _far_log_ratio(p, q) - p + q
    return q if p == 0 else math.inf if q == 0 else near if abs(v) < 0.1 else far


@inlined
def scalar_itakura_saito(p: float, q: float) -> float:
    v = (p - q) / (p + q)
    near, far = (p - q) / q * v - 2 * artanh_tail(v), p / q - _far_log_ratio(p, q) - 1
    return near if abs(v) < 0.1 else far


@elementwise
def log_ratio(p: float, q: float) -> float:
    """log(p/q), for p, q ≥ 0, with 0/0 taken as 1."""
    return _log_ratio(p, q)


@elementwise
def exp_excess(z: float) -> float:
    """e^z − 1 − z"""
    return _exp_excess(z)


@singledispatch
@over_pairs
def relative_entropy(p: Array, q: Array, out: Array) -> None:
    """p log(p/q) − p + q, for p, q ≥ 0."""
    for i in range(len(out)):
        out[i] = scalar_relative_entropy(p[i], q[i])


@singledispatch
@over_pairs
def itakura_saito(p: Array, q: Array, out: Array) -> None:
    """p/q − log(p/q) − 1, for p, q > 0."""
    for i in range(len(out)):
        out[i] = scalar_itakura_saito(p[i], q[i])


@over_pairs
def jensen_shannon_term(p: Array, q: Array, out: Array) -> None:
    """Doubled within, so that halving cannot round a denormal number to 0."""
    for i in range(len(out)):
        both = p[i] + q[i]
        out[i] = (
            scalar_relative_entropy(2 * p[i], both) + scalar_relative_entropy(2 * q[i], both)
        ) / 4


@elementwise
def root_gap(p: float, q: float) -> float:
    """√p − √q, for p, q ≥ 0."""
    return 0.0 if p == q else (p - q) / (math.sqrt(p) + math.sqrt(q))


@elementwise
def binary_kl(p: float, not_p: float, q: float, not_q: float) -> float:
    """KL of two coins, given both chances of each: the smaller pair has the exact difference."""
    if p + q > 1:
        p, not_p, q, not_q = not_p, p, not_q, q
    if abs(p - q) < 0.1 * not_p:
        return scalar_relative_entropy(p, q) + not_p * _exp_excess(math.log1p((p - q) / not_p))
    return scalar_relative_entropy(p, q) + scalar_relative_entropy(not_p, not_q)


@elementwise
def alpha_term(p: float, q: float, alpha: float) -> float:
    """(αp + (1−α)q − p^α q^(1−α)) / (α(1−α)), for p, q ≥ 0, and its limits at α = 0 and 1."""
    if alpha > 0.5:
        p, q, alpha = q, p, 1 - alpha
    if alpha == 0:
        return scalar_relative_entropy(q, p)
    if q == 0:
        return p / (1 - alpha)
    if p == 0:
        return q / alpha if alpha > 0 else math.inf
    z = _log_ratio(p, q)
    if abs(z) < 1:
        return q * (_exp_excess(z) - _exp_excess(alpha * z) / alpha) / (1 - alpha)
    rise = q * math.expm1(alpha * z) if alpha * z < 700 else math.exp(math.log(q) + alpha * z)
    return (p - q - rise / alpha) / (1 - alpha)


def softmax_kl(log_p: Array, shift: Array) -> Array:
    """KL(p : q) along the last axis, for q ∝ p·e^shift. It is log E_p[e^(shift − E_p shift)]."""
    log_p, shift = np.broadcast_arrays(log_p, shift)
    p = np.exp(log_p)
    shift = shift - np.take_along_axis(shift, log_p.argmax(axis=-1)[..., None], -1)
    shift = shift - np.vecdot(p, shift)[..., None]
    with np.errstate(all="ignore"):
        terms = np.where(shift < 700, p * exp_excess(shift), np.exp(log_p + shift))
        near = np.log1p(terms.sum(axis=-1))
    return np.where(near < 700, near, np.logaddexp.reduce(log_p + shift, axis=-1))


def bregman_by_curvature(curvature: Callable[[Array], Array], q: Array, gap: Array) -> Array:
    """B(q + gap : q) = ∫(q + gap − s) F''(s) ds, for a gap well short of F's singularities."""
    values = curvature(np.asarray(q)[..., None] + np.asarray(gap)[..., None] * _ALONG)
    return gap * gap * (values @ (_WEIGHTS * (1 - _ALONG)))
