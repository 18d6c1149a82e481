"""Kernels that list, for each query, every stored row that could be among its nearest.

Divergences are known only between a lower and an upper bound. A query's `limit` is the k-th least
upper bound so far, kept at the top of a heap, and its list holds the rows whose lower bound is not
above it. With a heap of no size the limit stays put, as a radius. A count of −1 is a full list.
"""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import either_precision, helper, reads, writes

_int, _float = np.int64, np.float64
_LISTS = writes(1), writes(2), writes(2, _int), writes(2), writes(1, _int)
_STRIDE = 64


@helper
def offer(
    row: int,
    lower: float,
    upper: float,
    limit: float,
    count: int,
    heap: Array,
    found: Array,
    lowers: Array,
) -> tuple[float, int]:
    """Put a row on one query's list. Returns its new limit and count."""
    if count == len(found):
        count = 0
        for entry in range(len(found)):
            found[count], lowers[count] = found[entry], lowers[entry]
            count += not lowers[entry] > limit
        if 4 * count > 3 * len(found):
            return -np.inf, -1
    found[count], lowers[count] = row, lower
    if len(heap) and upper < heap[0]:
        parent, child = 0, 1
        while child < len(heap):
            child += child + 1 < len(heap) and heap[child + 1] > heap[child]
            if heap[child] <= upper:
                break
            heap[parent], parent, child = heap[child], child, 2 * child + 1
        heap[parent] = upper
        limit = min(limit, heap[0])
    return limit, count + 1


@either_precision(
    lambda real: (reads(2, real), _int, reads(1), reads(2), _float, _float, _float, *_LISTS)
)
def collect(
    table: Array,
    first: int,
    norms: Array,
    errors: Array,
    relative: float,
    finite: float,
    slop: float,
    limits: Array,
    heaps: Array,
    found: Array,
    lowers: Array,
    counts: Array,
) -> None:
    """Offer a table of lower bounds, whose columns are the stored rows from `first` on.

    An upper bound is more by 2·errors·(1, norm) and by a share of the value, and past `finite` by
    `slop` too.
    """
    rounded = np.empty(1, table.dtype)
    for i in range(len(table)):
        limit, count, values = limits[i], counts[i], table[i]
        heap, rows, bounds = heaps[i], found[i], lowers[i]
        rounded[0] = limit
        bar = rounded[0]
        for start in range(0, len(values), _STRIDE):
            if start + _STRIDE <= len(values):
                passed = False
                for j in range(_STRIDE):
                    passed |= not values[np.uint64(start + j)] > bar
                if not passed:
                    continue
            for j in range(start, min(start + _STRIDE, len(values))):
                lower = values[np.uint64(j)]
                if not lower > bar and count >= 0:
                    row = first + j
                    upper = lower + 2 * (errors[row, 0] + errors[row, 1] * norms[i])
                    upper += relative * abs(lower) + (slop if lower > finite else 0.0)
                    limit, count = offer(row, lower, upper, limit, count, heap, rows, bounds)
                    rounded[0] = limit
                    bar = rounded[0]
        limits[i], counts[i] = limit, count
