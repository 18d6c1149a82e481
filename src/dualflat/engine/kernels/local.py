"""The scatter of a query's nearest rows, for nested neighbourhoods and several ridges at once.

For the first k rows, with mean x̄ and scatter S, and for D = S + bI, these kernels give
log det(D / b) and (x − x̄)ᵀD⁻¹(x − x̄), as terms[0] and terms[1], each ridges × sizes.
"""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes
from dualflat.numeric.lanes import log

_int = np.int64
_FLOOR = 1e-14  # a ridge below this share of the scatter is lost to rounding


@helper
def _from_products(products: Array, sizes: Array, ridges: Array, terms: Array) -> None:
    """From the products of the rows less the query, YYᵀ. With I + YYᵀ/b = LLᵀ, the leading blocks
    of L serve every size. A border of ones makes the last row of the factor L⁻¹1."""
    n, matrix = len(products), np.empty((len(products) + 1, len(products) + 1))
    for r in range(len(ridges)):
        scale = 1 / ridges[r]
        for a in range(n):
            for c in range(n):
                matrix[a, c] = products[a, c] * scale
            matrix[a, a] += 1 + _FLOOR * n * matrix[a, a]
            matrix[a, n] = matrix[n, a] = 1.0
        matrix[n, n] = 2.0 * n
        root, log_det, total, done = np.linalg.cholesky(matrix), 0.0, 0.0, 0
        for s in range(len(sizes)):
            for a in range(done, sizes[s]):
                log_det, total = log_det + 2 * math.log(root[a, a]), total + root[n, a] ** 2
            done = sizes[s]
            terms[0, r, s] = log_det + math.log(total / done)
            terms[1, r, s] = max(1 / total - 1 / done, 0.0)


@helper
def _from_scatters(y: Array, sizes: Array, ridges: Array, terms: Array) -> None:
    """The same from d × d matrices, which are factorised side by side so that it vectorises."""
    d, lanes = y.shape[1], len(ridges) * len(sizes)
    work = np.empty((d + 1, d + 1, lanes))  # D, bordered by x̄ − x
    first, second, done = np.zeros(d), np.zeros((d, d)), 0
    for s in range(len(sizes)):
        for i in range(done, sizes[s]):
            for a in range(d):
                first[a] += y[i, a] - y[0, a]
        if sizes[s] > done:
            more = y[done : sizes[s]] - y[0]
            second += np.dot(more.T, more)
        done = sizes[s]
        for a in range(d):
            for c in range(a + 1):
                entry = second[a, c] - first[a] * first[c] / done
                for r in range(len(ridges)):
                    work[a, c, s * len(ridges) + r] = entry
            for r in range(len(ridges)):
                work[a, a, s * len(ridges) + r] += ridges[r] + _FLOOR * d * second[a, a]
                work[d, a, s * len(ridges) + r] = y[0, a] + first[a] / done
    work[d, d] = 0.0
    inverse, log_dets = np.empty(lanes), np.zeros(lanes)
    for a in range(d):
        for j in range(lanes):
            inverse[j] = 1 / work[a, a, j]
            log_dets[j] += log(work[a, a, j])
        for b in range(a + 1, d + 1):
            for c in range(a + 1, b + 1):
                for j in range(lanes):
                    work[b, c, j] -= work[b, a, j] * inverse[j] * work[c, a, j]
    for s in range(len(sizes)):
        for r in range(len(ridges)):
            terms[0, r, s] = log_dets[s * len(ridges) + r] - d * math.log(ridges[r])
            terms[1, r, s] = -work[d, d, s * len(ridges) + r]


@kernel(reads(3), reads(1, _int), reads(1), writes(4))
def scatter_terms(gaps: Array, sizes: Array, ridges: Array, terms: Array) -> None:
    """`gaps` is queries × neighbours × columns: each neighbour less its query, nearest first."""
    for i in range(len(gaps)):
        if 5 * gaps.shape[2] <= 2 * gaps.shape[1]:
            _from_scatters(gaps[i], sizes, ridges, terms[i])
        else:
            _from_products(np.dot(gaps[i], gaps[i].T), sizes, ridges, terms[i])


@kernel(reads(2), reads(2), reads(1), reads(2, _int), reads(1, _int), reads(1), writes(4))
def scatter_terms_by_gram(
    gram: Array,
    cross: Array,
    squares: Array,
    near: Array,
    sizes: Array,
    ridges: Array,
    terms: Array,
) -> None:
    """The same from the rows' products with each other and with the queries, at no cost per column.

    `squares` has the queries' products with themselves, and `near` the neighbours' numbers.
    """
    n = near.shape[1]
    products, halves = np.empty((n, n)), np.empty(n)
    for i in range(len(near)):
        for a in range(n):
            halves[a] = cross[i, near[i, a]] - squares[i] / 2
        for a in range(n):
            row = gram[near[i, a]]
            for c in range(n):
                products[a, c] = row[np.uint64(near[i, c])] - (halves[a] + halves[c])
            products[a, a] += _FLOOR * n * (row[near[i, a]] + squares[i])
        _from_products(products, sizes, ridges, terms[i])
