"""Gaussian kernels for rows with missing values, which are NaN. Here x is columns × rows.

With precision P and z = x − mean, the hidden entries h have mean −P_hh⁻¹ P_ho z_o and covariance
P_hh⁻¹. The observed ones' density is the completed row's, over the hidden ones' at their mean.
Neighbouring rows that miss the same columns share P_hh⁻¹, so sorted rows go faster.

A score's peak goes to `peaks`, and the rest is taken from `table`. Covariances of hidden entries
are summed by `shares`, and the rest by `table`. For a Gaussian, each pair is one array.
"""

import math
from functools import singledispatch
from typing import Any

import numpy as np

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, inlined, kernel, reads, summing, writes

_TILE, _LONG_RUN = 264, 32
_ONE = np.uint64(1)  # a signed index is checked for being negative, which is slow
_LOG_TWO_PI = math.log(2 * math.pi)


@helper
def _runs(x: Array, start: int, n: int) -> tuple[Array, Array]:
    """The edges of the runs of rows that miss the same columns; and for each run, how many it
    misses and then which."""
    changes = np.zeros(n + 1, np.bool_)
    changes[0] = changes[n] = True
    for a in range(len(x)):
        row = x[a, start : start + n]
        for i in range(1, n):
            changes[i] |= np.isnan(row[i]) != np.isnan(row[i - 1])
    edges = np.flatnonzero(changes)
    hidden = np.zeros((len(edges) - 1, len(x) + 2), np.uint32)
    for a in range(len(x)):
        for r in range(len(hidden)):
            hidden[r, 1 + hidden[r, 0]] = a
            hidden[r, 0] += np.isnan(x[a, start + edges[r]])
    return edges, hidden


@helper
def _centre(x: Array, start: int, centre: Array, z: Array) -> None:
    for a in range(len(x)):
        row, out, mean = x[a, start : start + z.shape[1]], z[a], centre[a]
        for i in range(len(out)):
            out[i] = 0.0 if np.isnan(row[i]) else row[i] - mean


@inlined
def _factorise(precision: Array, hidden: Array, r: int, factors: Array) -> float:
    """P_hh = L D Lᵀ for run r, with L below the diagonal and 1/D on it. Gives log det P_hh."""
    log_det, product = 0.0, 1.0
    for s in range(np.uint64(hidden[r, 0])):
        a = hidden[r, _ONE + s]
        pivot = precision[a, a]
        for t in range(s):
            entry = precision[a, hidden[r, _ONE + t]]
            for u in range(t):
                entry -= factors[u, s] * factors[t, u]
            factors[t, s], factors[s, t] = entry, entry * factors[t, t]  # D Lᵀ stands above
            pivot -= entry * factors[s, t]
        factors[s, s] = 1 / pivot
        if 1e-100 < product < 1e100 and 1e-100 < pivot < 1e100:  # one logarithm serves many
            product *= pivot
        else:
            log_det += math.log(pivot)
    return log_det + math.log(product)


@inlined
def _invert(factors: Array, count: int, inverse: Array) -> None:
    """P_hh⁻¹ from its factors, by Takahashi's recurrence."""
    h = np.uint64(count)
    for back in range(h):
        s = h - _ONE - back
        own = factors[s, s]
        for t in range(s + _ONE, h):
            entry = 0.0
            for u in range(s + _ONE, h):
                entry -= factors[u, s] * inverse[t, u]
            inverse[s, t] = inverse[t, s] = entry
            own -= factors[t, s] * entry
        inverse[s, s] = own


@helper
def _pull(precision: Array, z: Array, edges: Array, hidden: Array, pulls: Array) -> None:
    """pulls = P z, at the hidden entries. Over a few long runs, those cost less than all."""
    if len(hidden) * _LONG_RUN > z.shape[1]:
        np.dot(precision, z, pulls)
        return
    for r in range(len(hidden)):
        for s in range(hidden[r, 0]):
            a, low, high = hidden[r, 1 + s], np.uint64(edges[r]), np.uint64(edges[r + 1])
            pulls[a, low:high] = 0
            for b in range(len(z)):
                entry = precision[a, b]
                for i in range(low, high):
                    pulls[a, i] += entry * z[b, i]


@inlined
def _fill(z: Array, pulls: Array, edges: Array, hidden: Array, r: int, factors: Array) -> None:
    """Turn the zeros of a run's hidden entries into their means, given `pulls` = P z.

    A product with P_hh⁻¹ would lose twice the digits that these substitutions do.
    """
    h, low, high = np.uint64(hidden[r, 0]), np.uint64(edges[r]), np.uint64(edges[r + 1])
    for s in range(h):
        for t in range(s):
            _take(pulls, hidden[r, _ONE + s], hidden[r, _ONE + t], factors[s, t], low, high)
    for back in range(h):
        p = h - _ONE - back
        a, scale = hidden[r, _ONE + p], factors[p, p]
        for i in range(low, high):
            z[a, i] = -scale * pulls[a, i]
        for t in range(p + _ONE, h):
            _take(z, a, hidden[r, _ONE + t], factors[t, p], low, high)


@inlined
def _take(x: Array, a: int, b: int, multiple: float, low: Any, high: Any) -> None:
    if high == low + _ONE:  # spares the start of a vector loop
        x[a, low] -= multiple * x[b, low]
    else:
        for i in range(low, high):
            x[a, i] -= multiple * x[b, i]


@summing
def _total(shares: Array, low: int, high: int) -> float:
    total = 0.0
    for i in range(np.uint64(low), np.uint64(high)):
        total += shares[i]
    return total


@summing
def _column_sums(
    x: Array, mean: float, shares: Array, weights: Array
) -> tuple[float, float, float]:
    squares = gaps = hidden = 0.0
    for i in range(len(x)):
        gap = 0.0 if np.isnan(x[i]) else x[i] - mean
        squares += weights[i] * gap * gap
        gaps += weights[i] * gap
        hidden += shares[i] if np.isnan(x[i]) else 0.0
    return squares, gaps, hidden


@singledispatch
@kernel(reads(2), reads(2), reads(3), reads(3), reads(1), writes(2), writes(2))
def score_full(
    x: Array,
    centres: Array,
    precisions: Array,
    whiteners: Array,
    bias: Array,
    peaks: Array,
    table: Array,
) -> None:
    d = len(x)
    first, second = aligned(d * _TILE), aligned(d * _TILE)
    factors = np.empty((d, d))
    for start in range(0, x.shape[1], _TILE):
        n = min(_TILE, x.shape[1] - start)
        (edges, hidden), z, white = _runs(x, start, n), shaped(first, d, n), shaped(second, d, n)
        for j in range(len(centres)):
            out, own_peaks = table[j, start : start + n], peaks[j, start : start + n]
            _centre(x, start, centres[j], z)
            precision = precisions[j]
            _pull(precision, z, edges, hidden, white)
            for r in range(len(hidden)):
                log_det = _factorise(precision, hidden, r, factors)
                _fill(z, white, edges, hidden, r, factors)
                for i in range(np.uint64(edges[r]), np.uint64(edges[r + 1])):
                    own_peaks[i] = bias[j] + 0.5 * (hidden[r, 0] * _LOG_TWO_PI - log_det)
            np.dot(whiteners[j], z, white)
            for a in range(d):
                own = white[a]
                for i in range(n):
                    out[i] -= 0.5 * own[i] * own[i]


@singledispatch
@kernel(reads(2), reads(2), reads(3), reads(2), reads(2), writes(3))
def sum_full(
    x: Array, centres: Array, precisions: Array, shares: Array, table: Array, sums: Array
) -> None:
    """sums[j] += Σ r·E[z (z, 1)ᵀ]"""
    d = len(x)
    first, second = aligned((d + 1) * _TILE), aligned(d * _TILE)
    factors, inverse, part = np.empty((d, d)), np.empty((d, d)), np.empty((d, d + 1))
    for start in range(0, x.shape[1], _TILE):
        n = min(_TILE, x.shape[1] - start)
        edges, hidden = _runs(x, start, n)
        padded, weighted = shaped(first, d + 1, n), shaped(second, d, n)
        padded[d], z = 1.0, padded[:d]
        for j in range(len(centres)):
            weights, own_shares = table[j, start : start + n], shares[j, start : start + n]
            _centre(x, start, centres[j], z)
            precision = precisions[j]
            _pull(precision, z, edges, hidden, weighted)
            for r in range(len(hidden)):
                total = _total(own_shares, edges[r], edges[r + 1]) if hidden[r, 0] else 0.0
                if not total:
                    continue
                _factorise(precision, hidden, r, factors)
                _fill(z, weighted, edges, hidden, r, factors)
                _invert(factors, hidden[r, 0], inverse)
                for s in range(np.uint64(hidden[r, 0])):
                    for t in range(np.uint64(hidden[r, 0])):
                        sums[j, hidden[r, _ONE + s], hidden[r, _ONE + t]] += total * inverse[s, t]
            for a in range(d):
                out, own = weighted[a], z[a]
                for i in range(n):
                    out[i] = weights[i] * own[i]
            np.dot(weighted, padded.T, part)
            for a in range(d):
                for b in range(d + 1):
                    sums[j, a, b] += part[a, b]


@kernel(reads(2), reads(1), reads(2), writes(2), writes(2))
def complete(x: Array, centre: Array, precision: Array, z: Array, variances: Array) -> None:
    """Each entry's mean less the centre, and where it is hidden its variance."""
    _centre(x, 0, centre, z)
    (edges, hidden), pulls = _runs(x, 0, x.shape[1]), np.dot(precision, z)
    factors, inverse = np.empty(precision.shape), np.empty(precision.shape)
    for r in range(len(hidden)):
        _factorise(precision, hidden, r, factors)
        _fill(z, pulls, edges, hidden, r, factors)
        _invert(factors, hidden[r, 0], inverse)
        for s in range(hidden[r, 0]):
            variances[hidden[r, 1 + s], edges[r] : edges[r + 1]] = inverse[s, s]


@singledispatch
@kernel(reads(2), reads(2), reads(2), reads(1), writes(2), writes(2))
def score_diagonal(
    x: Array, centres: Array, precisions: Array, bias: Array, peaks: Array, table: Array
) -> None:
    own_peaks, squares = np.empty(x.shape[1]), np.empty(x.shape[1])
    for j in range(len(centres)):
        own_peaks[:], squares[:] = bias[j], 0.0
        for a in range(len(x)):
            row, mean, half = x[a], centres[j, a], 0.5 * precisions[j, a]
            unseen = 0.5 * (_LOG_TWO_PI - math.log(precisions[j, a]))
            for i in range(len(row)):
                own_peaks[i] += unseen if np.isnan(row[i]) else 0.0
                squares[i] += 0.0 if np.isnan(row[i]) else half * (row[i] - mean) ** 2
        for i in range(len(squares)):
            peaks[j, i] = own_peaks[i]
            table[j, i] -= squares[i]


@singledispatch
@kernel(reads(2), reads(2), reads(2), reads(2), reads(2), writes(3))
def sum_diagonal(
    x: Array, centres: Array, precisions: Array, shares: Array, table: Array, sums: Array
) -> None:
    """sums[j] += Σ r·E[(z², z)]"""
    for j in range(len(centres)):
        for a in range(len(x)):
            squares, gaps, hidden = _column_sums(x[a], centres[j, a], shares[j], table[j])
            sums[j, a, 0] += squares + hidden / precisions[j, a]
            sums[j, a, 1] += gaps
