"""Kernels for scores that are affine in the lifted row T = (1, u, second-order terms of u).

Here u = x − origin. Rows are lifted a tile at a time, so that T stays in cache.
"""

import numpy as np
from numba import types

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

LINEAR, SQUARES, PRODUCTS = 0, 1, 2  # the second-order terms: none, u_a², or u_a·u_b for a ≤ b

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ONE_BITS, _SQRT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / float(np.prod(np.arange(1.0, n + 1))) for n in range(13))

_int, _float = types.int64, types.float64


@helper
def _exp(x: float, cutoff: float) -> float:
    """e^x for x ≤ 0, and 0 below the cutoff. Unlike math.exp, this vectorises."""
    y = x if x > cutoff else cutoff
    shifted = y * 1.4426950408889634 + _ROUNDER
    n = shifted - _ROUNDER
    r = y - n * _LOG2_HIGH - n * _LOG2_LOW
    c, r2 = _EXP_SERIES, r * r
    even = c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * (c[10] + r2 * c[12]))))
    odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * c[11]))))
    power = np.int64((np.float64(shifted).view(np.int64) << 52) + _ONE_BITS).view(np.float64)
    return (1 + (r * odd + r2 * even)) * power if x > cutoff else 0.0


@helper
def _log(x: float) -> float:
    """log x for a normal x > 0, as n log 2 + 2 artanh(v). Unlike math.log, this vectorises."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (n << 52)).view(np.float64)
    v = (mantissa - 1) / (mantissa + 1)
    s = v * v
    tail = 1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17 + s * (1 / 19))))
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * tail))))
    return n * 0.6931471805599453 + 2 * v * series


@helper
def _aligned(size: int) -> Array:
    """A buffer that starts on a cache line: a vector load across two lines costs double."""
    buffer = np.empty(size + 8)
    return buffer[(8 - np.int64(buffer.ctypes.data) // 8 % 8) % 8 :]


@helper
def _shaped(buffer: Array, height: int, width: int) -> Array:
    return buffer[: height * width].reshape((height, width))


@helper
def _lift(x: Array, origin: Array, order: int, lifted: Array) -> None:
    n, d = x.shape
    for i in range(n):
        lifted[0, i] = 1.0
    flat = x.reshape(n * d)
    for a in range(d):
        u, shift = lifted[1 + a], origin[a]
        if d == 1:  # the same loop, but the compiler can see that it is contiguous
            for i in range(n):
                u[i] = flat[i] - shift
        else:
            for i in range(n):
                u[i] = x[i, a] - shift
    if order == LINEAR:
        return
    position = 1 + d
    for a in range(d):
        for b in range(a, d if order == PRODUCTS else a + 1):
            u, v, product = lifted[1 + a], lifted[1 + b], lifted[position]
            for i in range(n):
                product[i] = u[i] * v[i]
            position += 1


@helper
def _soften(table: Array, weights: Array, cutoff: float, best: Array, scale: Array) -> None:
    k, n = table.shape
    for i in range(n):
        best[i], scale[i] = table[0, i], 0.0
    for j in range(1, k):
        for i in range(n):
            best[i] = table[j, i] if table[j, i] > best[i] else best[i]
    for j in range(k):
        for i in range(n):
            table[j, i] = share = _exp(table[j, i] - best[i], cutoff)
            scale[i] += share
    for i in range(n):
        best[i] += _log(scale[i])
    if len(weights):
        for i in range(n):
            scale[i] = weights[i] / scale[i]
        for j in range(k):
            for i in range(n):
                table[j, i] *= scale[i]


@helper
def _harden(table: Array, weights: Array, best: Array, labels: Array) -> None:
    k, n = table.shape
    for i in range(n):
        best[i], labels[i] = table[0, i], 0
    for j in range(1, k):
        for i in range(n):
            better = table[j, i] > best[i]
            best[i] = table[j, i] if better else best[i]
            labels[i] = j if better else labels[i]
    if len(weights):
        for j in range(k):
            for i in range(n):
                table[j, i] = weights[i] * (labels[i] == j)


@helper
def _accumulate(shares: Array, lifted: Array, partial: Array, sums: Array) -> None:
    k, width = sums.shape
    # OpenBLAS skips its packing, and runs half as fast again, on results of up to 1200 entries.
    step = 1200 // k // 4 * 4 if k <= 75 else width
    for start in range(0, width, step):
        n = min(step, width - start)
        part = _shaped(partial, k, n)
        np.dot(shares, lifted[start : start + n].T, part)
        for j in range(k):
            out = sums[j, start : start + n]
            for p in range(n):
                out[p] += part[j, p]


@kernel(writes(2), reads(1), _float, writes(1), writes(1, _int))
def share(table: Array, weights: Array, cutoff: float, totals: Array, labels: Array) -> None:
    """Turn scores into weighted responsibilities, in place; with no weights, only total them.

    With no `labels` to fill this is a softmax, and `totals` gets each row's log-sum-exp.
    Otherwise it is an argmax, and `totals` gets each row's best score.
    """
    if len(labels):
        _harden(table, weights, totals, labels)
    else:
        _soften(table, weights, cutoff, totals, np.empty(table.shape[1]))


@kernel(reads(2), reads(1), _int, _int, reads(2), writes(2))
def score(x: Array, origin: Array, order: int, tile: int, theta: Array, table: Array) -> None:
    """table = θ·T"""
    k, width = theta.shape
    lift_buffer, score_buffer = _aligned(width * tile), _aligned(k * tile)
    for start in range(0, len(x), tile):
        n = min(tile, len(x) - start)
        lifted, scores = _shaped(lift_buffer, width, n), _shaped(score_buffer, k, n)
        _lift(x[start : start + n], origin, order, lifted)
        np.dot(theta, lifted, scores)
        for j in range(k):
            out = table[j, start : start + n]
            for i in range(n):
                out[i] = scores[j, i]


@kernel(reads(2), reads(1), _int, _int, reads(2), writes(2))
def add(x: Array, origin: Array, order: int, tile: int, table: Array, sums: Array) -> None:
    """sums += table·Tᵀ"""
    k, width = sums.shape
    lift_buffer, share_buffer = _aligned(width * tile), _aligned(k * tile)
    partial = _aligned(k * width)
    for start in range(0, len(x), tile):
        n = min(tile, len(x) - start)
        lifted, shares = _shaped(lift_buffer, width, n), _shaped(share_buffer, k, n)
        _lift(x[start : start + n], origin, order, lifted)
        for j in range(k):
            given = table[j, start : start + n]
            for i in range(n):
                shares[j, i] = given[i]
        _accumulate(shares, lifted, partial, sums)


@kernel(
    reads(2),
    reads(1),
    _int,
    _int,
    reads(2),
    reads(1),
    _float,
    writes(1),
    writes(1, _int),
    writes(2),
)
def sweep(
    x: Array,
    origin: Array,
    order: int,
    tile: int,
    theta: Array,
    weights: Array,
    cutoff: float,
    totals: Array,
    labels: Array,
    sums: Array,
) -> None:
    """`score`, `share` and, given weights, `add`, fused so that no table leaves the cache."""
    k, width = theta.shape
    lift_buffer, score_buffer = _aligned(width * tile), _aligned(k * tile)
    partial, scale = _aligned(k * width), _aligned(tile)
    for start in range(0, len(x), tile):
        stop = min(start + tile, len(x))
        lifted = _shaped(lift_buffer, width, stop - start)
        table = _shaped(score_buffer, k, stop - start)
        _lift(x[start:stop], origin, order, lifted)
        np.dot(theta, lifted, table)
        if len(labels):
            _harden(table, weights[start:stop], totals[start:stop], labels[start:stop])
        else:
            _soften(table, weights[start:stop], cutoff, totals[start:stop], scale)
        if len(weights):
            _accumulate(table, lifted, partial, sums)
