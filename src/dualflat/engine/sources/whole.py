"""All the rows of a source, and the sample that stands for them in starts and floors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from dualflat.engine.gaps import pattern_order
from dualflat.engine.rows import GOLDEN, Rows, stacked
from dualflat.engine.sources.census import Census, Landmarks, check_unchanged, mark_of
from dualflat.engine.sources.source import Chunk, Merge, Source
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, on_host

T = TypeVar("T")
Reader = Callable[[Any, Array | None], Rows]  # checks a chunk's data, with its weights

_FEWEST, _ROWS, _ENTRIES = 2000, 100_000, 1 << 22  # in a sample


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
        check_unchanged(self.census, census)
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
    drawn = whole.fold_parts(
        partial(_draw, share, census.total_weight / census.n, landmarks.places), list.__add__
    )
    return whole, stacked(drawn)


def sample_size(width: float, least: int = 0) -> int:
    return max(least, _FEWEST, min(_ROWS, int(_ENTRIES / width)))


def picked(numbers: Array, share: Array | float, required: Array) -> Array:
    """The positions of an even share of some rows, by their numbers, and of any that are
    required."""
    chosen = np.flatnonzero((numbers * GOLDEN % 1 < share) | np.isin(numbers, required))
    return chosen[numbers[chosen].argsort()]


def weights_of(X: Any, given: Any) -> tuple[Array | None, bool]:
    """Checked weights for one chunk of many, and whether any row counts."""
    n, given = np.shape(X)[0], on_host(given)
    if not n or (given is not None and np.shape(given) in ((), (n,)) and not np.any(given)):
        return np.zeros(n), False
    return checks.as_weights(given, n), True


def both(first: Any, second: Any, a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    """A merge of pairs."""
    return first(a[0], b[0]), second(a[1], b[1])


def _as_part(read: Reader, chunk: Chunk) -> Part | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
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


def _draw(share: float, usual: float, required: Array, part: Part) -> list[Rows]:
    """A row's chance goes with its weight, and its new weight makes up for that."""
    if part.weights is None or share >= 1:
        return [part.rows.take(picked(part.numbers, share, required))]
    kept = picked(part.numbers, share * part.weights / usual, required)
    return [part.rows.take(kept, np.maximum(share * part.weights[kept], usual))]


def _counted(work: Callable[[Part], T], part: Part) -> tuple[Census, T]:
    return part.census, work(part)


def _on_rows(work: Callable[[Rows], T], columns: slice | None, part: Part) -> T:
    return work(part.rows if columns is None else part.rows.part(columns))
