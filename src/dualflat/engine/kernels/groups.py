"""Sums by label, for which a product with a one-hot table would do k times the work."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes

_labels = reads(1, np.int32)


@kernel(reads(2), reads(1), reads(1), _labels, _labels, writes(3))
def move_rows(x: Array, origin: Array, weights: Array, old: Array, new: Array, sums: Array) -> None:
    """Move each weighted (1, x − origin) from sums[0, old] to sums[0, new]. Either may be empty.

    sums[1] adds up the sizes of what is taken away.
    """
    for i in range(len(x)):
        weight = weights[i]
        if weight == 0:
            continue
        if len(new):
            to = np.uint32(new[i])
            sums[0, to, 0] += weight
            for a in range(x.shape[1]):
                sums[0, to, 1 + a] += weight * (x[i, a] - origin[a])
        if len(old):
            away = np.uint32(old[i])
            sums[0, away, 0] -= weight
            sums[1, away, 0] += weight
            for a in range(x.shape[1]):
                term = weight * (x[i, a] - origin[a])
                sums[0, away, 1 + a] -= term
                sums[1, away, 1 + a] += abs(term)


@kernel(reads(3), reads(1), writes(3), writes(1, np.bool_))
def add_change(change: Array, resolution: Array, sums: Array, worn: Array) -> bool:
    """sums += change. Where most of a sum has been taken away again, what is left is rounding:
    mark those groups as worn, and return whether there are any."""
    found = False
    for j in range(len(worn)):
        count, is_worn = abs(sums[0, j, 0] + change[0, j, 0]), False
        for a in range(sums.shape[2]):
            sums[0, j, a] += change[0, j, a]
            sums[1, j, a] += change[1, j, a]
            is_worn |= 1e-5 * sums[1, j, a] > abs(sums[0, j, a]) + count * resolution[a]
        worn[j], found = is_worn, found or is_worn
    return found
