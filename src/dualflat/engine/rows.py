"""Weighted rows, handed out in float64 blocks and never copied whole."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from scipy import sparse

from dualflat.data.intervals import joined_bounds
from dualflat.engine.backend import Backend, Device
from dualflat.engine.sampling import even_positions
from dualflat.engine.sparse import some_rows
from dualflat.engine.totals import RowTotals
from dualflat.io.journal import Journal
from dualflat.numeric.arrays import Array, Matrix, Remote, on_host

T = TypeVar("T")


class FullData(Protocol):
    """All the rows of a table that is visited a chunk at a time."""

    @property
    def totals(self) -> RowTotals: ...

    @property
    def backend(self) -> Backend | None: ...

    def blocks(self) -> Iterator["Rows"]:
        """One pass, for a source that this process reads."""

    def fold(self, work: Callable[["Rows"], T], merge: Callable[[T, T], T]) -> T: ...

    def part(self, columns: slice) -> Self: ...

    def held_by(self, backend: Backend | None) -> Self: ...


@dataclass(frozen=True, eq=False)
class Rows:
    table: Matrix  # dense of any real dtype and layout, or CSR
    weights: Array | None = None
    # The true values, with NaN where one is missing, if `table` has imputed values in place of
    # missing ones or outliers. Starts and floors may use those, and a likelihood never does.
    actual: Array | None = None
    observations: float | None = None  # overrides `size`
    # All the rows, if these are only a sample. A sweep goes over those, and all else uses these.
    full: FullData | None = None
    journal: Journal | None = None  # where passes over the rows are checkpointed
    # Other arrays with an entry for each row, such as known labels. They follow the rows about.
    aligned: Mapping[str, Array] = field(default_factory=dict)
    # (rows, columns, 2): the ends of each censored value, and NaN for any other. A censored value
    # is NaN in `actual` too, so that what knows nothing of bounds can leave it out.
    bounds: Array | None = None
    device: Device | None = None  # where these rows, and any sample of them, are swept

    def __len__(self) -> int:
        return self.table.shape[0]

    @property
    def columns(self) -> int:
        return self.table.shape[1]

    @cached_property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.table)

    @cached_property
    def remote(self) -> Any:
        """The table if it is on a device, or else None. It suits NumPy's `like=`."""
        return self.table if isinstance(self.table, Remote) else None

    @cached_property
    def backend(self) -> Backend | None:
        if self.full is not None:
            return self.full.backend
        return None if self.device is None else self.device.holding(self.exact)

    def on(self, device: Device | None) -> Self:
        """The same rows, to be swept on a device."""
        if device is None:
            return self
        full = self.full
        return replace(self, device=device, full=full and full.held_by(device.holding(self)))

    @cached_property
    def is_packed(self) -> bool:
        """Whether a kernel can take the table as it is, in either precision."""
        table = self.table
        is_float = table.dtype in (np.float32, np.float64)
        return not self.is_sparse and is_float and table.flags.c_contiguous and table.flags.aligned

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
        if self.full is not None:
            return self.full.totals.is_counted
        return self.weights is None or bool((self.weights == np.floor(self.weights)).all())

    def counts_rows(self, weight_type: str) -> bool:
        """Whether weights of this type are frequencies."""
        return self.is_counted if weight_type == "auto" else weight_type == "frequency"

    @property
    def effective_size(self) -> float:
        shares = self.block_weights() / self.total_weight
        return float(1 / (shares @ shares))

    def totals(self, mark: int = 0) -> RowTotals:
        """Those of the rows that are here."""
        size = len(self) if self.weights is None else self.effective_size
        norm = self.total_weight / math.sqrt(size)
        return RowTotals(len(self), self.total_weight, norm, self.is_counted, mark)

    def frequencies(self) -> Array:
        """The weights, scaled to sum to `size`."""
        return self.block_weights() * (self.size / self.total_weight)

    def sized(self, weight_type: str) -> Self:
        """With weights that are said to be "frequency" or "sampling" ones; "auto" guesses."""
        if weight_type == "auto":
            return self
        return replace(self, observations=self._size(weight_type == "frequency"))

    def _size(self, is_counted: bool) -> float:
        everyone = self if self.full is None else self.full.totals
        return everyone.total_weight if is_counted else everyone.effective_size

    @property
    def full_weight(self) -> float:
        return self.total_weight if self.full is None else self.full.totals.total_weight

    @property
    def local(self) -> Self:
        """Only the rows that are here."""
        return self if self.full is None else replace(self, full=None, journal=None)

    def across(self, work: Callable[["Rows"], T], merge: Callable[[T, T], T]) -> T:
        """`work` of all the exact rows: at once, or merged over a source's chunks."""
        return work(self.exact) if self.full is None else self.full.fold(work, merge)

    def swept(self, work: Callable[["Rows"], T], merge: Callable[[T, T], T]) -> T:
        """`across`, for work that is worth doing on a device."""
        return self.across(work, merge) if self.backend is None else self.backend.fold(work, merge)

    @property
    def exact(self) -> Self:
        """The rows with their true values, and no imputed ones."""
        if self.actual is None:
            return self
        return replace(self, table=self.actual, actual=None, observations=None, journal=None)

    @property
    def for_sweeps(self) -> "Rows":
        """The exact rows, with those that miss the same columns together."""
        return self if self.actual is None else self.once("sorted", _sorted)

    def once(self, key: Hashable, compute: Callable[["Rows"], T]) -> T:
        """`compute(self)`, which is kept for as long as these rows are."""
        known = vars(self).setdefault("_known", {})
        if key not in known:
            known[key] = compute(self)
        return known[key]

    @cached_property
    def has_missing(self) -> bool:
        return self.actual is not None and bool(np.isnan(self.actual).any())

    @property
    def are_empty(self) -> Array | np.bool_:
        """For each row, whether all of it is missing; or one False if no value is."""
        if not self.has_missing:
            return np.False_
        is_empty = np.isnan(self.exact.table).all(axis=1)
        return (
            is_empty if self.bounds is None else is_empty & np.isnan(self.bounds).all(axis=(1, 2))
        )

    @cached_property
    def censored_columns(self) -> Array:
        """Whether each column has a censored value."""
        if self.bounds is None:
            return np.zeros(self.columns, dtype=bool)
        return np.asarray(on_host(~np.isnan(self.bounds[..., 0]).all(axis=0)))

    def within(self, span: slice) -> Self:
        """One block of the table, with its bounds."""
        return type(self)(
            self.block(span), bounds=None if self.bounds is None else self.bounds[span]
        )

    def part(self, columns: slice) -> Self:
        actual = None if self.actual is None else self.actual[:, columns]
        full = self.full and self.full.part(columns)
        bounds = None if self.bounds is None else self.bounds[:, columns]
        return type(self)(self.table[:, columns], self.weights, actual, full=full, bounds=bounds)

    def spans(self, most: int) -> list[slice]:
        """Consecutive, nearly equal ranges of at most about `most` rows."""
        n = len(self)
        if self.remote is not None:
            most *= self.remote.device.block_scale
        if n <= most:
            return [slice(0, n)]
        count = -(-n // most)
        size = -(-n // (count + count % 2))  # an even count keeps two threads level
        size += (8 - size) % 16  # whole vectors, and no stride that aliases in cache
        return [slice(start, min(start + size, n)) for start in range(0, n, size)]

    def block(self, span: slice | Array = slice(None), keep_sparse: bool = False) -> Matrix:
        """Contiguous float64 rows; CSR if the table is and the caller can take it."""
        if self.remote is not None:
            return self.table[span].astype(float, copy=False)
        if not self.is_sparse:
            can_take = not isinstance(span, slice) and self.table.flags.c_contiguous
            return np.ascontiguousarray(
                self.table.take(span, 0) if can_take else self.table[span], float
            )
        block = some_rows(self.table, span).astype(float, copy=False)
        return block if keep_sparse else block.toarray()

    def block_weights(self, span: slice = slice(None)) -> Array:
        if self.weights is None:
            return np.ones(len(range(*span.indices(len(self)))), like=self.remote)
        return self.weights[span]

    def take(self, indices: Array, weights: Array | None = None) -> Self:
        """A float64 copy of some rows, with their own weights unless others are given."""
        if weights is None and self.weights is not None:
            weights = self.weights[indices]
        actual = None if self.actual is None else self.actual[indices]
        aligned = {name: values[indices] for name, values in self.aligned.items()}
        table = self.table[indices].astype(float, copy=False)
        bounds = None if self.bounds is None else self.bounds[indices]
        return type(self)(
            table, weights, actual, aligned=aligned, bounds=bounds, device=self.device
        )

    def counted(self) -> Array:
        """The positions of the rows whose weight is above 0."""
        return np.arange(len(self)) if self.weights is None else np.flatnonzero(self.weights)

    def spread(self, most: int) -> Array:
        """The positions of at most `most` rows of weight above 0, spread over the whole table."""
        kept = None if self.weights is None else self.counted()
        n = len(self) if kept is None else len(kept)
        if n <= most:
            return self.counted()
        positions = np.sort(even_positions(n, most))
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
    aligned = {name: np.concatenate([p.aligned[name] for p in parts]) for name in parts[0].aligned}
    weights, bounds = None, joined_bounds([(part.table.shape, part.bounds) for part in parts])
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([part.block_weights() for part in parts])
    return Rows(table, weights, aligned=aligned, bounds=bounds)


def _sorted(rows: Rows) -> Rows:
    is_sorted = rows.has_missing and rows.full is None
    return rows.exact.take(pattern_order(rows.exact.table)) if is_sorted else rows.exact


def pattern_order(x: Array) -> Array:
    """An order of the rows in which those that miss the same columns are together."""
    return np.lexsort(np.packbits(np.isnan(x), axis=1).T[::-1])
