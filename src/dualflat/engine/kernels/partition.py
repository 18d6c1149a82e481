"""Greedy k-means++ and Lloyd's iteration on a small Euclidean table, held as (d, rows)."""

import numpy as np

from dualflat.engine.kernels.small_step import dot
from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_int = np.int64
_TIED = 1e-7  # so that rounding, and with it units, does not choose among candidates


@helper
def _squares(z: Array, centre: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for a in range(len(z)):
        value = centre[a]
        for i in range(len(out)):
            out[i] += (z[a, i] - value) ** 2


@helper
def seed(z: Array, weights: Array, draws: Array, centres: Array) -> None:
    """One uniform draw gives the first seed. The rest are shared out among the others' trials."""
    (d, n), k = z.shape, len(centres)
    nearest, losses, kept = np.empty(n), np.empty(n), np.empty(n)
    running, candidate, used = np.empty(n), np.empty(d), 0
    for j in range(k):
        total, least = 0.0, np.inf
        is_even = j == 0 or dot(weights, nearest) == 0
        for i in range(n):
            running[i] = total = total + weights[i] * (1.0 if is_even else nearest[i])
        for trial in range((len(draws) - 1) // (k - 1) if j else 1):
            row, mark, used = 0, draws[used] * total, used + 1
            while running[row] <= mark and running[row] < total:
                row += 1
            for a in range(d):
                candidate[a] = z[a, row]
            _squares(z, candidate, losses)
            for i in range(n if j else 0):
                losses[i] = np.fmin(losses[i], nearest[i])
            left = dot(weights, losses)
            if trial == 0 or left * (1 + _TIED) < least:
                least, kept, losses = left, losses, kept
                for a in range(d):
                    centres[j, a] = candidate[a]
        nearest, kept = kept, nearest


@helper
def label(z: Array, centres: Array, labels: Array) -> None:
    least, squares = np.empty(len(labels)), np.empty(len(labels))
    for j in range(len(centres)):
        _squares(z, centres[j], squares)
        for i in range(len(labels)):
            if j == 0 or squares[i] < least[i]:
                least[i], labels[i] = squares[i], j


@helper
def _gap(a: Array, b: Array) -> float:
    total = 0.0
    for c in range(len(a)):
        total += (a[c] - b[c]) ** 2
    return total


@kernel(reads(2), reads(1), reads(1), _int, np.float64, writes(2), writes(1, _int))
def partition(
    z: Array, weights: Array, draws: Array, steps: int, tol: float, seeds: Array, labels: Array
) -> bool:
    """Seed, and step until no centre moves by `tol` of the least squared gap between them.

    Fails if a cluster is ever empty.
    """
    k, d = seeds.shape
    seed(z, weights, draws, seeds)
    label(z, seeds, labels)
    before, totals = seeds, np.empty(k)
    for step in range(steps + 1):  # the last only looks for an empty cluster
        after = np.zeros((k, d))
        for j in range(k):
            totals[j] = 0.0
        for i in range(len(labels)):
            totals[labels[i]] += weights[i]
            for a in range(d):
                after[labels[i], a] += weights[i] * z[a, i]
        move, nearest = 0.0, np.inf
        for j in range(k):
            if not totals[j] > 0:
                return False
            for a in range(d):
                after[j, a] /= totals[j]
            move = max(move, _gap(after[j], before[j]))
            for other in range(j):
                gap = _gap(after[j], after[other])
                nearest = min(nearest, gap if gap > 0 else np.inf)
        if step == steps:
            break
        label(z, after, labels)
        before = after
        steps = step + 1 if move <= tol * nearest else steps
    return True
