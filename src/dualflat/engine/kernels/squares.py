"""The nearest of a few Euclidean centres, by the formula itself, which needs nothing set up."""

import numpy as np
from numba import types

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes

_TILE = 64


@kernel(reads(2), reads(2), writes(1, types.int32), writes(1))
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
                second[i] = loser if loser < second[i] else second[i]
                own[i], best[i] = (value, np.int32(j)) if value < leader else (leader, best[i])
        for i in range(n):
            best[i] = best[i] if second[i] > own[i] * (1 + 1e-12) + 1e-290 else -1
