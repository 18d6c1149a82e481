"""Categories and missing values as plain numbers, for classifiers that measure distances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dualflat.classify.examples import Examples
from dualflat.engine.extremes import without_typos
from dualflat.engine.missing import conditional_moments
from dualflat.engine.rows import Rows
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array

_MOST_INDICATORS = 32  # of one column. Rarer categories are what is left when all are 0
_SAMPLE = 2000  # rows from which the columns' correlations are learnt
_WIDEST = 1000  # columns. Past this their matrix is too large to keep, and means are imputed
_FARTHEST = 10  # deviations that a value counts for, in imputing the rest of its row
_REFITS = 2  # of the correlations, each to the rows as the last ones completed them


@dataclass(frozen=True, eq=False)
class Encoding:
    """Each category becomes an indicator, and each missing value its mean given the rest of its
    row. A column that had missing values in training also gets an indicator of those."""

    columns: Array  # the table's column behind each number and indicator
    categories: Array  # the code that each indicates, or NaN for a number
    incomplete: Array  # the table's columns that had missing values
    means: Array
    units: Array
    correlations: Array | None

    @classmethod
    def of(cls, examples: Examples) -> Self:
        x, levels = examples.x, examples.levels
        columns, categories = np.arange(len(levels)), np.full(len(levels), np.nan)
        if levels.any():
            codes = [commonest(x[:, c], m) if m else [np.nan] for c, m in enumerate(levels)]
            columns, categories = columns.repeat(list(map(len, codes))), np.concatenate(codes)
        incomplete = np.flatnonzero(np.isnan(np.ones(len(x)) @ x))
        sample = expanded(x[Rows(x).spread(_SAMPLE)], columns, categories)
        sample = without_typos(sample)  # or one would be imputed all down its column
        means = sample.mean(axis=0)
        if len(gaps := np.flatnonzero(np.isnan(means))):
            shown = np.ma.masked_invalid(
                without_typos(expanded(x, columns[gaps], categories[gaps]))
            )
            means[gaps] = shown.mean(axis=0).filled(0)
        found = cls(columns, categories, incomplete, means, np.ones(len(means)), None)
        for _ in range((1 + _REFITS * bool(len(gaps))) * (len(means) <= _WIDEST)):
            found = found._correlated_as(found._completed(sample))
        return found

    @property
    def sources(self) -> Array:
        """The table's column behind each column of the result."""
        return np.concatenate([self.columns, self.incomplete])

    def __call__(self, x: Array) -> Array:
        z = self._completed(expanded(x, self.columns, self.categories))
        return np.hstack([z, np.isnan(x[:, self.incomplete])]) if len(self.incomplete) else z

    def _completed(self, z: Array) -> Array:
        if not len(rows := np.flatnonzero(np.isnan(z @ np.ones(z.shape[1])))):
            return z
        z, own, expected = z.copy(), z[rows], self.means
        if self.correlations is not None:
            standard = ((own - self.means) / self.units).clip(-_FARTHEST, _FARTHEST)
            standard = conditional_moments(standard, np.zeros(len(expected)), self._precision)[0]
            expected = self.means + self.units * standard
        z[rows] = np.where(np.isnan(own), expected, own)
        return z

    def _correlated_as(self, sample: Array) -> Self:
        """Correlations are shrunk, the more so the more columns there are for each row."""
        (n, d), centred = sample.shape, sample - self.means
        covariance = centred.T @ centred / n
        units = np.maximum(np.sqrt(covariance.diagonal()), 1e-12 * np.abs(self.means))
        units[units == 0] = 1
        correlations = covariance / np.outer(units, units) * min(n / (n + d), 0.98)
        np.fill_diagonal(correlations, 1)
        return replace(self, units=units, correlations=correlations)

    @cached_property
    def _precision(self) -> Array:
        assert self.correlations is not None
        return linalg.inverse(self.correlations)


def commonest(codes: Array, n_levels: int, most: int = _MOST_INDICATORS) -> Array:
    """The codes of a column's commonest categories; of two, just one."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels)
    return np.argsort(-counts, kind="stable")[: 1 if n_levels == 2 else most].astype(float)


def expanded(x: Array, columns: Array, categories: Array) -> Array:
    """Those columns, as indicators where they have a category; NaN where a value is missing."""
    is_number = np.isnan(categories)
    if is_number.all() and len(columns) == x.shape[1]:
        return x
    z = x[:, columns]
    return np.where(is_number | np.isnan(z), z, z == categories)
