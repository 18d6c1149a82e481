"""Kernels for scores that are affine in the lifted row T = (1, u, second-order terms of u).

Here u = x − origin. Rows are lifted a tile at a time, so that T stays in cache.
"""

from functools import singledispatch

import numpy as np

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes
from dualflat.numeric.lanes import exp, log

LINEAR, SQUARES, PRODUCTS = 0, 1, 2  # the second-order terms: none, u_a², or u_a·u_b for a ≤ b

_int, _float = np.int64, np.float64


@helper
def lift_tile(x: Array, origin: Array, order: int, lifted: Array) -> None:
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
def soften(table: Array, weights: Array, cutoff: float, best: Array, scale: Array) -> None:
    k, n = table.shape
    for i in range(n):
        best[i], scale[i] = table[0, i], 0.0
    for j in range(1, k):
        for i in range(n):
            best[i] = np.fmax(table[j, i], best[i])
    for j in range(k):
        for i in range(n):
            table[j, i] = share = exp(table[j, i] - best[i], cutoff)
            scale[i] += share
    for i in range(n):
        best[i] += log(scale[i])
    if len(weights):
        for i in range(n):
            scale[i] = weights[i] / scale[i]
        for j in range(k):
            for i in range(n):
                table[j, i] *= scale[i]


@helper
def harden(table: Array, weights: Array, best: Array, labels: Array) -> None:
    k, n = table.shape
    for i in range(n):
        best[i], labels[i] = table[0, i], 0
    for j in range(1, k):
        for i in range(n):
            better = table[j, i] > best[i]
            best[i] = np.fmax(table[j, i], best[i])
            labels[i] = j if better else labels[i]
    if len(weights):
        for j in range(k):
            for i in range(n):
                table[j, i] = weights[i] * (labels[i] == j)


@helper
def accumulate(shares: Array, lifted: Array, partial: Array, sums: Array) -> None:
    k, width = sums.shape
    # OpenBLAS skips its packing, and runs half as fast again, on results of up to 1200 entries.
    step = 1200 // k // 4 * 4 if k <= 75 else width
    for start in range(0, width, step):
        n = min(step, width - start)
        part = shaped(partial, k, n)
        np.dot(shares, lifted[start : start + n].T, part)
        for j in range(k):
            out = sums[j, start : start + n]
            for p in range(n):
                out[p] += part[j, p]


@singledispatch
@kernel(writes(2), reads(1), _float, writes(1), writes(1, _int))
def share(table: Array, weights: Array, cutoff: float, totals: Array, labels: Array) -> None:
    """Turn scores into weighted responsibilities, in place; with no weights, only total them.

    With no `labels` to fill this is a softmax, and `totals` gets each row's log-sum-exp.
    Otherwise it is an argmax, and `totals` gets each row's best score.
    """
    if len(labels):
        harden(table, weights, totals, labels)
    else:
        soften(table, weights, cutoff, totals, np.empty(table.shape[1]))


@singledispatch
@kernel(writes(2), writes(1), reads(1))
def add_background(table: Array, totals: Array, rival: Array) -> None:
    """After `share`, give one more score its part of each row."""
    kept = np.empty(len(totals))
    for i in range(len(totals)):
        best = max(totals[i], rival[i])
        own, other = exp(totals[i] - best, -40.0), exp(rival[i] - best, -40.0)
        kept[i], totals[i] = own / (own + other), best + log(own + other)
    for j in range(len(table)):
        for i in range(len(totals)):
            table[j, i] *= kept[i]


@singledispatch
@kernel(reads(2), reads(1), _int, _int, reads(2), writes(2))
def score(x: Array, origin: Array, order: int, tile: int, theta: Array, table: Array) -> None:
    """table = θ·T"""
    k, width = theta.shape
    lift_buffer, score_buffer = aligned(width * tile), aligned(k * tile)
    for start in range(0, len(x), tile):
        n = min(tile, len(x) - start)
        lifted, scores = shaped(lift_buffer, width, n), shaped(score_buffer, k, n)
        lift_tile(x[start : start + n], origin, order, lifted)
        np.dot(theta, lifted, scores)
        for j in range(k):
            out = table[j, start : start + n]
            for i in range(n):
                out[i] = scores[j, i]


@singledispatch
@kernel(reads(2), reads(1), _int, _int, reads(2), writes(2))
def add(x: Array, origin: Array, order: int, tile: int, table: Array, sums: Array) -> None:
    """sums += table·Tᵀ"""
    k, width = sums.shape
    lift_buffer, share_buffer = aligned(width * tile), aligned(k * tile)
    partial = aligned(k * width)
    for start in range(0, len(x), tile):
        n = min(tile, len(x) - start)
        lifted, shares = shaped(lift_buffer, width, n), shaped(share_buffer, k, n)
        lift_tile(x[start : start + n], origin, order, lifted)
        for j in range(k):
            given = table[j, start : start + n]
            for i in range(n):
                shares[j, i] = given[i]
        accumulate(shares, lifted, partial, sums)


@singledispatch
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
    lift_buffer, score_buffer = aligned(width * tile), aligned(k * tile)
    partial, scale = aligned(k * width), aligned(tile)
    for start in range(0, len(x), tile):
        stop = min(start + tile, len(x))
        lifted = shaped(lift_buffer, width, stop - start)
        table = shaped(score_buffer, k, stop - start)
        lift_tile(x[start:stop], origin, order, lifted)
        np.dot(theta, lifted, table)
        if len(labels):
            harden(table, weights[start:stop], totals[start:stop], labels[start:stop])
        else:
            soften(table, weights[start:stop], cutoff, totals[start:stop], scale)
        if len(weights):
            accumulate(table, lifted, partial, sums)
