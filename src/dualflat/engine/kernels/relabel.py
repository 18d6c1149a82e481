"""The k-means assignment, on the rows and centres of `screen`."""

import math

import numpy as np

from dualflat.engine.kernels.buffers import aligned_single, shaped
from dualflat.engine.kernels.rivals import two_least
from dualflat.engine.kernels.squares import squared_gap
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_label, _single = np.int32, np.float32
_TILE = 256
_CHUNK = 4096
_NARROW = 10
_ROUNDED_DOWN = np.float32(0.999999)


@kernel(reads(2), reads(2), reads(2), writes(2, _single))
def find_drifts(centres: Array, last: Array, errors: Array, drifts: Array) -> bool:
    """A score moves by at most Δb + ‖t‖·‖Δθ‖, and a lead by that of two centres.

    Returns whether all is known.
    """
    k, m = len(centres), centres.shape[1] - 2
    fall, farthest, bias_error, slope_error = np.inf, 0.0, 0.0, 0.0
    sizes = np.empty(k)
    for j in range(k):
        sizes[j] = squared_gap(centres, j, last, j, m)
        fall, farthest = min(fall, centres[j, m] - last[j, m]), max(farthest, sizes[j])
        bias_error, slope_error = bias_error + errors[j, 0], slope_error + errors[j, 1]
    for j in range(k):
        drifts[j, 0] = 1.001 * (centres[j, m] - last[j, m] - fall) + 1e-4 * bias_error
        drifts[j, 1] = 1.001 * (math.sqrt(sizes[j]) + math.sqrt(farthest)) + 1e-4 * slope_error
    return not math.isnan(bias_error + slope_error)


@helper
def due_rows(
    start: int, stop: int, norms: Array, drifts: Array, labels: Array, margins: Array, due: Array
) -> int:
    """Take the drifts from some rows' leads, and list the rows that are left with none."""
    count = 0
    for i in range(np.uint64(start), np.uint64(stop)):
        own = np.uint32(labels[i])
        margins[i] = margins[i] * _ROUNDED_DOWN - (drifts[own, 0] + drifts[own, 1] * norms[i])
    for i in range(np.uint64(start), np.uint64(stop)):
        due[np.uint64(count)] = i
        count += not margins[i] > 0
    return count


@helper
def score_listed(centres: Array, rows: Array, which: Array, buffer: Array, table: Array) -> None:
    """table = centres · rows[which]ᵀ, for rising `which`. Consecutive rows are not copied."""
    n, width = len(which), rows.shape[1]
    if which[n - 1] - which[0] == n - 1:
        np.dot(centres, rows[which[0] : which[0] + n].T, table)
        return
    tile = shaped(buffer, n, width)
    for i in range(n):
        row = np.uint64(which[i])
        for a in range(width):
            tile[i, a] = rows[row, a]
    np.dot(centres, tile.T, table)


RELABEL_TYPES = (
    reads(2, _single),
    reads(1, _single),
    reads(2, _single),
    reads(2),
    reads(2, _single),
    writes(1, _label),
    writes(1, _single),
    writes(2, _label),
)


@kernel(*RELABEL_TYPES)
def relabel(
    rows: Array,
    norms: Array,
    centres: Array,
    errors: Array,
    drifts: Array,
    labels: Array,
    margins: Array,
    moves: Array,
) -> tuple[int, int]:
    """Give each row its centre of least score, or −1 if rounding leaves that in doubt.

    `margins` are lower bounds on each row's lead over its other centres. Since they were found,
    a lead has shrunk by at most drifts[label]·(1, ‖t‖); a row that still has one is not scored.
    `moves` lists the rows that change, and their old labels. Returns how many, and how many are −1.
    """
    k, width = centres.shape
    row_buffer, table_buffer = aligned_single(_TILE * width), aligned_single(_TILE * k)
    least, second = aligned_single(_TILE), aligned_single(_TILE)
    best, due = np.empty(_TILE, np.int32), np.empty(_CHUNK + _TILE + 1, np.int64)
    waiting, moved, doubtful = 0, 0, 0
    # OpenBLAS does not pack its operands for a result of up to 1200 entries.
    height = min(_TILE, 1200 // k // 16 * 16) if width > _NARROW and k <= 25 else _TILE
    for start in range(0, len(rows), _CHUNK):
        stop = min(start + _CHUNK, len(rows))
        waiting += due_rows(start, stop, norms, drifts, labels, margins, due[waiting:])
        done = 0
        while waiting - done >= (1 if stop == len(rows) else height):
            n = min(height, waiting - done)
            which, table = due[done : done + n], shaped(table_buffer, k, n)
            if width <= _NARROW:  # BLAS is slow to transpose short rows
                columns = shaped(row_buffer, width, n)
                for a in range(width):
                    for i in range(n):
                        columns[a, i] = rows[np.uint64(which[i]), a]
                np.dot(centres, columns, table)
            else:
                score_listed(centres, rows, which, row_buffer, table)
            two_least(table, least, second, best)
            for i in range(n):
                row, own = np.uint64(which[i]), np.uint32(best[i])
                margin = second[i] - (least[i] + 2 * (errors[own, 0] + errors[own, 1] * norms[row]))
                label = best[i] if margin > 0 else -1
                moves[0, np.uint64(moved)], moves[1, np.uint64(moved)] = row, labels[row]
                moved, doubtful = moved + (label != labels[row]), doubtful + (label < 0)
                margins[row], labels[row] = margin, label
            done += n
        waiting -= done
        for i in range(waiting):
            due[i] = due[done + i]
    return moved, doubtful


@kernel(reads(2), reads(1), reads(2, _single), reads(1), writes(2))
def sum_by_best(x: Array, origin: Array, theta: Array, weights: Array, sums: Array) -> float:
    """A hard sweep in float32, for streams, where a near tie may go either way. Sums are exact.

    Returns the weighted total of each row's least score, θ·(1, x − origin).
    """
    (k, width), total = theta.shape, 0.0
    row_buffer, table_buffer = aligned_single(_TILE * width), aligned_single(_TILE * k)
    least, second, best = aligned_single(_TILE), aligned_single(_TILE), np.empty(_TILE, np.int32)
    height = min(_TILE, 1200 // k // 16 * 16) if k <= 25 else _TILE
    for start in range(0, len(x), height):
        n = min(height, len(x) - start)
        tile, table = shaped(row_buffer, n, width), shaped(table_buffer, k, n)
        for i in range(n):
            row, into = x[start + i], tile[i, 1:]
            tile[i, 0] = 1
            for a in range(width - 1):
                into[a] = row[a] - origin[a]
        np.dot(theta, tile.T, table)
        two_least(table, least, second, best)
        for i in range(n):
            row, weight, own = x[start + i], weights[start + i], sums[np.uint32(best[i]), 1:]
            sums[np.uint32(best[i]), 0] += weight
            total += weight * least[i]
            for a in range(width - 1):
                own[a] += weight * (row[a] - origin[a])
    return total
