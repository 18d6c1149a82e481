"""Newton's method for a multinomial logit in (1, z)."""

from functools import singledispatch

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes

_TILE = 256  # rows, so that their products stay in cache


@singledispatch
@kernel(reads(2), reads(2), reads(1), writes(2))
def curvature(z: Array, chances: Array, weights: Array, out: Array) -> None:
    """out[(j, l), (a, b)] = Σ weight · π_j π_l · u_a u_b with u = (1, z), for j < l and a ≤ b."""
    (k, n), m = chances.shape, z.shape[1] + 1
    for start in range(0, n, _TILE):
        size = min(_TILE, n - start)
        pairs, products = np.empty((out.shape[0], size)), np.empty((out.shape[1], size))
        products[0], place = 1.0, 0
        for a in range(1, m):
            for i in range(size):
                products[a, i] = z[start + i, a - 1]
        for j in range(k):
            for other in range(j + 1, k):
                first, second, w = chances[j, start:], chances[other, start:], weights[start:]
                for i in range(size):
                    pairs[place, i] = w[i] * first[i] * second[i]
                place += 1
        place = m
        for a in range(1, m):
            for b in range(a, m):
                for i in range(size):
                    products[place, i] = products[a, i] * products[b, i]
                place += 1
        out += pairs @ products.T
