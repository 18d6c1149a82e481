"""A product of two sparse tables."""

import numpy as np
from numba import types

from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.compiled import kernel, reads, writes

_int = types.int64


def parts_of(table: Matrix) -> tuple[Array, Array, Array]:
    """A CSR or CSC table, as kernels take it."""
    return (
        np.ascontiguousarray(table.data),
        table.indices.astype(np.int64),
        table.indptr.astype(np.int64),
    )


@kernel(
    reads(1), reads(1, _int), reads(1, _int), reads(1), reads(1, _int), reads(1, _int), writes(2)
)
def add_sparse_products(
    values: Array,
    columns: Array,
    starts: Array,
    other_values: Array,
    other_rows: Array,
    other_starts: Array,
    table: Array,
) -> None:
    """table += A·Bᵀ, for CSR A and CSC B. SciPy's product would build a sparse result first."""
    for i in range(len(table)):
        for entry in range(starts[i], starts[i + 1]):
            value, column = values[entry], columns[entry]
            for other in range(
                np.uint64(other_starts[column]), np.uint64(other_starts[column + 1])
            ):
                table[i, np.uint64(other_rows[other])] += value * other_values[other]
