"""A sum of small trees. Its splits show which columns matter, alone or together."""

import itertools
import math

import numpy as np

from dualflat.classify.base import log_frequencies
from dualflat.classify.encoding import commonest
from dualflat.classify.examples import Examples
from dualflat.engine.kernels.boosting import BINS, add_leaves, add_tree
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array

STAGES = 25, 100, 300  # numbers of trees. Each is a member, so nothing needs stopping early
_MOST_LEAVES = 64
_RATE = 0.1
_RIDGE = 2.0  # the precision of a leaf's Gaussian prior
_SORTED = 20_000  # rows that place the bins


class Trees:
    """Each tree is one short Newton step towards the posterior mode of the log-odds. Its splits
    are chosen on half of the rows and some of the columns."""

    def __init__(self, examples: Examples) -> None:
        x, levels = examples.x, examples.levels
        (n, d), counts = x.shape, examples.counts
        sample = x[Rows(x).spread(_SORTED)]
        self._cuts = [_cuts(sample[:, c], levels[c]) for c in range(d)]
        self._levels, self._start = levels, log_frequencies(counts)
        kinds = np.array([len(cuts) + 2 for cuts in self._cuts]) * np.where(levels, -1, 1)
        n_leaves = min(_MOST_LEAVES, 2 ** max(2, n.bit_length() - 3))  # of 4 rows
        self._columns, self._masks = np.zeros((2, STAGES[-1], n_leaves), np.int64)
        self._leaves = np.zeros((STAGES[-1], len(counts), n_leaves))
        gains = np.zeros((STAGES[-1], d))
        rng, scores = np.random.default_rng(0), self._start[:, None].repeat(n, axis=1)
        table = self._binned(x), kinds, examples.codes.astype(np.int64), examples.row_weights
        contrasts = rng.normal(size=(STAGES[-1], len(counts)))
        contrasts -= contrasts.mean(axis=1, keepdims=True)
        contrasts /= np.sqrt(2 * np.vecdot(contrasts, contrasts))[:, None]
        n_tried = max(2, round(min(d / 2, 3 * math.sqrt(d))))
        rate = _RATE * (1 - 1 / len(counts))  # as the classes' steps are taken all at once
        trees = zip(self._columns, self._masks, self._leaves, gains, strict=True)
        for contrast, tree in zip(contrasts, trees, strict=True):
            rows, tried = np.flatnonzero(rng.random(n) < 0.5), rng.permutation(d)[:n_tried]
            add_tree(*table, rows, tried, contrast, _RIDGE, rate, scores, *tree)
        self.gains = gains[: STAGES[1]].sum(axis=0)  # later trees may be fitting noise

    def __call__(self, x: Array) -> Array:
        """(rows, classes, stages) log-odds."""
        bins, stages = self._binned(x), []
        scores = self._start[:, None].repeat(len(x), axis=1)
        for span in itertools.starmap(slice, itertools.pairwise((0, *STAGES))):
            add_leaves(bins, self._columns[span], self._masks[span], self._leaves[span], scores)
            stages.append(scores.T.copy())
        return np.stack(stages, axis=2)

    def _binned(self, x: Array) -> Array:
        bins = np.empty(x.shape[::-1], np.uint8)
        for own, values, cuts, n_levels in zip(bins, x.T, self._cuts, self._levels, strict=True):
            places = cuts.searchsorted(values)
            if n_levels:  # the last bin has the rare categories
                places[np.append(cuts, np.nan)[places] != values] = len(cuts)
            own[:] = np.where(np.isnan(values), 0, places + 1)
        return bins


def _cuts(values: Array, n_levels: int) -> Array:
    """The codes that have bins of their own, or the upper ends of bins of numbers."""
    if n_levels:
        return np.sort(commonest(values, n_levels, BINS - 2))
    values = np.sort(values[~np.isnan(values)])
    if len(distinct := np.unique(values)) < BINS:
        return distinct[:-1]
    return np.unique(values[np.arange(1, BINS - 1) * len(values) // (BINS - 1)])
