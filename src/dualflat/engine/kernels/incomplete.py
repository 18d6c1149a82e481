"""Gaussian kernels for rows with missing values, which are NaN. Here x is columns × rows.

With precision P and z = x − mean, the hidden entries h have mean −P_hh⁻¹ P_ho z_o and covariance
P_hh⁻¹. The observed ones' density is the completed row's, over the hidden ones' at their mean.
Neighbouring rows that miss the same columns share P_hh⁻¹, so sorted rows go faster.

A score's peak goes to `peaks`, and the rest is taken from `table`. Covariances of hidden entries
are summed by `shares`, and the rest by `table`. For a Gaussian, each pair is one array.
"""

import math

import numpy as np

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, summing, writes

_TILE = 264
_LOG_TWO_PI = math.log(2 * math.pi)


@helper
def _runs(x: Array, start: int, n: int) -> Array:
    """The edges of the runs of rows that miss the same columns."""
    changes = np.zeros(n + 1, np.bool_)
    changes[0] = changes[n] = True
    for a in range(len(x)):
        row = x[a, start : start + n]
        for i in range(1, n):
            changes[i] |= np.isnan(row[i]) != np.isnan(row[i - 1])
    return np.flatnonzero(changes)


@helper
def _centre(x: Array, start: int, centre: Array, z: Array) -> None:
    for a in range(len(x)):
        row, out, mean = x[a, start : start + z.shape[1]], z[a], centre[a]
        for i in range(len(out)):
            out[i] = 0.0 if np.isnan(row[i]) else row[i] - mean


@helper
def _condition(
    x: Array, row: int, precision: Array, hidden: Array, inverse: Array
) -> tuple[int, float]:
    """Fills in a row's hidden columns and P_hh⁻¹; gives their number, and log det P_hh."""
    h, log_det = 0, 0.0
    for a in range(len(x)):
        if np.isnan(x[a, row]):
            hidden[h] = a
            h += 1
    for s in range(h):
        for t in range(h):
            inverse[s, t] = precision[hidden[s], hidden[t]]
    for p in range(h):
        scale = 1 / inverse[p, p]
        log_det -= math.log(scale)
        inverse[p, p] = 1.0
        for t in range(h):
            inverse[p, t] *= scale
        for s in range(h):
            if s != p:
                factor, inverse[s, p] = inverse[s, p], 0.0
                for t in range(h):
                    inverse[s, t] -= factor * inverse[p, t]
    return h, log_det


@helper
def _fill(z: Array, low: int, high: int, precision: Array, hidden: Array, inverse: Array) -> None:
    """Turn the zeros of a run's hidden entries into their means."""
    h = len(hidden)
    for s in range(h):
        out, passed = z[hidden[s], low:high], 0
        for a in range(len(z)):
            if passed < h and a == hidden[passed]:
                passed += 1
                continue
            slope, seen = 0.0, z[a, low:high]
            for t in range(h):
                slope -= inverse[s, t] * precision[hidden[t], a]
            for i in range(len(out)):
                out[i] += slope * seen[i]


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
    hidden, inverse = np.empty(d, np.int64), np.empty((d, d))
    for start in range(0, x.shape[1], _TILE):
        n = min(_TILE, x.shape[1] - start)
        edges, z, white = _runs(x, start, n), shaped(first, d, n), shaped(second, d, n)
        for j in range(len(centres)):
            out, own_peaks = table[j, start : start + n], peaks[j, start : start + n]
            _centre(x, start, centres[j], z)
            for r in range(len(edges) - 1):
                h, log_det = _condition(x, start + edges[r], precisions[j], hidden, inverse)
                _fill(z, edges[r], edges[r + 1], precisions[j], hidden[:h], inverse)
                own_peaks[edges[r] : edges[r + 1]] = bias[j] + 0.5 * (h * _LOG_TWO_PI - log_det)
            np.dot(whiteners[j], z, white)
            for a in range(d):
                own = white[a]
                for i in range(n):
                    out[i] -= 0.5 * own[i] * own[i]


@kernel(reads(2), reads(2), reads(3), reads(2), reads(2), writes(3))
def sum_full(
    x: Array, centres: Array, precisions: Array, shares: Array, table: Array, sums: Array
) -> None:
    """sums[j] += Σ r·E[z (z, 1)ᵀ]"""
    d = len(x)
    first, second = aligned((d + 1) * _TILE), aligned(d * _TILE)
    hidden, inverse, part = np.empty(d, np.int64), np.empty((d, d)), np.empty((d, d + 1))
    for start in range(0, x.shape[1], _TILE):
        n = min(_TILE, x.shape[1] - start)
        edges, padded, weighted = _runs(x, start, n), shaped(first, d + 1, n), shaped(second, d, n)
        padded[d], z = 1.0, padded[:d]
        for j in range(len(centres)):
            weights, own_shares = table[j, start : start + n], shares[j, start : start + n]
            _centre(x, start, centres[j], z)
            for r in range(len(edges) - 1):
                h = _condition(x, start + edges[r], precisions[j], hidden, inverse)[0]
                _fill(z, edges[r], edges[r + 1], precisions[j], hidden[:h], inverse)
                total = own_shares[edges[r] : edges[r + 1]].sum() if h else 0.0
                for s in range(h):
                    for t in range(h):
                        sums[j, hidden[s], hidden[t]] += total * inverse[s, t]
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
    hidden, inverse = np.empty(len(x), np.int64), np.empty(precision.shape)
    _centre(x, 0, centre, z)
    for i in range(x.shape[1]):
        h = _condition(x, i, precision, hidden, inverse)[0]
        _fill(z, i, i + 1, precision, hidden[:h], inverse)
        for s in range(h):
            variances[hidden[s], i] = inverse[s, s]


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
