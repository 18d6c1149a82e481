"""Kernels for a k-d tree under a separable Bregman divergence. Node i has children 2i and 2i + 1.

Each coordinate u comes with the slope s and height h of f above its tangent at some origin. Then
B(x : c) = h_x − h_c − (x − c)·s_c, and no kernel needs to know f.
"""

import numpy as np

from dualflat.engine.kernels.shortlist import offer
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_int, _label, _float = np.int64, np.int32, np.float64
_HEIGHT_ERROR, _SLOPE_ERROR = 1e-12, 1e-14
_PIECE = 256


@kernel(reads(2), reads(1, _int), reads(1), writes(1, _label))
def route(u: Array, axes: Array, cuts: Array, leaves: Array) -> None:
    """Send each row down to its leaf, many at a time so that their steps overlap."""
    for start in range(0, len(u), _PIECE):
        nodes, rows = leaves[start : start + _PIECE], u[start : start + _PIECE]
        nodes[:] = 1
        while nodes[0] < len(cuts):
            for i in range(len(nodes)):
                node = np.uint32(nodes[i])
                nodes[i] = 2 * nodes[i] + (rows[i, np.uint64(axes[node])] > cuts[node])
        for i in range(len(nodes)):
            nodes[i] -= len(cuts)


@kernel(reads(1, _label), writes(1, _int), writes(1, _int))
def sort_by_leaf(leaves: Array, starts: Array, order: Array) -> None:
    """A counting sort. `starts` comes as zeros, two more than the leaves."""
    for leaf in leaves:
        starts[leaf + 2] += 1
    for leaf in range(2, len(starts)):
        starts[leaf] += starts[leaf - 1]
    for i in range(len(leaves)):
        order[starts[leaves[i] + 1]] = i
        starts[leaves[i] + 1] += 1


@helper
def _box_bound(query: Array, box: Array, blur: Array, right: float, left: float) -> float:
    """The least divergence to any point of a box, which is to the query clamped into it."""
    total = 0.0
    for a in range(query.shape[1]):
        face = 0 if query[0, a] < box[0, 0, a] else 1
        if face == 0 or query[0, a] > box[1, 0, a]:
            gap, own, other = query[0, a] - box[face, 0, a], query[1, a], box[face, 1, a]
            total += (right - left) * (query[2, a] - box[face, 2, a])
            total += gap * (left * own - right * other)
            total -= _HEIGHT_ERROR * abs(right - left) * (query[2, a] + box[face, 2, a])
            total -= _SLOPE_ERROR * abs(gap) * (left * abs(own) + right * abs(other) + blur[a])
    return total


@kernel(
    reads(3),
    reads(4),
    reads(1, _int),
    reads(1, _int),
    reads(2),
    reads(2),
    reads(1),
    reads(1),
    _float,
    _float,
    _float,
    writes(1),
    writes(2),
    writes(2, _int),
    writes(2),
    writes(1, _int),
)
def search(
    queries: Array,
    boxes: Array,
    starts: Array,
    order: Array,
    u: Array,
    slopes: Array,
    heights: Array,
    blur: Array,
    right: float,
    left: float,
    stretch: float,
    limits: Array,
    heaps: Array,
    found: Array,
    lowers: Array,
    counts: Array,
) -> None:
    """Shortlist under right·B(query : row) + left·B(row : query), or up to `stretch` times that.

    A query is (u, s, h) by coordinate, and a box two of those. `u` and `slopes` are columns × rows
    in leaf order. `blur` is the size of the slopes that were taken away at the origin.
    """
    n_leaves = len(boxes) // 2
    nodes, bounds = np.empty(128, np.int64), np.empty(128)
    values, errors = np.empty(_PIECE), np.empty(_PIECE)
    for i in range(len(queries)):
        query, limit, count, height = queries[i], limits[i], 0, 0.0
        heap, rows, row_bounds = heaps[i], found[i], lowers[i]
        for a in range(len(u)):
            height += query[2, a]
        nodes[0], bounds[0], depth = 1, -np.inf, 1
        while depth and count >= 0:
            depth -= 1
            node = nodes[depth]
            if bounds[depth] > limit:
                continue
            if node < n_leaves:
                first = _box_bound(query, boxes[2 * node], blur, right, left)
                second = _box_bound(query, boxes[2 * node + 1], blur, right, left)
                swap = first < second
                nodes[depth], bounds[depth] = 2 * node + swap, second if swap else first
                nodes[depth + 1], bounds[depth + 1] = 2 * node + 1 - swap, first if swap else second
                depth += 2
                continue
            stop = starts[node - n_leaves + 1]
            for start in range(starts[node - n_leaves], stop, _PIECE):
                n, base = min(_PIECE, stop - start), np.uint64(start)
                for j in range(np.uint64(n)):
                    values[j] = (right - left) * (height - heights[base + j])
                    errors[j] = _HEIGHT_ERROR * abs(right - left) * (height + heights[base + j])
                for a in range(len(u)):
                    x, own = query[0, a], left * query[1, a]
                    size = abs(own) + blur[a]
                    for j in range(np.uint64(n)):
                        gap, other = x - u[a, base + j], right * slopes[a, base + j]
                        values[j] += gap * (own - other)
                        errors[j] += _SLOPE_ERROR * abs(gap) * (size + abs(other))
                for j in range(n):
                    lower = values[j] - errors[j]
                    if not lower > limit and count >= 0:
                        upper = (values[j] + errors[j]) * stretch
                        limit, count = offer(
                            order[start + j], lower, upper, limit, count, heap, rows, row_bounds
                        )
        limits[i], counts[i] = limit, count
