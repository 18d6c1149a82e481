"""Gaussians given that some of a row's values lie in intervals.

Each kernel corrects what `incomplete` finds when it takes those values as missing. With no
`weights` it adds the intervals' log-probabilities to `out`, and otherwise it adds to those sums.
"""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes
from dualflat.numeric.special import HALF_LOG_TWO_PI

_NARROW = 0.01  # deviations, within which a series is more accurate than a difference of tails
_SWEEPS, _SETTLED = 30, 1e-5  # of expectation propagation; a sweep's largest move, in deviations


@helper
def _mills(x: float) -> float:
    """P(Z > x) / φ(x), for x ≥ 0."""
    if x < 20:
        return 0.5 * math.erfc(x * 0.5**0.5) * math.exp(0.5 * x * x + HALF_LOG_TWO_PI)
    fraction = x
    for n in range(8, 0, -1):
        fraction = x + n / fraction
    return 1 / fraction


@helper
def _standard(a: float, b: float) -> tuple[float, float, float]:
    """The log-probability, mean and variance of a standard normal within (a, b)."""
    sign = 1.0
    if a + b < 0:
        a, b, sign = -b, -a, -1.0
    width, middle = b - a, (a + b) / 2
    if width * max(middle, 1) < _NARROW:
        v = width * width / 12
        level = math.log(width) - 0.5 * middle * middle - HALF_LOG_TWO_PI
        return level + (middle * middle - 1) * v / 2, sign * middle * (1 - v), v
    if a < -40:
        return 0.0, 0.0, 1.0
    fall = math.exp(-width * middle)  # φ(b) / φ(a)
    level = -0.5 * a * a - HALF_LOG_TWO_PI
    if a > 0:
        ratio = _mills(a) - (fall * _mills(b) if fall > 0 else 0.0)
        log_mass, density = level + math.log(ratio), 1 / ratio
    else:
        mass = 0.5 * (math.erfc(a * 0.5**0.5) - math.erfc(b * 0.5**0.5))
        log_mass, density = math.log(mass), math.exp(level) / mass
    mean = density * (1 - fall)
    variance = 1 + density * (a - (b * fall if fall > 0 else 0.0)) - mean * mean
    if a > 1000:  # where that has cancelled
        variance = 1 / (a * a + 12 / (width * width))
    return log_mass, sign * mean, max(variance, 1e-30)


@helper
def _within(mean: float, variance: float, low: float, high: float) -> tuple[float, float, float]:
    sd = math.sqrt(variance)
    log_mass, shift, share = _standard((low - mean) / sd, (high - mean) / sd)
    return log_mass, mean + sd * shift, variance * share


@kernel(reads(3), reads(2), reads(2), reads(2), writes(3))
def diagonal(bounds: Array, centres: Array, precisions: Array, weights: Array, out: Array) -> None:
    """`out` is (k, rows, 1), or (k, d, 2) for the sums of squares and of offsets."""
    for j in range(len(centres)):
        for c in range(centres.shape[1]):
            low, high, prior = np.nan, np.nan, 1 / precisions[j, c]
            log_mass = mean = variance = 0.0
            for i in range(len(bounds)):
                if math.isnan(bounds[i, c, 0]):
                    continue
                if bounds[i, c, 0] != low or bounds[i, c, 1] != high:  # limits often repeat
                    low, high = bounds[i, c]
                    centre = centres[j, c]
                    log_mass, mean, variance = _within(0.0, prior, low - centre, high - centre)
                if not len(weights):
                    out[j, i, 0] += log_mass
                elif weights[j, i] > 0:
                    out[j, c, 0] += weights[j, i] * (mean * mean + variance - prior)
                    out[j, c, 1] += weights[j, i] * mean


@helper
def _propagate(ends: Array, mean: Array, cov: Array, h: int, sites: Array) -> float:
    """Expectation propagation (Cunningham, Hennig and Lacoste-Julien 2011), which is exact for one
    interval. It moves h values' moments to those within their `ends`, and gives the log-mass."""
    precision, shift, scale, least, column = sites[0], sites[1], sites[2], sites[3], sites[4]
    total, count = 0.0, 0
    for a in range(h):
        precision[a], shift[a], scale[a], least[a] = 0.0, 0.0, 0.0, 1 / cov[a, a]
        count += not math.isnan(ends[a, 0])
    for _ in range(_SWEEPS if count > 1 else 1):
        move = 0.0
        for a in range(h):
            if math.isnan(ends[a, 0]):
                continue
            m, v = mean[a], cov[a, a]
            outer_v = 1 / max(1 / v - precision[a], least[a])
            outer_m = outer_v * (m / v - shift[a])
            log_mass, new_m, new_v = _within(outer_m, outer_v, ends[a, 0], ends[a, 1])
            outer = outer_m * outer_m / outer_v
            total += log_mass - scale[a] - 0.5 * (m * m / v - outer + math.log(v / outer_v))
            scale[a] = log_mass - 0.5 * (new_m * new_m / new_v - outer + math.log(new_v / outer_v))
            precision[a], shift[a] = 1 / new_v - 1 / outer_v, new_m / new_v - outer_m / outer_v
            move = max(move, abs(new_m - m) / math.sqrt(v))
            for b in range(h):
                column[b] = cov[a, b] / v
            for b in range(h):
                mean[b] += column[b] * (new_m - m)
                for c in range(h):
                    cov[b, c] += column[b] * column[c] * (new_v - v)
            cov[a, a] = new_v
        if move < _SETTLED:
            break
    return total


@helper
def _invert(precision: Array, hidden: Array, h: int, out: Array) -> None:
    """The block of the hidden values, by Gauss and Jordan's sweeps."""
    for a in range(h):
        for b in range(h):
            out[a, b] = precision[hidden[a], hidden[b]]
    for a in range(h):
        pivot, out[a, a] = out[a, a], 1.0
        for c in range(h):
            out[a, c] /= pivot
        for b in range(h):
            if b != a:
                factor, out[b, a] = out[b, a], 0.0
                for c in range(h):
                    out[b, c] -= factor * out[a, c]


@kernel(reads(2), reads(3), reads(2), reads(3), reads(2), writes(3), writes(3))
def full(
    x: Array,
    bounds: Array,
    centres: Array,
    precisions: Array,
    weights: Array,
    out: Array,
    moments: Array,
) -> None:
    """`out` is (k, rows, 1), or (k, d, d + 1) for the sums of products and then of offsets.
    `moments`, unless it is empty, gets the hidden values' means and variances in one component."""
    d = x.shape[1]
    hidden, z, shift = np.empty(d, np.int64), np.empty(d), np.empty(d)
    mean, ends, sites = np.empty(d), np.empty((d, 2)), np.empty((5, d))
    prior, cov = np.empty((d, d)), np.empty((d, d))
    for j in range(len(centres)):
        precision, last = precisions[j], 0
        for i in range(len(x)):
            if len(weights) and weights[j, i] == 0:
                continue
            h, is_new = 0, False
            for c in range(d):
                z[c] = x[i, c] - centres[j, c]
                if math.isnan(z[c]):
                    is_new |= h >= last or hidden[h] != c
                    hidden[h], z[c], h = c, 0.0, h + 1
            if is_new or h != last:
                _invert(precision, hidden, h, prior)
            last = h
            for a in range(h):
                shift[a] = 0.0
                for c in range(d):
                    shift[a] -= precision[hidden[a], c] * z[c]
            for a in range(h):
                c, mean[a] = hidden[a], 0.0
                for b in range(h):
                    z[c] += prior[a, b] * shift[b]
                    cov[a, b] = prior[a, b]
                for side in range(2):
                    ends[a, side] = bounds[i, c, side] - centres[j, c] - z[c]
            log_mass = _propagate(ends, mean, cov, h, sites)
            for a in range(h if len(moments) else 0):
                c = hidden[a]
                moments[0, i, c], moments[1, i, c] = centres[j, c] + z[c] + mean[a], cov[a, a]
            if not len(weights):
                out[j, i, 0] += log_mass
                continue
            for a in range(h):
                c, moved = hidden[a], weights[j, i] * mean[a]
                out[j, c, d] += moved
                for e in range(d):
                    out[j, c, e] += moved * z[e]
                    out[j, e, c] += moved * z[e]
                for b in range(h):
                    out[j, c, hidden[b]] += moved * mean[b] + weights[j, i] * (
                        cov[a, b] - prior[a, b]
                    )
