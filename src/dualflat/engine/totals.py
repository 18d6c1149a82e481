"""How many rows there are and what they weigh, in a form that adds up over chunks."""

import math
from typing import NamedTuple, Self


class RowTotals(NamedTuple):
    n: int
    total_weight: float
    norm: float  # of the weights
    is_counted: bool
    mark: int = 0  # a checksum

    def plus(self, other: Self) -> Self:
        return type(self)(
            self.n + other.n,
            self.total_weight + other.total_weight,
            math.hypot(self.norm, other.norm),
            self.is_counted and other.is_counted,
            (self.mark + other.mark) % 2**64,
        )

    @property
    def effective_size(self) -> float:
        return (self.total_weight / self.norm) ** 2

    def size(self, weight_type: str = "auto") -> float:
        is_counted = self.is_counted if weight_type == "auto" else weight_type == "frequency"
        return self.total_weight if is_counted else self.effective_size
