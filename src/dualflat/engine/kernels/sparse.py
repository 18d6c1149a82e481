"""Products and sums over the entries of sparse tables."""

from typing import Any

import numpy as np

from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.compiled import inlined, kernel, reads, writes

CSR = reads(1), reads(1, np.int32), reads(1, np.int64)  # the types of `parts_of`
_labels = reads(1, np.int32)


def parts_of(table: Matrix) -> tuple[Array, Array, Array]:
    """A CSR or CSC table, as kernels take it."""
    return (
        np.ascontiguousarray(table.data),
        np.ascontiguousarray(table.indices, np.int32),
        np.ascontiguousarray(table.indptr, np.int64),
    )


@kernel(*CSR, *CSR, writes(2))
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


def padded(theta: Array) -> Array:
    """θᵀ, in rows of whole vectors."""
    slopes = np.zeros((theta.shape[1], len(theta) + -len(theta) % 4))
    slopes[:, : len(theta)] = theta.T
    return slopes


@inlined
def _times(values: Array, columns: Array, first: Any, end: Any, slopes: Array, out: Array) -> float:
    """out = a row's entries times `slopes`, four at a time. Returns the sum of their sizes."""
    one, norm = np.uint64(1), 0.0
    last = np.uint64(end) - one
    out[:] = 0
    for p in range(np.uint64(first), np.uint64(end), np.uint64(4)):
        q, r, s = min(p + one, last), min(p + one + one, last), min(p + np.uint64(3), last)
        w, x, y, z = values[p], values[q] * (q > p), values[r] * (r > q), values[s] * (s > r)
        a, b = slopes[np.uint32(columns[p])], slopes[np.uint32(columns[q])]
        c, d = slopes[np.uint32(columns[r])], slopes[np.uint32(columns[s])]
        norm += abs(w) + abs(x) + abs(y) + abs(z)
        for j in range(np.uint64(len(out))):
            out[j] += w * a[j] + x * b[j] + y * c[j] + z * d[j]
    return norm


@kernel(*CSR, reads(2), writes(2))
def multiply_rows(
    values: Array, columns: Array, starts: Array, slopes: Array, table: Array
) -> None:
    """table = A·slopes"""
    for i in range(len(table)):
        _times(values, columns, starts[i], starts[i + 1], slopes, table[i])


@kernel(*CSR, reads(2), reads(1), reads(2), writes(2), writes(1), writes(1, np.int32))
def score_rows(
    values: Array,
    columns: Array,
    starts: Array,
    slopes: Array,
    bias: Array,
    errors: Array,
    lower: Array,
    norms: Array,
    labels: Array,
) -> None:
    """lower[i, j] = b_j − ⟨x_i, θ_j⟩ − errors_j·(1, ‖x_i‖₁), for `padded` slopes.

    A label is the row's least, or −1 if the errors leave that in doubt.
    """
    products = np.empty(slopes.shape[1])
    for i in range(len(lower)):
        norms[i] = norm = _times(values, columns, starts[i], starts[i + 1], slopes, products)
        least, second, best, total = np.inf, np.inf, 0, 0.0
        for j in range(len(bias)):
            lower[i, j] = value = bias[j] - products[j] - (errors[j, 0] + errors[j, 1] * norm)
            loser = value if value > least else least
            second, total = loser if loser < second else second, total + value
            least, best = (value, j) if value < least else (least, best)
        is_clear = second > least + 2 * (errors[best, 0] + errors[best, 1] * norm)
        labels[i] = best if is_clear and abs(total) < np.inf else -1


@kernel(*CSR, reads(2), np.float64, reads(1), _labels, writes(1), writes(1))
def score_own(
    values: Array,
    columns: Array,
    starts: Array,
    theta: Array,
    origin: float,
    bias: Array,
    labels: Array,
    scores: Array,
    sizes: Array,
) -> None:
    """b_j − ⟨x_i, θ_j⟩ for each row's own label j, and the size of its terms. θ was rounded before
    an `origin` was taken from it."""
    for i in range(len(labels)):
        own, score = theta[labels[i]], bias[labels[i]]
        size = abs(score)
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            term = values[entry] * own[np.uint32(columns[entry])]
            score, size = score - term, size + abs(term) + abs(values[entry] * origin)
        scores[i], sizes[i] = score, size


@kernel(*CSR, reads(1), _labels, writes(2))
def add_sparse_rows(
    values: Array, columns: Array, starts: Array, weights: Array, labels: Array, sums: Array
) -> None:
    """sums[label] += weight·(1, x)"""
    for i in range(len(labels)):
        weight, own = weights[i], sums[labels[i], 1:]
        if weight != 0:
            sums[labels[i], 0] += weight
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                own[np.uint32(columns[entry])] += weight * values[entry]
