"""Tiny support vector machines. A library's checks take far longer than solving one does."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes

_int = np.int64


@helper
def _intercept(products: Array, rows: Array, signs: Array, bounds: Array) -> float:
    """Solve the dual, whose variables are sign·α here, by steps on the most violating pair."""
    n = len(rows)
    amounts, slopes, ends = np.zeros(n), signs.copy(), np.empty(n)
    for a in range(n):
        ends[a] = signs[a] * bounds[rows[a]]
    high = low = 0.0
    for _ in range(200 * n + 1000):
        high, low, up, down = -np.inf, np.inf, 0, 0
        for a in range(n):
            if amounts[a] < max(ends[a], 0) and slopes[a] > high:
                high, up = slopes[a], a
            if amounts[a] > min(ends[a], 0) and slopes[a] < low:
                low, down = slopes[a], a
        if high - low < 1e-4:
            break
        first, second = products[rows[up]], products[rows[down]]
        curvature = max(first[rows[up]] + second[rows[down]] - 2 * first[rows[down]], 1e-12)
        rise, fall = (
            max(ends[up], 0) - amounts[up],
            amounts[down] - min(ends[down], 0),
        )
        step = min((high - low) / curvature, rise, fall)
        amounts[up] = max(ends[up], 0) if step == rise else amounts[up] + step
        amounts[down] = min(ends[down], 0) if step == fall else amounts[down] - step
        for a in range(n):
            slopes[a] -= step * (first[rows[a]] - second[rows[a]])
    return (high + low) / 2


@kernel(reads(3), reads(2, _int), reads(1, _int), reads(2), _int, writes(2, _int))
def answers_at_origin(
    products: Array, labels: Array, sizes: Array, bounds: Array, n_classes: int, answers: Array
) -> None:
    """The class that one-against-one linear SVMs on the first rows of each set give the origin.

    `bounds` has each row's C. There each pair's decision is its intercept. Of classes with equal
    votes, the first wins.
    """
    rows, signs = np.empty(labels.shape[1], np.int64), np.empty(labels.shape[1])
    votes = np.empty(n_classes, np.int64)
    for i in range(len(labels)):
        for s in range(len(sizes)):
            votes[:] = -1
            for a in range(sizes[s]):
                votes[labels[i, a]] = 0
            for g in range(n_classes):
                for h in range(g + 1, n_classes if votes[g] >= 0 else 0):
                    if votes[h] < 0:
                        continue
                    n = 0
                    for a in range(sizes[s]):
                        if labels[i, a] == g or labels[i, a] == h:
                            rows[n], signs[n] = a, 1.0 if labels[i, a] == g else -1.0
                            n += 1
                    decision = _intercept(products[i], rows[:n], signs[:n], bounds[i])
                    votes[g if decision > 0 else h] += 1
            answers[i, s] = votes.argmax()
