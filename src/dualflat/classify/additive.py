"""Log-odds that are a sum of one curve for each column, under a prior that learns their sizes."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dualflat.classify.base import log_frequencies
from dualflat.classify.encoding import commonest
from dualflat.classify.examples import Examples
from dualflat.engine.rows import Rows
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_TREND, _BENDS, _MISSING = range(3)  # the kinds of terms, each with a typical variance
_KNOTS = 7
_MOST_TERMS = 200  # a step takes their square for each row
_MOST_ROWS = 20_000  # which settle so many terms well enough
_STEPS = 10
_SPARSITY = 0.3  # a group's variance is drawn towards this share of its kind's
_FLAT = 1e-3  # the precision of the constant
_MOST_VARIANCE = 25  # of log-odds. Where classes are apart, the evidence would raise it without end
_MOST_GAIN = 4  # of a rare indicator, when its group is scaled to variance 1


class _Group(NamedTuple):
    """Terms of one column that share a prior variance."""

    column: int
    kind: int
    knots: Array  # or the codes of categories
    is_category: bool = False

    @property
    def width(self) -> int:
        if self.kind == _TREND and not self.is_category:
            return min(2, len(self.knots) - 1)
        return 1 if self.kind == _MISSING else len(self.knots) - (self.kind == _BENDS)

    def terms(self, table: Array) -> Array:
        x, knots = table[:, self.column, None], self.knots
        if self.kind == _MISSING:
            return np.isnan(x)
        if self.is_category:
            return np.where(np.isnan(x), x, x == knots)
        ramps = (x.clip(knots[0], knots[-1]) - knots[:-1]) / np.diff(knots)
        ramps = ramps.clip(0, 1)  # under independent weights, their sum is a random walk
        if self.kind == _BENDS or len(knots) == 2:
            return ramps
        # A trend may be straight in the ranks or in the values, short of the far ones.
        low, high = knots[[1, -2]]
        reach = max(high - low, (knots[-1] - knots[0]) / 10)
        values = (x.clip(low - reach, high + reach) - low) / reach
        return np.hstack([ramps.mean(axis=1, keepdims=True), values])


class Additive:
    """A multinomial logistic model in Laplace's approximation. The prior variance of each group of
    terms maximises the evidence (MacKay, 1992), so a column that does not matter fades away."""

    def __init__(self, examples: Examples, order: Array) -> None:
        """Where there are too many terms, columns that come early in `order` are kept."""
        if len(examples.x) > _MOST_ROWS:
            examples = examples.take(Rows(examples.x).spread(_MOST_ROWS))
        self._groups = groups = _groups(examples, order)
        places = np.arange(len(groups)).repeat([group.width for group in groups])
        terms = self._terms(examples.x)
        self._means = np.ma.masked_invalid(terms).mean(axis=0).filled(0)
        terms = np.nan_to_num(terms - self._means, copy=False)
        variances = np.bincount(places, terms.var(axis=0)[:-1])
        scales = np.append(np.maximum(variances, _MOST_GAIN**-2.0)[places] ** -0.5, 1)
        terms *= scales
        terms[:, -1], self._means[-1] = 1, 0
        kinds = np.array([group.kind for group in groups], dtype=np.intp)
        self._weights = _posterior_mode(terms, examples, places, kinds) * scales[:, None]

    def __call__(self, x: Array) -> Array:
        """(rows, classes) log-odds. A missing value has its column's mean effect."""
        return np.nan_to_num(self._terms(x) - self._means, copy=False) @ self._weights

    def _terms(self, x: Array) -> Array:
        return np.hstack([*(group.terms(x) for group in self._groups), np.ones((len(x), 1))])


def _groups(examples: Examples, order: Array) -> list[_Group]:
    first, later, levels = [], [], examples.levels
    for c in order[:_MOST_TERMS].tolist():
        x = examples.x[:, c]
        if not len(values := np.sort(x[~np.isnan(x)])):
            continue
        knots = np.unique(values[np.linspace(0, len(values) - 1, _KNOTS).round().astype(np.intp)])
        if levels[c]:
            first.append(_Group(c, _TREND, commonest(values, levels[c], _MOST_TERMS // 4), True))
        elif len(knots) > 1:
            first.append(_Group(c, _TREND, knots))
            later += [_Group(c, _BENDS, knots)] * (len(knots) > 2)
        first += [_Group(c, _MISSING, knots)] * (len(values) < len(x))
    # A quarter of the room is for the bends of the leading columns.
    first = _within(first, _MOST_TERMS * 3 // 4)
    return _within(first + later, _MOST_TERMS)


def _within(groups: list[_Group], room: int) -> list[_Group]:
    return groups[: np.cumsum([group.width for group in groups]).searchsorted(room, "right")]


def _posterior_mode(terms: Array, examples: Examples, places: Array, kinds: Array) -> Array:
    """The (terms, classes) weights. The last term is the constant, whose prior is flat.

    All classes share one curvature for each row, which is exact for two. So a step needs a single
    matrix, and takes the length that is best under the true curvature, or less if that
    overshoots.
    """
    weights, n_classes = examples.row_weights[:, None], len(counts := examples.counts)
    truth, free = np.eye(n_classes)[examples.codes], n_classes - 1
    found = np.zeros((terms.shape[1], n_classes))
    found[-1] = log_frequencies(counts)
    variances = np.where(kinds == _BENDS, 0.1, 1) / max(1, np.sum(kinds == _TREND))
    precisions = np.append(1 / variances[places], _FLAT)

    def log_posterior(at: Array) -> float:
        logs = special.log_softmax(terms @ at, axis=1)
        return float(np.vdot(weights * truth, logs) - precisions @ np.vecdot(at, at) / 2)

    for _ in range(_STEPS):
        shares = special.softmax(terms @ found, axis=1)
        curvatures = weights * np.maximum(1 - np.vecdot(shares, shares), 0)[:, None] / free
        scaled = terms * np.sqrt(curvatures)
        covariance = linalg.inverse(scaled.T @ scaled + np.diag(precisions))
        slope = terms.T @ (weights * (truth - shares)) - precisions[:, None] * found
        moves = terms @ (step := covariance @ slope)
        moves -= np.vecdot(shares, moves)[:, None]
        bend = np.sum(weights * shares * moves**2) + precisions @ np.vecdot(step, step)
        step *= min(np.vdot(slope, step) / (bend + 1e-300), 2)
        level = log_posterior(found)
        while log_posterior(found + step) < level - 1e-6 * (1 + abs(level)):
            step /= 2
        found += step
        settled = free * np.bincount(places, (1 - precisions * covariance.diagonal())[:-1])
        squares = np.bincount(places, np.vecdot(found, found)[:-1])
        typical = (np.bincount(kinds, squares) + 1e-3) / (np.bincount(kinds, settled) + 1e-2)
        variances = (squares + _SPARSITY * typical[kinds]) / (settled + 1)
        precisions[:-1] = 1 / np.minimum(variances, _MOST_VARIANCE)[places]
    return found
