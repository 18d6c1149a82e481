"""What cells are worth as numbers, which needs no PyArrow until there is text to parse."""

from typing import NamedTuple, Self

import numpy as np

from dualflat.numeric.arrays import Array

STRICT = 2
UNITS = ("", "%", *"$€£¥₹₩₽₺", "US$", "R$", "A$", "C$", "USD", "EUR", "GBP", "CHF", "zł", "kr")


class Numerals(NamedTuple):
    """What some cells are worth under each decimal mark; NaN where they are no number."""

    point: Array
    comma: Array
    side: Array  # −1 for ≤5, 1 for ≥5 or 5+, STRICT times that for <5 or >5, and 0 for 5
    unit: Array  # places in UNITS
    is_code: Array

    @classmethod
    def none(cls, n: int) -> Self:
        nothing = np.full((2, n), np.nan)
        return cls(nothing[0], nothing[1], np.zeros(n, int), np.zeros(n, int), np.zeros(n, bool))

    @property
    def is_number(self) -> Array:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    def chosen(self, decimal: str) -> Array:
        """`decimal` settles only the cells that could be read both ways."""
        first, second = (self.point, self.comma) if decimal == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)
