"""Boosted trees on binned columns.

A tree is a heap: node a has the children 2a and 2a + 1, and its root is 1. A node is a column and
a mask, whose bit b says that bin b goes to the second child. Bin 0 holds the missing values.
"""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper, kernel, reads, writes
from dualflat.numeric.lanes import exp

BINS = 63  # so that a mask is a positive int64
_int, _byte = np.int64, np.uint8


@helper
def _descend(bins: Array, columns: Array, masks: Array, nodes: Array) -> None:
    """Each row's leaf. A level at a time, so that no row waits for the one before."""
    nodes[:] = 1
    for _ in range(int(math.log2(len(masks)))):
        for i in range(len(nodes)):
            a = np.uint64(nodes[i])
            nodes[i] = 2 * nodes[i] + ((masks[a] >> bins[np.uint64(columns[a]), i]) & 1)
    nodes -= len(masks)


@helper
def _best_split(sums: Array, n_bins: int, is_category: bool, ridge: float) -> tuple[float, int]:
    """The gain and mask of a column, from each bin's gradient and curvature in one node.

    The gain is twice the rise in log-posterior, for leaves with a Gaussian prior.
    """
    total, mass = 0.0, 0.0
    for b in range(n_bins):
        total, mass = total + sums[b, 0], mass + sums[b, 1]
    whole = total * total / (mass + ridge)
    best, mask, g, h = whole, 0, 0.0, 0.0
    for b in range(1, n_bins):
        if sums[b, 1] == 0:
            continue
        g, h = (sums[b, 0], sums[b, 1]) if is_category else (g + sums[b, 0], h + sums[b, 1])
        for side in range(2 if sums[0, 1] > 0 else 1):
            own, size = g + side * sums[0, 0], h + side * sums[0, 1]
            first, second = size + ridge, mass - size + ridge
            product = own * own * second + (total - own) ** 2 * first
            if product > best * (1 + 1e-9) * first * second:
                best = product / (first * second)
                # With no missing value to learn from, one goes the way of most rows.
                has_missing = side if sums[0, 1] > 0 else int(first > second)
                mask = (1 << b if is_category else (2 << b) - 2) | has_missing
    return best - whole, mask


@helper
def _grow(
    bins: Array,
    kinds: Array,
    tried: Array,
    rows: Array,
    pulls: Array,
    ridge: float,
    columns: Array,
    masks: Array,
    gains: Array,
) -> None:
    """One tree on some rows and the `tried` columns, a level at a time."""
    nodes, width = np.zeros(len(rows), np.int64), 1
    sums, best = np.empty((len(masks) // 2, BINS, 2)), np.zeros(len(masks))
    while width < len(masks):
        for c in tried:
            own, flat = bins[c], sums.reshape(-1)
            flat[: width * BINS * 2] = 0.0
            for i in range(len(rows)):
                place = np.uint64(2 * (nodes[i] * BINS + own[np.uint64(rows[i])]))
                flat[place] += pulls[i, 0]
                flat[place + np.uint64(1)] += pulls[i, 1]
            for a in range(width, 2 * width):
                gain, mask = _best_split(sums[a - width], abs(kinds[c]), kinds[c] < 0, ridge)
                if gain > best[a] * (1 + 1e-9):
                    best[a], columns[a], masks[a] = gain, c, mask
        for a in range(width, 2 * width):
            gains[columns[a]] += best[a]
        for i in range(len(rows)):
            a = width + nodes[i]
            nodes[i] = 2 * nodes[i] + ((masks[a] >> bins[columns[a], rows[i]]) & 1)
        width *= 2


@kernel(
    reads(2, _byte),
    reads(1, _int),
    reads(1, _int),
    reads(1),
    reads(1, _int),
    reads(1, _int),
    reads(1),
    np.float64,
    np.float64,
    writes(2),
    writes(1, _int),
    writes(1, _int),
    writes(2),
    writes(1),
)
def add_tree(
    bins: Array,
    kinds: Array,
    codes: Array,
    weights: Array,
    rows: Array,
    tried: Array,
    contrast: Array,
    ridge: float,
    rate: float,
    scores: Array,
    columns: Array,
    masks: Array,
    leaves: Array,
    gains: Array,
) -> None:
    """Take one Newton step on the (classes, rows) log-odds in `scores`, by a new tree.

    `bins` is columns × rows, and `kinds` has each column's number of bins, negated for categories.
    The splits serve one `contrast` of the classes, so that their cost does not grow with the
    classes, and the (classes, leaves) values then serve all.
    """
    n_classes, n = scores.shape
    shares, top, totals = np.empty((n_classes, n)), scores[0].copy(), np.zeros(n)
    for h in range(1, n_classes):
        for i in range(n):
            top[i] = np.fmax(top[i], scores[h, i])
    for h in range(n_classes):
        for i in range(n):
            shares[h, i] = exp(scores[h, i] - top[i], -40.0)
            totals[i] += shares[h, i]
    means, squares = np.zeros(n), np.zeros(n)
    for h in range(n_classes):
        for i in range(n):
            shares[h, i] /= totals[i]
            means[i] += shares[h, i] * contrast[h]
            squares[i] += shares[h, i] * contrast[h] ** 2
    pulls = np.empty((len(rows), 2))
    for place, i in enumerate(rows):
        pulls[place, 0] = weights[i] * (contrast[codes[i]] - means[i])
        pulls[place, 1] = weights[i] * max(squares[i] - means[i] ** 2, 1e-12)
    _grow(bins, kinds, tried, rows, pulls, ridge, columns, masks, gains)
    nodes, masses = np.empty(n, np.int64), np.empty(len(masks))
    _descend(bins, columns, masks, nodes)
    for h in range(n_classes):
        own, masses[:] = leaves[h], ridge
        for i in range(n):
            a, p = np.uint64(nodes[i]), shares[h, i]
            own[a] += weights[i] * ((codes[i] == h) - p)
            masses[a] += weights[i] * p * (1 - p)
        for leaf in range(len(own)):
            own[leaf] *= rate / masses[leaf]
        for i in range(n):
            scores[h, i] += own[np.uint64(nodes[i])]


@kernel(reads(2, _byte), reads(2, _int), reads(2, _int), reads(3), writes(2))
def add_leaves(bins: Array, columns: Array, masks: Array, leaves: Array, scores: Array) -> None:
    """Add some trees' values to the (classes, rows) scores."""
    nodes = np.empty(scores.shape[1], np.int64)
    for t in range(len(masks)):
        _descend(bins, columns[t], masks[t], nodes)
        for h in range(len(scores)):
            for i in range(len(nodes)):
                scores[h, i] += leaves[t, h, np.uint64(nodes[i])]
