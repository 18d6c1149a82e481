"""Kernels over many small runs. Run r has the rows from ranges[r, 0] to ranges[r, 1]."""

import numpy as np
from numba import types

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.engine.kernels.expanded import accumulate, harden, lift_tile, soften
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes

_int = types.int64


@kernel(
    reads(2), reads(2, _int), reads(1), _int, _int, reads(3), types.float64, writes(1), writes(3)
)
def sweep(
    x: Array,
    ranges: Array,
    origin: Array,
    order: int,
    tile: int,
    theta: Array,
    cutoff: float,
    totals: Array,
    sums: Array,
) -> None:
    """`expanded.sweep` for each run, with its total. A cutoff of 0 asks for hard labels."""
    k, width = theta.shape[1:]
    lift_buffer, score_buffer = aligned(width * tile), aligned(k * tile)
    partial, scale, best = aligned(k * width), aligned(tile), aligned(tile)
    ones, labels = np.ones(tile), np.empty(tile, np.int64)
    for run in range(len(ranges)):
        for start in range(ranges[run, 0], ranges[run, 1], tile):
            n = min(tile, ranges[run, 1] - start)
            lifted, table = shaped(lift_buffer, width, n), shaped(score_buffer, k, n)
            lift_tile(x[start : start + n], origin, order, lifted)
            np.dot(theta[run], lifted, table)
            if cutoff:
                soften(table, ones, cutoff, best, scale)
            else:
                harden(table, ones, best, labels)
            accumulate(table, lifted, partial, sums[run])
            totals[run] += best[:n].sum()


@kernel(reads(2), reads(2, _int), reads(2), writes(3))
def seed(x: Array, ranges: Array, draws: Array, centres: Array) -> None:
    """Euclidean k-means++ for each run, from its k uniform draws."""
    for run in range(len(ranges)):
        first, n = ranges[run, 0], ranges[run, 1] - ranges[run, 0]
        nearest = np.ones(n)
        for j in range(draws.shape[1]):
            left, chosen = draws[run, j] * nearest.sum(), 0
            while chosen < n - 1 and left >= nearest[chosen]:
                left, chosen = left - nearest[chosen], chosen + 1
            for a in range(x.shape[1]):
                centres[run, j, a] = x[first + chosen, a]
            for i in range(n):
                squares = 0.0
                for a in range(x.shape[1]):
                    squares += (x[first + i, a] - centres[run, j, a]) ** 2
                nearest[i] = min(nearest[i], squares) if j else squares
