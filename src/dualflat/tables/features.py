"""Columns of any kind as plain numbers, for methods that take neither text nor gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dualflat.data.schema import Values
from dualflat.numeric.arrays import Array
from dualflat.tables.columns import Column, level_title


def plain_columns(values: Values) -> list[Column]:
    """Numbers as measurements, and categories as they are."""
    return [
        Column(field.name, "categorical", "", field.levels)
        if field.kind == "category"
        else Column(field.name, "gaussian", "")
        for field in values.schema.used
    ]


def spread_out(column: Column, values: Values) -> Array:
    """(rows, 1) numbers, or an indicator for each level; NaN for a gap."""
    x = column.encode(values[column.name])[:, None]
    return np.where(np.isnan(x), x, x == np.arange(len(column.levels))) if column.levels else x


@dataclass(frozen=True, eq=False)
class Features:
    """A gap takes its column's median, or for a category the shares of the levels."""

    columns: list[Column]
    stand_ins: Array

    @classmethod
    def of(cls, columns: list[Column], values: Values) -> Self:
        parts = [
            (np.nanmean if c.levels else np.nanmedian)(spread_out(c, values), axis=0)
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

    def with_gaps(self, values: Values) -> Array:
        return np.hstack([spread_out(column, values) for column in self.columns])

    def __call__(self, values: Values) -> Array:
        x = self.with_gaps(values)
        return np.where(np.isnan(x), self.stand_ins, x)
