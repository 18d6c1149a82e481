"""The two halves of an EM step of Gaussians on a table that fits in cache.

A summary has a row (count, mean, spread) for each component, and a model a row (weight, mean,
spread). A spread is d variances, or a flat d × d matrix. Each component is taken about its own
centre, so no origin can cost digits.
"""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, summing

_LOG_TWO_PI = math.log(2 * math.pi)
_ROUNDING = 1e-13  # of a matrix's own variances, above which a floor must stand
_NEARLY_SINGULAR = 1e-11  # of a variance; rounding could decide the sign of a smaller pivot


@summing
def dot(u: Array, v: Array) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


@summing
def _row_dot(u: Array, a: int, v: Array, b: int, n: int) -> float:
    total = 0.0
    for i in range(np.uint64(n)):
        total += u[np.uint64(a), i] * v[np.uint64(b), i]
    return total


@helper
def factorise(matrix: Array, least: float) -> bool:
    """Cholesky in place, of the lower triangle. Each pivot must pass `least` of its entry."""
    for a in range(len(matrix)):
        for b in range(a + 1):
            value = matrix[a, b]
            for c in range(b):
                value -= matrix[a, c] * matrix[b, c]
            if b < a:
                matrix[a, b] = value / matrix[b, b]
            elif value > least * abs(matrix[a, a]):
                matrix[a, a] = math.sqrt(value)
            else:
                return False
    return True


@helper
def passes(spread: Array, floor: Array, ridge: Array, sign: float, root: Array) -> bool:
    """Whether spread + floor + ridge is positive definite; with a sign of −1, spread − floor."""
    d, kept = len(root), max(sign, 0.0)
    if len(spread) == d:
        is_positive = True
        for a in range(d):
            is_positive &= spread[a] + sign * floor[a] + kept * ridge[a] > 0
        return is_positive
    for a in range(d):
        for b in range(a + 1):
            root[a, b] = spread[a * d + b] + sign * floor[a * d + b]
        root[a, a] += kept * ridge[a] - _ROUNDING * abs(spread[a * d + a])
    return factorise(root, 0.0)


@helper
def _solve(root: Array, columns: Array) -> None:
    """columns ← L⁻¹·columns, four terms at a time."""
    n = np.uint64(columns.shape[1])
    for a in range(len(root)):
        for b in range(0, a - 3, 4):
            p, q, r, s = root[a, b], root[a, b + 1], root[a, b + 2], root[a, b + 3]
            for i in range(n):
                first = p * columns[b, i] + q * columns[b + 1, i]
                columns[a, i] -= first + r * columns[b + 2, i] + s * columns[b + 3, i]
        for b in range(a - a % 4, a):
            p = root[a, b]
            for i in range(n):
                columns[a, i] -= p * columns[b, i]
        p = 1 / root[a, a]
        for i in range(n):
            columns[a, i] *= p


@helper
def raise_to(floor: Array, spread: Array, root: Array) -> None:
    """`Structure.floored`, in place."""
    d = len(root)
    if len(spread) == d:
        for a in range(d):
            spread[a] = max(spread[a], floor[a])
        return
    relative = np.empty((d, d))
    for a in range(d):
        for b in range(d):
            root[a, b], relative[a, b] = floor[a * d + b], spread[a * d + b]
        root[a, a] += _ROUNDING * abs(relative[a, a])
    factorise(root, 0.0)
    _solve(root, relative)
    for a in range(d):
        for b in range(a):
            relative[a, b], relative[b, a] = relative[b, a], relative[a, b]
    _solve(root, relative)
    values, vectors = np.linalg.eigh(relative)
    for low in range(d):
        if values[low] < 1:
            lift = relative[0]
            for a in range(d):
                lift[a] = 0.0
                for b in range(a + 1):
                    lift[a] += root[a, b] * vectors[b, low]
            for a in range(d):
                for b in range(d):
                    spread[a * d + b] += (1 - values[low]) * (lift[a] * lift[b])


@helper
def summarise(x: Array, shares: Array, summary: Array, gaps: Array, spare: Array) -> None:
    """Of the (d, n) table x under weighted (k, n) shares. `spare` has two rows of n."""
    (d, n), is_full = x.shape, summary.shape[1] > 1 + 2 * len(x)
    shifts = np.empty(d)  # what rounding left out of each mean
    for i in range(n):
        spare[1, i] = 1.0
    for j in range(len(summary)):
        summary[j, 0] = count = _row_dot(shares, j, spare, 1, n)
        for a in range(d):
            mean = _row_dot(shares, j, x, a, n) / count
            for i in range(n):
                gaps[a, i] = x[a, i] - mean
            for i in range(n):
                spare[0, i] = shares[j, i] * gaps[a, i]
            shifts[a] = _row_dot(spare, 0, spare, 1, n) / count
            summary[j, 1 + a] = mean + shifts[a]
            for b in range(0 if is_full else a, a + 1):
                value = _row_dot(spare, 0, gaps, b, n) / count - shifts[a] * shifts[b]
                if is_full:
                    summary[j, 1 + d + a * d + b] = summary[j, 1 + d + b * d + a] = value
                else:
                    summary[j, 1 + d + a] = value


@helper
def score(x: Array, model: Array, table: Array, gaps: Array, root: Array) -> bool:
    """Each component's log-density and log-weight. Fails if one is nearly singular."""
    (d, n), is_full = x.shape, model.shape[1] > 1 + 2 * len(x)
    for j in range(len(model)):
        for a in range(d):
            centre = model[j, 1 + a]
            for i in range(n):
                gaps[a, i] = x[a, i] - centre
        peak = math.log(model[j, 0]) - 0.5 * d * _LOG_TWO_PI
        if is_full:
            for a in range(d):
                for b in range(a + 1):
                    root[a, b] = model[j, 1 + d + a * d + b]
            if not factorise(root, _NEARLY_SINGULAR):
                return False
            _solve(root, gaps)
        for a in range(d):
            peak -= math.log(root[a, a]) if is_full else 0.5 * math.log(model[j, 1 + d + a])
        for i in range(n):
            table[j, i] = peak
        for a in range(d):
            half = 0.5 if is_full else 0.5 / model[j, 1 + d + a]
            for i in range(n):
                table[j, i] -= half * gaps[a, i] * gaps[a, i]
    return True
