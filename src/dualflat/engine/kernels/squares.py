"""Squared Euclidean distances by the formula itself, which needs nothing set up."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import either_precision, inlined, kernel, reads, summing, writes

_TILE = 64


@kernel(reads(2), reads(2), writes(1, np.int32), writes(1))
def nearest_by_squares(x: Array, centres: Array, labels: Array, least: Array) -> None:
    """Each row's least ‖x − c‖² and its centre, or −1 if rounding could have chosen another."""
    k, d = centres.shape
    columns, squares, second = np.empty((d, _TILE)), np.empty(_TILE), np.empty(_TILE)
    for start in range(0, len(x), _TILE):
        rows, best, own = x[start : start + _TILE], labels[start:], least[start:]
        n = np.uint64(len(rows))
        for a in range(d):
            for i in range(n):
                columns[a, i] = rows[i, a]
        for i in range(n):
            own[i], second[i], best[i] = np.inf, np.inf, 0
        for j in range(k):
            squares[:] = 0
            for a in range(d):
                centre = centres[j, a]
                for i in range(n):
                    squares[i] += (columns[a, i] - centre) ** 2
            for i in range(n):
                value, leader = squares[i], own[i]
                loser = value if value > leader else leader
                second[i] = np.fmin(loser, second[i])
                own[i], best[i] = np.fmin(value, leader), np.int32(j) if value < leader else best[i]
        for i in range(n):
            best[i] = best[i] if second[i] > own[i] * (1 + 1e-12) + 1e-290 else -1


@inlined
def _gap(x: float, c: float) -> float:
    """Kept outside the sum, where leave to regroup could expand the square and cancel."""
    return np.float64(x) - c


@summing
def squared_gap(x: Array, i: int, c: Array, j: int, width: int) -> float:
    """‖x[i] − c[j]‖², over the first `width` columns."""
    total = 0.0
    for a in range(width):
        total += _gap(x[i, a], c[j, a]) ** 2
    return total


@either_precision(
    lambda real: (reads(2, real), reads(1, np.int64), reads(2), reads(1, np.int64), writes(1))
)
def pair_squares(x: Array, i: Array, c: Array, j: Array, out: Array) -> None:
    """out = ‖x[i] − c[j]‖², with no copy of either."""
    for pair in range(len(out)):
        out[pair] = squared_gap(x, i[pair], c, j[pair], x.shape[1])


@inlined
def _scaled_gap(x: float, length: float, origin: float) -> float:
    return x / length - origin


@summing
def _shift_row(row: Array, length: float, origin: Array, out: Array) -> float:
    total = 0.0
    if length == 1:
        for a in range(len(out)):
            out[a] = gap = _gap(row[a], origin[a])
            total += gap * gap
    else:
        for a in range(len(out)):
            out[a] = gap = _scaled_gap(row[a], length, origin[a])
            total += gap * gap
    return total


@kernel(reads(2), reads(1), reads(1), np.int64, writes(2), writes(1))
def shift_strip(
    x: Array, lengths: Array, origin: Array, start: int, out: Array, squares: Array
) -> None:
    """out = x / lengths − origin, in the columns from `start` on. `squares` gains each row's."""
    for i in range(len(x)):
        squares[i] += _shift_row(x[i, start:], lengths[i], origin[start:], out[i])


@summing
def _scaled_squares(x: Array, length: float, y: Array, other: float) -> float:
    total = 0.0
    for a in range(len(x)):
        total += _scaled_gap(x[a], length, _scaled_gap(y[a], other, 0.0)) ** 2
    return total


@kernel(*(reads(2), reads(1), reads(1, np.int64)) * 2, writes(1))
def scaled_pair_squares(
    x: Array, lengths: Array, i: Array, y: Array, others: Array, j: Array, out: Array
) -> None:
    """`pair_squares` of rows over their lengths."""
    for pair in range(len(out)):
        out[pair] = _scaled_squares(x[i[pair]], lengths[i[pair]], y[j[pair]], others[j[pair]])
