"""The k-means assignment of wide rows: short sketches exclude most centres, and full products
decide among the rest."""

import math

import numpy as np

from dualflat.engine.kernels.buffers import aligned_single, shaped
from dualflat.engine.kernels.relabel import RELABEL_TYPES, due_rows, score_listed
from dualflat.engine.kernels.rivals import (
    GROUP,
    group_minima,
    list_rivals,
    lowest,
    tile_height,
    two_least,
)
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, summing, writes

_single = np.float32


@kernel(reads(2, _single), reads(1, _single), np.float64, writes(2, _single))
def finish_sketches(heads: Array, norms: Array, rounding: float, out: Array) -> None:
    """out = (head, 1, ‖t‖, the most that the rest of t can measure)."""
    rank = heads.shape[1]
    for i in range(len(heads)):
        norm, squares, sizes = np.float64(norms[i]), 0.0, 0.0
        for a in range(rank):
            out[i, a] = value = heads[i, a]
            squares, sizes = squares + np.float64(value) ** 2, sizes + abs(value)
        rest = math.sqrt(norm * norm - squares + rounding * norm * (norm + 2 * sizes))
        out[i, rank], out[i, rank + 1], out[i, rank + 2] = 1, norm, rest


@summing
def _product(x: Array, i: int, y: Array, j: int) -> float:
    total = np.float32(0)
    for a in range(x.shape[1]):
        total += x[i, a] * y[j, a]
    return float(total)


@summing
def _fine_product(x: Array, i: int, y: Array, j: int) -> float:
    total = 0.0
    for a in range(x.shape[1]):
        total += np.float64(x[i, a]) * np.float64(y[j, a])
    return total


@kernel(reads(2, _single), reads(2, _single), np.float64, *RELABEL_TYPES)
def relabel_sketched(
    sketches: Array,
    centre_sketches: Array,
    fine: float,
    rows: Array,
    norms: Array,
    centres: Array,
    errors: Array,
    drifts: Array,
    labels: Array,
    margins: Array,
    moves: Array,
) -> tuple[int, int]:
    """As `relabel`. The product of two sketches is a lower bound on their score.

    A product that is summed in float64 has only the share `fine` of the `errors`.
    """
    k, width = centre_sketches.shape
    height, groups = tile_height(k), -(-k // GROUP)
    tile_buffer, table_buffer = aligned_single(height * width), aligned_single(height * k)
    least, unused, best = aligned_single(height), aligned_single(height), np.empty(height, np.int32)
    minima_buffer, due = aligned_single(height * groups), np.empty(len(rows) + 1, np.int64)
    rivals, scores = np.empty(k + 1, np.int64), np.empty(k)
    count = due_rows(0, len(rows), norms, drifts, labels, margins, due)
    moved, doubtful = 0, 0
    for start in range(0, count, height):
        n = min(height, count - start)
        which = due[start : start + n]
        table, minima = shaped(table_buffer, k, n), shaped(minima_buffer, groups, n)
        score_listed(centre_sketches, sketches, which, tile_buffer, table)
        group_minima(table, minima)
        two_least(minima, least, unused, best)
        for i in range(n):
            row, j, label, margin = which[i], lowest(table, i, best[i], least[i]), -1, 0.0
            rivals[0], scores[0], norm = j, _product(rows, row, centres, j), norms[row]
            ceiling = scores[0] + 2 * (errors[j, 0] + errors[j, 1] * norm)
            listed, rest = list_rivals(table, minima, i, ceiling, rivals)
            # With more rivals, one large product is cheaper.
            if least[i] < np.inf and listed <= max(8, k // 2):
                for place in range(1, listed):
                    scores[place] = _product(rows, row, centres, rivals[place])
                label, ceiling, margin = _leader(rivals, scores, listed, errors, norm, rest, 1.0)
                if not margin > 0:
                    for place in range(listed):
                        if scores[place] <= ceiling:
                            j = rivals[place]
                            slack = (1 - fine) * (errors[j, 0] + errors[j, 1] * norm)
                            scores[place] = _fine_product(rows, row, centres, j) + slack
                        else:  # it has lost, so no ceiling is to come from it
                            rest, scores[place] = min(rest, scores[place]), np.inf
                    label, _, margin = _leader(rivals, scores, listed, errors, norm, rest, fine)
            label = label if margin > 0 else -1
            moves[0, moved], moves[1, moved] = row, labels[row]
            moved, doubtful = moved + (label != labels[row]), doubtful + (label < 0)
            margins[row], labels[row] = margin, label
    return moved, doubtful


@helper
def _leader(
    rivals: Array, scores: Array, count: int, errors: Array, norm: float, rest: float, share: float
) -> tuple[int, float, float]:
    """The rival of least score, the most that this can be, and its lead over all others."""
    first, second = 0, np.float64(rest)
    for place in range(1, count):
        second = min(second, max(scores[place], scores[first]))
        first = place if scores[place] < scores[first] else first
    j = rivals[first]
    ceiling = scores[first] + 2 * share * (errors[j, 0] + errors[j, 1] * norm)
    return j, ceiling, second - ceiling
