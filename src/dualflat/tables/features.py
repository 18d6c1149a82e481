"""Columns of any kind as plain numbers, for methods that take neither text nor gaps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dualflat.io.words import MOST_LEVELS
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import Column, factorised, level_title
from dualflat.tables.frames import Cells, Table
from dualflat.tables.inference import are_dates


def as_column(name: Any, cells: Cells, most: int = MOST_LEVELS) -> Column:
    """Numbers as a measurement, and anything else as up to `most` categories."""
    if cells.is_date:
        return Column(name, None, "dates")
    if cells.values.dtype != object:
        return (
            Column(name, None, "empty")
            if np.isnan(cells.values).all()
            else Column(name, "gaussian", "")
        )
    levels = Counter(value for value in factorised(cells.values)[0] if value is not None)
    if levels and most == MOST_LEVELS and are_dates(levels):
        return Column(name, None, "dates")
    if not 0 < len(levels) <= min(most, max(2, len(cells.values) / 2)):
        return Column(name, None, f"text with {len(levels):,} values")
    return Column(name, "categorical", "", tuple(sorted(levels, key=_in_order)))


def _in_order(level: Any) -> tuple[int, str]:
    return len(str(level)) * str(level).isdecimal(), str(level).casefold()


def spread_out(column: Column, cells: Cells) -> Array:
    """(rows, 1) numbers, or an indicator for each level; NaN for a gap."""
    x = column.encode(cells.values)[:, None]
    return np.where(np.isnan(x), x, x == np.arange(len(column.levels))) if column.levels else x


@dataclass(frozen=True, eq=False)
class Features:
    """A gap takes its column's median, or for a category the shares of the levels."""

    columns: list[Column]
    stand_ins: Array

    @classmethod
    def of(cls, columns: list[Column], table: Table) -> Self:
        parts = [
            (np.nanmean if c.levels else np.nanmedian)(spread_out(c, table[c.name]), axis=0)
            for c in columns
        ]
        return cls(columns, np.concatenate(parts))

    @property
    def titles(self) -> list[str]:
        return [
            title
            for c in self.columns
            for title in [level_title(c.name, level) for level in c.levels] or [str(c.name)]
        ]

    def with_gaps(self, table: Table) -> Array:
        return np.hstack([spread_out(column, table[column.name]) for column in self.columns])

    def __call__(self, table: Table) -> Array:
        x = self.with_gaps(table)
        return np.where(np.isnan(x), self.stand_ins, x)
