"""Scoring wide rows against only the full covariances that they may be near."""

import math

import numpy as np

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, summing, writes

_int, _TILE = np.int64, 192


@summing
def _squares(x: Array, i: int) -> float:
    total = 0.0
    for a in range(x.shape[1]):
        total += x[i, a] * x[i, a]
    return total


@kernel(
    reads(2),
    reads(2),
    reads(3),
    reads(1),
    reads(2),
    np.float64,
    writes(2, np.float32),
    writes(1, _int),
    writes(2),
)
def score_near(
    x: Array,
    centres: Array,
    whiteners: Array,
    bias: Array,
    drifts: Array,
    cutoff: float,
    distances: Array,
    leaders: Array,
    table: Array,
) -> None:
    """table[j] = b_j − ½‖(x − c_j) W_j‖², or −inf where that must be `cutoff` below a row's best.

    `distances` are lower bounds on those norms, of which drifts[j, 0] times one, less drifts[j, 1],
    still holds. They and `leaders`, each row's best component, are brought up to date.
    """
    (k, d), n = centres.shape, len(x)
    gap_buffer, white_buffer = aligned(d * _TILE), aligned(d * _TILE)
    found, best, firsts = np.empty(n + 1, np.int64), np.full(n, -np.inf), leaders.copy()
    is_due = np.empty(n, np.bool_)
    for turn in range(2 * k):  # first each row's last leader, whose score then excludes most others
        j = turn % k
        bounds, out, count = distances[j], table[j], 0
        peak, ratio, shift = bias[j], drifts[j, 0], drifts[j, 1]
        if turn < k:
            for i in range(n):
                bound = bounds[i] * ratio - shift
                bounds[i], out[i], is_due[i] = bound if bound > 0 else 0, -np.inf, firsts[i] == j
        else:
            for i in range(n):
                is_far = peak - 0.5 * np.float64(bounds[i]) ** 2 < best[i] + cutoff
                is_due[i] = (firsts[i] != j) & ~is_far
        for i in range(n):
            found[np.uint64(count)] = i
            count += is_due[i]
        for start in range(0, count, _TILE):
            which = found[start : min(start + _TILE, count)]
            gaps, white = shaped(gap_buffer, len(which), d), shaped(white_buffer, len(which), d)
            for i in range(len(which)):
                row = np.uint64(which[i])
                for a in range(d):
                    gaps[i, a] = x[row, a] - centres[j, a]
            np.dot(gaps, whiteners[j], white)
            for i in range(len(which)):
                row, squares = np.uint64(which[i]), _squares(white, i)
                bounds[row], out[row] = min(math.sqrt(squares), 1e30), peak - 0.5 * squares
                if out[row] > best[row]:
                    best[row], leaders[row] = out[row], j
