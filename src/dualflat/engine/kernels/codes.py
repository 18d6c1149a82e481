"""Columns of codes, whose statistic is an indicator of each code but 0. Looking a code up costs the
same however many there are."""

from functools import singledispatch

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes


@singledispatch
@kernel(reads(2), reads(2), writes(2))
def score(x: Array, theta: Array, table: Array) -> None:
    """table = θ·(1, indicators), with `x` as (columns, rows)."""
    d, n = x.shape
    count = (theta.shape[1] - 1) // d
    places, terms = np.empty(n, np.uint32), np.zeros(count + 1)
    for j in range(len(theta)):
        table[j] = theta[j, 0]
    for c in range(d):
        for i in range(n):
            places[i] = min(max(x[c, i], 0), count)
        for j in range(len(theta)):
            out = table[j]
            for code in range(count):
                terms[1 + code] = theta[j, 1 + c * count + code]
            for i in range(n):
                out[i] += terms[places[i]]


@singledispatch
@kernel(reads(2), reads(2), writes(2))
def add(x: Array, table: Array, sums: Array) -> None:
    """sums += table·indicatorsᵀ"""
    d, n = x.shape
    count = sums.shape[1] // d
    # Four running totals for each code, so that a run of one code need not wait for its last sum.
    places, totals = np.empty(n, np.uint32), np.empty(4 * (count + 1))
    for c in range(d):
        for i in range(n):
            places[i] = 4 * np.uint32(min(max(x[c, i], 0), count)) + (i & 3)
        for j in range(len(table)):
            shares, totals[:] = table[j], 0
            for i in range(n):
                totals[places[i]] += shares[i]
            for code in range(count):
                at = 4 + 4 * code
                sums[j, c * count + code] += (
                    totals[at] + totals[at + 1] + totals[at + 2] + totals[at + 3]
                )
