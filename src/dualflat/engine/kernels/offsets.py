"""What turns a matrix product into a table of divergences."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes


@kernel(writes(2), np.float64, reads(2), reads(2), writes(2, np.bool_))
def add_offsets(table: Array, factor: float, left: Array, right: Array, doubtful: Array) -> None:
    """table ← factor·table + a_i + b_j, for sides of three rows: offsets, their errors, and a
    factor of the product's error. An entry that does not pass its errors is doubtful, as is NaN."""
    for i in range(np.uint64(len(table))):
        offset, error, norm = left[0, i], left[1, i], left[2, i]
        for j in range(np.uint64(table.shape[1])):
            table[i, j] = value = factor * table[i, j] + offset + right[0, j]
            doubtful[i, j] = not value > error + right[1, j] + norm * right[2, j]
