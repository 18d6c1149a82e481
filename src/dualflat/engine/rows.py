"""Weighted rows, handed out in float64 blocks and never copied whole."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from dualflat.numeric.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class Rows:
    table: Matrix  # dense of any real dtype and layout, or CSR
    weights: Array | None = None
    # The true values, with NaN in their gaps, if `table` has stand-ins for gaps or for strays.
    # Starts and floors may use stand-ins, and a likelihood never does.
    actual: Array | None = None
    observations: float | None = None  # overrides `size`

    def __len__(self) -> int:
        return self.table.shape[0]

    @property
    def columns(self) -> int:
        return self.table.shape[1]

    @cached_property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.table)

    @cached_property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @cached_property
    def size(self) -> float:
        """The number of observations that the rows stand for.

        Whole-number weights are frequencies. Others count by their effective size, (Σw)² / Σw²,
        which rescaling them does not change.
        """
        return self.observations or (self.total_weight if self.is_counted else self.effective_size)

    @property
    def is_counted(self) -> bool:
        return self.weights is None or bool((self.weights == np.floor(self.weights)).all())

    @property
    def effective_size(self) -> float:
        shares = self.block_weights() / self.total_weight
        return float(1 / (shares @ shares))

    def frequencies(self) -> Array:
        """The weights, scaled to sum to `size`."""
        return self.block_weights() * (self.size / self.total_weight)

    def sized(self, weight_type: str) -> Self:
        """With weights that are said to be "frequency" or "sampling" ones; "auto" guesses."""
        if weight_type == "auto":
            return self
        size = self.total_weight if weight_type == "frequency" else self.effective_size
        return replace(self, observations=size)

    @property
    def exact(self) -> Self:
        """The rows with no stand-ins."""
        return self if self.actual is None else type(self)(self.actual, self.weights)

    @cached_property
    def has_gaps(self) -> bool:
        return self.actual is not None and bool(np.isnan(self.actual).any())

    def part(self, columns: slice) -> Self:
        actual = None if self.actual is None else self.actual[:, columns]
        return type(self)(self.table[:, columns], self.weights, actual)

    def spans(self, most: int) -> list[slice]:
        """Consecutive, nearly equal ranges of at most about `most` rows."""
        n = len(self)
        if n <= most:
            return [slice(0, n)]
        count = -(-n // most)
        size = -(-n // (count + count % 2))  # an even count keeps two threads level
        size += (8 - size) % 16  # whole vectors, and no stride that aliases in cache
        return [slice(start, min(start + size, n)) for start in range(0, n, size)]

    def block(self, span: slice | Array = slice(None), keep_sparse: bool = False) -> Matrix:
        """Contiguous float64 rows; CSR if the table is and the caller can take it."""
        if not self.is_sparse:
            can_take = not isinstance(span, slice) and self.table.flags.c_contiguous
            return np.ascontiguousarray(
                self.table.take(span, 0) if can_take else self.table[span], float
            )
        whole = isinstance(span, slice) and span.indices(len(self)) == (0, len(self), 1)
        block = (self.table if whole else self.table[span]).astype(float, copy=False)
        return block if keep_sparse else block.toarray()

    def block_weights(self, span: slice = slice(None)) -> Array:
        if self.weights is None:
            return np.ones(len(range(*span.indices(len(self)))))
        return self.weights[span]

    def take(self, indices: Array, weights: Array | None = None) -> Self:
        """A float64 copy of some rows, with their own weights unless others are given."""
        if weights is None and self.weights is not None:
            weights = self.weights[indices]
        actual = None if self.actual is None else self.actual[indices]
        return type(self)(self.table[indices].astype(float, copy=False), weights, actual)

    def counted(self) -> Array:
        """The positions of the rows whose weight is above 0."""
        return np.arange(len(self)) if self.weights is None else np.flatnonzero(self.weights)

    def spread(self, most: int) -> Array:
        """The positions of at most `most` rows of weight above 0, spread over the whole table."""
        kept = None if self.weights is None else self.counted()
        n = len(self) if kept is None else len(kept)
        if n <= most:
            return self.counted()
        positions = np.sort(golden_positions(n, most))
        positions = positions[np.append(True, positions[1:] > positions[:-1])]
        return positions if kept is None else kept[positions]

    def thinned(self, most: int) -> Self:
        positions = self.spread(most)
        return self if len(positions) == len(self) else self.take(positions)


def golden_positions(n: int, count: int) -> Array:
    """Multiples of the golden ratio below n: even, yet in step with no period of the rows."""
    return (np.arange(count) * 0.6180339887498949 % 1 * n).astype(np.intp)
