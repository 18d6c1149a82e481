"""A sweep in which one float32 product picks each row's few components, and float64 does the rest.

Scores are affine in (1, u) or (1, u, u²), where u is a row less the component's anchor.
"""

import math

import numpy as np
from numba import types

from dualflat.engine.kernels.buffers import aligned, aligned_single, shaped
from dualflat.engine.kernels.rivals import (
    GROUP,
    group_minima,
    list_rivals,
    lowest,
    tile_height,
    two_least,
)
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import inlined, kernel, reads, summing, writes
from dualflat.numeric.lanes import exp

_int, _float = types.int64, types.float64
_ONE = np.uint64(1)  # a signed index is checked for being negative, and does not vectorise
PADDING = 16  # θ has a multiple of so many entries, which leaves no remainder to a vector loop
_TILE = 1 << 16  # entries of the rows that are screened at once, and are then still in cache
LARGEST = 1e15  # of a lifted row or a component, so that their product is in float32's range


@inlined
def _lift(x: Array, row: int, anchors: Array, j: int, width: int, out: Array) -> None:
    """out = (1, u) or (1, u, u²), where u is a row less an anchor."""
    d = np.uint64(x.shape[1])
    for a in range(d):
        out[_ONE + a] = x[row, a] - anchors[j, a]
    if width > 1 + x.shape[1]:
        for a in range(d):
            out[_ONE + d + a] = (x[row, a] - anchors[j, a]) ** 2


@summing
def _round(lifted: Array, scales: Array, tile: Array, i: int) -> None:
    """tile[i] = (scaled terms, their norm). The norm of a row that is out of range is infinite."""
    squares = 0.0
    for a in range(len(scales)):
        tile[i, a] = term = lifted[a] * scales[a]
        squares += term * term
    tile[i, len(scales)] = math.sqrt(squares) if squares < LARGEST * LARGEST else np.inf


@summing
def _score(lifted: Array, theta: Array, j: int) -> float:
    total = 0.0
    for a in range(theta.shape[1]):
        total += lifted[a] * theta[j, a]
    return total


@inlined
def _add(lifted: Array, share: float, sums: Array, j: int) -> None:
    for a in range(sums.shape[1]):
        sums[j, a] += share * lifted[a]


@kernel(
    reads(2),
    reads(1),
    reads(2, types.float32),
    reads(2),
    reads(1, _int),
    reads(2),
    _float,
    reads(1),
    _float,
    writes(1),
    writes(1, _int),
    writes(2),
)
def sweep(
    x: Array,
    scales: Array,
    screen: Array,
    anchors: Array,
    homes: Array,
    theta: Array,
    most: float,
    weights: Array,
    cutoff: float,
    totals: Array,
    labels: Array,
    sums: Array,
) -> int:
    """As `expanded.sweep`, where component j has the anchor homes[j], and θ is padded with zeros.

    The product of `screen` and a row that is lifted about anchor 0 is at most minus each score.
    It gives up once the rows average over `most` components, and returns how many it has done.
    """
    k, width = len(screen), len(scales)
    height = min(tile_height(k), max(8, k // 2, _TILE // width))
    groups, listed = -(-k // GROUP), 0
    tile_buffer, table_buffer = aligned_single(height * (width + 1)), aligned_single(height * k)
    least, unused, best = aligned_single(height), aligned_single(height), np.empty(height, np.int32)
    minima_buffer, rivals = aligned_single(height * groups), np.empty(k + 1, np.int64)
    scores, usual, own = np.empty(k), aligned(theta.shape[1]), aligned(theta.shape[1])
    usual[:], own[:] = 0, 0
    usual[0] = own[0] = 1
    for start in range(0, len(x), height):
        n = min(height, len(x) - start)
        tile, table = shaped(tile_buffer, n, width + 1), shaped(table_buffer, k, n)
        minima = shaped(minima_buffer, groups, n)
        for i in range(n):
            _lift(x, start + i, anchors, 0, width, usual)
            _round(usual, scales, tile, i)
        np.dot(screen, tile.T, table)
        group_minima(table, minima)
        two_least(minima, least, unused, best)
        for i in range(n):
            row = start + i
            if listed > most * (row + 16) or not abs(least[i]) < np.inf:
                return row
            _lift(x, row, anchors, 0, width, usual)
            rivals[0] = leader = lowest(table, i, best[i], least[i])
            count, place, top = 1, 0, -np.inf
            while place < count:
                j = rivals[place]
                if homes[j]:
                    _lift(x, row, anchors, homes[j], width, own)
                    score = _score(own, theta, j)
                else:
                    score = _score(usual, theta, j)
                if score > top or (score == top and j < leader):
                    top, leader = score, j
                if place == 0:
                    ceiling = -top - (0 if len(labels) else cutoff)
                    count = list_rivals(table, minima, i, ceiling, rivals)[0]
                scores[place], place = score, place + 1
            listed, total = listed + count, 0.0
            if len(labels):
                labels[row], rivals[0], scores[0], count = leader, leader, top, 1
            for place in range(count):
                scores[place] = exp(scores[place] - top, cutoff)
            for place in range(count):
                total += scores[place]
            totals[row] = top + math.log(total)
            for place in range(count if len(weights) else 0):
                j, share = rivals[place], scores[place] * (weights[row] / total)
                if share and homes[j]:
                    _lift(x, row, anchors, homes[j], width, own)
                    _add(own, share, sums, j)
                elif share:
                    _add(usual, share, sums, j)
    return len(x)
