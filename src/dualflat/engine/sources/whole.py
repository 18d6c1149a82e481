"""All the rows of a source, and the sample that stands for them in starts and floors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from dualflat.engine.gaps import pattern_order
from dualflat.engine.kernels.survey import checksum, find_landmarks
from dualflat.engine.rows import GOLDEN, Rows, stacked
from dualflat.engine.sources.source import Chunk, Merge, Source
from dualflat.engine.threads import gather
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix

T = TypeVar("T")
Reader = Callable[[Any, Array | None], Rows]  # checks a chunk's data, with its weights

_ROWS, _ENTRIES = 100_000, 1 << 22  # in a sample


class Census(NamedTuple):
    n: int
    total_weight: float
    norm: float  # of the weights
    is_counted: bool
    mark: int = 0  # a checksum

    @classmethod
    def of(cls, rows: Rows, mark: int = 0) -> Self:
        total = rows.total_weight
        size = len(rows) if rows.weights is None else rows.effective_size
        return cls(len(rows), total, total / math.sqrt(size), rows.is_counted, mark)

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


class Part(NamedTuple):
    """A checked chunk, with NaN in its gaps. As a tuple of arrays, Dask can tell its size."""

    table: Matrix
    weights: Array | None  # all above 0
    start: int
    positions: Array | None  # of its rows in the chunk, unless they are all there and in order
    census: Census

    @property
    def rows(self) -> Rows:
        return Rows(self.table, self.weights)

    @property
    def numbers(self) -> Array:
        return self.start + (np.arange(self.census.n) if self.positions is None else self.positions)

    @property
    def nbytes(self) -> int:
        return 8 * self.table.size


class Landmarks(NamedTuple):
    """Rows that a sample must have: each column's extremes, and one with a gap in it."""

    scores: Array
    places: Array

    @classmethod
    def of(cls, x: Matrix, numbers: Array) -> Self:
        if sparse.issparse(x):  # there are too many columns, but the largest code matters
            x = x.max(axis=1).toarray().reshape(-1, 1)
        found = cls(np.full((x.shape[1], 3), np.inf), np.full((x.shape[1], 3), -1))
        find_landmarks(np.ascontiguousarray(x, float), numbers, *found)
        return found

    def plus(self, later: Self) -> Self:
        is_new = later.scores < self.scores
        return type(self)(*(np.where(is_new, b, a) for a, b in zip(self, later, strict=True)))


@dataclass(frozen=True, eq=False)
class Whole:
    parts: Source
    census: Census
    tensors: Any = None  # the same rows and weights on a device
    columns: slice | None = None

    def fold(self, work: Callable[[Rows], T], merge: Merge[T]) -> T:
        return self.fold_parts(partial(_on_rows, work, self.columns), merge)

    def fold_parts(self, work: Callable[[Part], T], merge: Merge[T]) -> T:
        census, result = self.parts.fold(partial(_counted, work), partial(both, Census.plus, merge))
        if (census.n, census.mark) != (self.census.n, self.census.mark):
            raise ValueError(
                f"X changed between passes ({self.census.n:,} rows, and then {census.n:,}). It "
                f"must "
                f"give the same rows in the same order each time; partial_fit takes any stream"
            )
        return result

    def on_device(self, source: Source) -> Self:
        """For a source whose rows needed no change."""
        if source.tensors is None:
            return self
        from dualflat.engine import device

        x, weights = source.tensors
        if weights is not None:
            weights = device.like(x, checks.as_weights(weights, len(x)))
            x, weights = (x, weights) if weights.all() else (x[weights > 0], weights[weights > 0])
        return replace(self, tensors=(x, weights))

    def part(self, columns: slice) -> Self:
        return replace(self, tensors=None, columns=columns)


def surveyed(
    source: Source, read: Reader, least: int, is_costly: bool = False
) -> tuple[Whole, Rows]:
    """In two passes: the first checks and counts, and the second draws `least` rows or more from
    all over the source. Neither depends on how it is cut into chunks."""
    parts = source.prepared(partial(_as_part, read), is_costly)
    census, landmarks, width = parts.fold(_survey, _joined)
    whole, share = Whole(parts, census), sample_size(width, least) / census.n
    drawn = whole.fold_parts(partial(_draw, share, landmarks.places), list.__add__)
    return whole, stacked(drawn)


def sample_size(width: float, least: int = 0) -> int:
    return max(least, 2000, min(_ROWS, int(_ENTRIES / width)))


def picked(numbers: Array, share: float, required: Array) -> Array:
    """The positions of an even share of some rows, by their numbers, and of any that are
    required."""
    chosen = np.flatnonzero((numbers * GOLDEN % 1 < share) | np.isin(numbers, required))
    return chosen[numbers[chosen].argsort()]


def weights_of(chunk: Chunk) -> Array | None:
    """Checked, though here they may all be 0."""
    n, given = np.shape(chunk.data)[0], chunk.weights
    is_idle = given is not None and np.shape(given) == (n,) and not np.any(given)
    return np.zeros(n) if is_idle else checks.as_weights(given, n)


def mark_of(rows: Rows, numbers: Array) -> int:
    def marked(x: Array, numbers: Array) -> int:
        return int(checksum(np.ascontiguousarray(x, float).view(np.uint64), numbers))

    mark = 0 if rows.weights is None else marked(rows.weights[:, None], ~numbers)
    if rows.is_sparse:
        entries = np.column_stack([rows.table.data, rows.table.indices])
        return (mark + marked(entries, numbers.repeat(np.diff(rows.table.indptr)))) % 2**64
    spans = rows.spans(max(1, (1 << 18) // rows.columns))
    return (mark + sum(gather(lambda span: marked(rows.table[span], numbers[span]), spans))) % 2**64


def both(first: Any, second: Any, a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    """A merge of pairs."""
    return first(a[0], b[0]), second(a[1], b[1])


def _as_part(read: Reader, chunk: Chunk) -> Part | None:
    weights = weights_of(chunk)
    if weights is not None and not weights.any():
        return None
    checked, positions = read(chunk.data, weights), None
    rows = checked.exact
    if weights is not None and not weights.all():
        positions = np.flatnonzero(weights)
        rows = rows if len(rows) == len(positions) else rows.take(positions)
    if checked.has_gaps:
        order = pattern_order(rows.table)
        rows, positions = rows.take(order), order if positions is None else positions[order]
    part = Part(rows.table, rows.weights, chunk.start, positions, Census.of(rows))
    return part._replace(census=part.census._replace(mark=mark_of(rows, part.numbers)))


def _survey(part: Part) -> tuple[Census, Landmarks, float]:
    """The last is the entries in a row."""
    return part.census, Landmarks.of(part.table, part.numbers), part.table.size / part.census.n


def _joined(a: Any, b: Any) -> tuple[Census, Landmarks, float]:
    census = a[0].plus(b[0])
    return census, a[1].plus(b[1]), a[2] + (b[2] - a[2]) * b[0].n / census.n


def _draw(share: float, required: Array, part: Part) -> list[Rows]:
    return [part.rows.take(picked(part.numbers, share, required))]


def _counted(work: Callable[[Part], T], part: Part) -> tuple[Census, T]:
    return part.census, work(part)


def _on_rows(work: Callable[[Rows], T], columns: slice | None, part: Part) -> T:
    return work(part.rows if columns is None else part.rows.part(columns))
