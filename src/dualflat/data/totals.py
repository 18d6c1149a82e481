"""Last rows that sum up the others, found by their arithmetic."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dualflat.data.schema import Values
from dualflat.data.words import RATING
from dualflat.numeric.arrays import Array

MOST_ROWS = 8  # such as a total, a mean, a median and the extremes
_SUMMARY = re.compile(r"(grand |sub)?total\w*|sum(me|ma)?|gesamt\w*|average|avg|mean|mittelwert")
_STATISTIC = re.compile(r"median|min(imum)?|max(imum)?|count|n|sd|st(andar)?d\.? ?(dev\w*)?")
_CLOSE = 2e-3  # the rows may have been rounded after they were summed
_TALL = 3  # times any cell above it, where no row equals their sum by chance


class Sums(NamedTuple):
    """Of each column of some rows."""

    total: Array
    n: Array
    largest: Array  # in size

    @classmethod
    def of(cls, columns: Sequence[Array] | Array) -> Self:
        found = [
            (
                np.nansum(x, dtype=float),
                np.count_nonzero(x == x),
                np.fmax.reduce(np.abs(x), initial=0.0),
            )
            for x in columns
        ]
        return cls(*np.array(found, float).T)

    def plus(self, other: Self) -> Self:
        largest = np.maximum(self.largest, other.largest)
        return type(self)(self.total + other.total, self.n + other.n, largest)


def could_be_totals(last: Array, titles: Sequence[str], above: Sums) -> bool:
    """A quick look, for which `above` may be of only some of the earlier rows."""
    return bool(_are(_SUMMARY, titles).any() or (np.abs(last) >= _TALL * above.largest).any())


def count_totals(last: Array, titles: Sequence[str], above: Sums) -> int:
    """How many of the `last` rows, (rows, columns), sum up those before them and the rows `above`.

    `titles` has the word that each starts with, if no other row does. It only helps where the
    arithmetic could be chance.
    """
    for first in range(len(last)):
        rows, before = last[first:], above.plus(Sums.of(last[:first].T))
        sums, means = _matches(rows, before)
        does_match = 2 * (sums | means).sum(axis=1) > np.isfinite(rows).sum(axis=1)
        telling = sums & ((np.abs(rows) > RATING) | (rows % 1 != 0))  # small counts often agree
        is_tall = (telling & (np.abs(rows) >= _TALL * before.largest)).any(axis=1)
        is_wide = (telling & (np.abs(rows) > before.largest)).sum(axis=1) > 2
        is_summary = _are(_SUMMARY, titles[first:])
        is_sure = does_match & (is_summary | is_tall | is_wide)
        varies = np.abs(before.total) < 0.999 * before.n * before.largest  # or any row is the mean
        is_mean = does_match & ((means & varies & (rows % 0.5 != 0)).sum(axis=1) > 1)
        belongs = is_sure | is_mean | is_summary | _are(_STATISTIC, titles[first:])
        if is_sure.any() and belongs[0] and (belongs | does_match).all():
            return len(rows)
    return 0


def subtotals(columns: Sequence[Array], titled: Array) -> Array:
    """Those of some rows, which are called totals, that sum up the run of rows before them or
    after them, or all the rows."""
    x = np.column_stack(columns)
    rows, x[titled] = x[titled], np.nan
    sums = np.add.reduceat(np.nan_to_num(np.vstack([x[:1] * 0, x])), np.append(0, titled + 1))
    does_match = np.any(
        [np.isclose(rows, own, _CLOSE, 0) for own in (sums[:-1], sums[1:], sums.sum(axis=0))],
        axis=0,
    )
    return titled[2 * does_match.sum(axis=1) > np.isfinite(rows).sum(axis=1)]


def count_among(values: Values) -> int:
    """`count_totals` for a table that has been read, in which no title is left."""
    n = min(MOST_ROWS, len(values) // 2)
    is_number = np.array([field.kind != "category" for field in values.schema.used], bool)
    if not n or not is_number.any():
        return 0
    first, last = (
        np.asarray(values.take(rows), float)[:, is_number] for rows in (slice(n), slice(-n, None))
    )
    is_tall = np.abs(last) >= _TALL * np.fmax.reduce(np.abs(first))
    if 3 * is_tall.sum(axis=1).max() < is_number.sum() or np.isinf(last).any():  # the usual case
        return 0
    earlier = [x[:-n] for x, is_so in zip(values.arrays, is_number, strict=True) if is_so]
    return count_totals(last, [""] * n, Sums.of(earlier))


def _are(pattern: re.Pattern[str], titles: Sequence[str]) -> Array:
    return np.array([bool(pattern.fullmatch(title.casefold().strip(" :."))) for title in titles])


def _matches(rows: Array, before: Sums) -> tuple[Array, Array]:
    """The cells that are their column's sum, and those that are its mean as far as they go."""
    has_rows, means = before.n > 1, before.total / np.maximum(before.n, 1)
    is_mean = np.isclose(rows, means, 1e-6, 0)
    for digits in range(6):
        is_mean |= np.isclose(rows, means.round(digits), 1e-9, 0)
    return has_rows & np.isclose(rows, before.total, _CLOSE, 0), has_rows & is_mean
