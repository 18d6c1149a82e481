"""Kernels that take each component about its own centre.

They lose no digits to a distant origin, and they skip responsibilities that are 0.
"""

from functools import singledispatch

import numpy as np

from dualflat.engine.kernels.buffers import aligned, shaped
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_TILE = 120  # rows at a time
_int = np.int64


@helper
def _transpose(x: Array, out: Array) -> None:
    for a in range(x.shape[1]):
        for i in range(x.shape[0]):
            out[a, i] = x[i, a]


@helper
def _nonzero(shares: Array, found: Array) -> int:
    count = 0
    for i in range(len(shares)):
        found[count] = i
        count += shares[i] != 0
    return count


@singledispatch
@kernel(reads(2), reads(1, _int), reads(2), reads(2), reads(1), writes(2))
def score_diagonal(
    x: Array, which: Array, centres: Array, whiteners: Array, bias: Array, table: Array
) -> None:
    """table[j] = b_j − ½‖w_j ∘ (x − c_j)‖², for each j in `which`."""
    d = x.shape[1]
    buffer, squares = aligned(d * _TILE), np.empty(_TILE)
    for start in range(0, len(x), _TILE):
        n = min(_TILE, len(x) - start)
        columns = shaped(buffer, d, n)
        _transpose(x[start : start + n], columns)
        for j in which:
            for i in range(n):
                squares[i] = 0.0
            for a in range(d):
                centre, scale = centres[j, a], whiteners[j, a]
                for i in range(n):
                    z = (columns[a, i] - centre) * scale
                    squares[i] += z * z
            out = table[j, start : start + n]
            for i in range(n):
                out[i] = bias[j] - 0.5 * squares[i]


@singledispatch
@kernel(reads(2), reads(1, _int), reads(2), reads(2), _int, reads(1), writes(2))
def score_triangular(
    x: Array, which: Array, centres: Array, panels: Array, height: int, bias: Array, table: Array
) -> None:
    """table[j] = b_j − ½‖W_j (x − c_j)‖², for each j in `which` and lower triangular W_j.

    `panels[j]` holds W_j in bands of `height` rows, each cut off where its zeros start.
    """
    d = x.shape[1]
    tile = _TILE if d <= 128 else 3 * _TILE
    column_buffer, gap_buffer = aligned(d * tile), aligned(d * tile)
    band_buffer, squares = aligned(height * tile), np.empty(tile)
    for start in range(0, len(x), tile):
        n = min(tile, len(x) - start)
        columns, gaps = shaped(column_buffer, d, n), shaped(gap_buffer, d, n)
        _transpose(x[start : start + n], columns)
        for j in which:
            for i in range(n):
                squares[i] = 0.0
            used = 0
            for top in range(0, d, height):
                bottom = min(top + height, d)
                for a in range(top, bottom):
                    centre = centres[j, a]
                    for i in range(n):
                        gaps[a, i] = columns[a, i] - centre
                size = (bottom - top) * bottom
                panel = panels[j, used : used + size].reshape((bottom - top, bottom))
                band = shaped(band_buffer, bottom - top, n)
                np.dot(panel, gaps[:bottom], band)
                for a in range(bottom - top):
                    for i in range(n):
                        squares[i] += band[a, i] * band[a, i]
                used += size
            out = table[j, start : start + n]
            for i in range(n):
                out[i] = bias[j] - 0.5 * squares[i]


@singledispatch
@kernel(reads(2), reads(1, _int), reads(2), reads(2), writes(2))
def sum_columns(x: Array, which: Array, centres: Array, table: Array, sums: Array) -> None:
    """sums[j] = Σ_i table[j, i]·(1, u, and u² if there is room), with u = x_i − c_j."""
    d = x.shape[1]
    found = np.empty(len(x) + 1, np.int64)
    for j in which:
        centre, first, second = centres[j], sums[j, 1 : 1 + d], sums[j, 1 + d :]
        sums[j] = 0.0
        for i in found[: _nonzero(table[j], found)]:
            row, share = x[i], table[j, i]
            sums[j, 0] += share
            if len(second):
                for a in range(d):
                    gap = row[a] - centre[a]
                    first[a] += share * gap
                    second[a] += share * gap * gap
            else:
                for a in range(d):
                    first[a] += share * (row[a] - centre[a])


@singledispatch
@kernel(reads(2), reads(1, _int), reads(2), reads(2), writes(2))
def sum_products(x: Array, which: Array, centres: Array, table: Array, sums: Array) -> None:
    """sums[j] = Σ_i table[j, i]·(1, u, the triangle of u uᵀ), with u = x_i − c_j."""
    d = x.shape[1]
    tile = _TILE if d <= 128 else 4 * _TILE
    found = np.empty(len(x) + 1, np.int64)
    gaps, weighted = np.empty((tile, d)), np.empty((tile, d))
    products = np.empty((d, d))
    for j in which:
        centre, first = centres[j], sums[j, 1 : 1 + d]
        sums[j] = 0.0
        count = _nonzero(table[j], found)
        for start in range(0, count, tile):
            n = min(tile, count - start)
            for i in range(n):
                row, share = x[found[start + i]], table[j, found[start + i]]
                sums[j, 0] += share
                for a in range(d):
                    gaps[i, a] = gap = row[a] - centre[a]
                    weighted[i, a] = share * gap
                    first[a] += share * gap
            np.dot(weighted[:n].T, gaps[:n], products)
            position = 1 + d
            for a in range(d):
                out, source = sums[j, position : position + d - a], products[a, a:]
                for b in range(d - a):
                    out[b] += source[b]
                position += d - a
