"""Weighted rows, handed out in float64 blocks and never copied whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from scipy import sparse

from dualflat.engine.sparse import some_rows
from dualflat.numeric.arrays import Array, Matrix

if TYPE_CHECKING:
    from dualflat.engine.journal import Journal
    from dualflat.engine.sources.whole import Whole

T = TypeVar("T")
GOLDEN = 0.6180339887498949


@dataclass(frozen=True, eq=False)
class Rows:
    table: Matrix  # dense of any real dtype and layout, or CSR
    weights: Array | None = None
    # The true values, with NaN in their gaps, if `table` has stand-ins for gaps or for strays.
    # Starts and floors may use stand-ins, and a likelihood never does.
    actual: Array | None = None
    observations: float | None = None  # overrides `size`
    # All the rows, if these are only a sample. A sweep goes over those, and all else uses these.
    whole: "Whole | None" = None
    journal: "Journal | None" = None  # where passes over the rows are checkpointed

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
        return self.observations or self._size(self.is_counted)

    @property
    def is_counted(self) -> bool:
        if self.whole is not None:
            return self.whole.census.is_counted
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
        return replace(self, observations=self._size(weight_type == "frequency"))

    def _size(self, is_counted: bool) -> float:
        everyone = self if self.whole is None else self.whole.census
        return everyone.total_weight if is_counted else everyone.effective_size

    @property
    def whole_weight(self) -> float:
        return self.total_weight if self.whole is None else self.whole.census.total_weight

    @property
    def local(self) -> Self:
        """Only the rows that are here."""
        return self if self.whole is None else replace(self, whole=None, journal=None)

    def across(self, work: Callable[["Rows"], T], merge: Callable[[T, T], T]) -> T:
        """`work` of all the rows, with no stand-ins: at once, or merged over a source's chunks."""
        return work(self.exact) if self.whole is None else self.whole.fold(work, merge)

    @property
    def exact(self) -> Self:
        """The rows with no stand-ins."""
        if self.actual is None:
            return self
        return type(self)(self.actual, self.weights, whole=self.whole)

    @cached_property
    def has_gaps(self) -> bool:
        return self.actual is not None and bool(np.isnan(self.actual).any())

    @property
    def are_empty(self) -> Array | np.bool_:
        """For each row, whether all of it is missing; or one False if none has a gap."""
        return np.isnan(self.exact.table).all(axis=1) if self.has_gaps else np.False_

    def part(self, columns: slice) -> Self:
        actual = None if self.actual is None else self.actual[:, columns]
        whole = self.whole and self.whole.part(columns)
        return type(self)(self.table[:, columns], self.weights, actual, whole=whole)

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
        block = some_rows(self.table, span).astype(float, copy=False)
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
        return self.local if len(positions) == len(self) else self.take(positions)


def stacked(parts: Sequence[Rows]) -> Rows:
    tables = [part.table for part in parts]
    is_sparse = any(part.is_sparse for part in parts)
    table = (
        sparse.vstack(list(map(sparse.csr_array, tables)), "csr")
        if is_sparse
        else np.concatenate(tables)
    )
    if all(part.weights is None for part in parts):
        return Rows(table)
    return Rows(table, np.concatenate([part.block_weights() for part in parts]))


def golden_positions(n: int, count: int) -> Array:
    """Multiples of the golden ratio below n: even, yet in step with no period of the rows."""
    return (np.arange(count) * GOLDEN % 1 * n).astype(np.intp)
