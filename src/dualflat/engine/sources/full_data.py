"""All the rows of a source, and the sample that stands for them in starts and floors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from dualflat.engine.backend import Backend
from dualflat.engine.rows import Rows, pattern_order, stacked
from dualflat.engine.sampling import picked, some_of_each
from dualflat.engine.sources.marks import ExtremeRows, check_unchanged, mark_of
from dualflat.engine.sources.source import Chunk, Merge, Source
from dualflat.engine.totals import RowTotals
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, Remote, on_host

T = TypeVar("T")
Reader = Callable[[Any, Array | None], Rows]  # checks a chunk's data, with its weights

_FEWEST, _ROWS, _ENTRIES = 2000, 100_000, 1 << 22  # in a sample


class Part(NamedTuple):
    """A checked chunk, with no imputed values. As a tuple of arrays, Dask can tell its size."""

    table: Matrix
    weights: Array | None  # all above 0
    start: int
    positions: Array | None  # of its rows in the chunk, unless they are all there and in order
    totals: RowTotals
    aligned: Mapping[str, Array]
    bounds: Array | None

    @property
    def rows(self) -> Rows:
        return Rows(self.table, self.weights, aligned=self.aligned, bounds=self.bounds)

    @property
    def numbers(self) -> Array:
        if self.positions is not None:
            return self.start + self.positions
        return self.start + np.arange(self.totals.n, like=self.rows.remote)

    @property
    def nbytes(self) -> int:
        return 8 * self.table.size * (1 if self.bounds is None else 3)


@dataclass(frozen=True, eq=False)
class SourceData:
    """The `FullData` of a source."""

    parts: Source
    totals: RowTotals
    backend: Backend | None = None
    columns: slice | None = None

    def fold(self, work: Callable[[Rows], T], merge: Merge[T]) -> T:
        return self.fold_parts(partial(_on_rows, work, self.columns), merge)

    def fold_parts(self, work: Callable[[Part], T], merge: Merge[T]) -> T:
        totals, result = self.parts.fold(
            partial(_counted, work), partial(both, RowTotals.plus, merge)
        )
        check_unchanged(self.totals, totals)
        return result

    def blocks(self) -> Iterator[Rows]:
        totals = RowTotals(0, 0, 0, True)
        for part in self.parts.items():
            totals = totals.plus(part.totals)
            yield part.rows
        check_unchanged(self.totals, totals)

    def held_by(self, backend: Backend | None) -> Self:
        return replace(self, backend=backend)

    def part(self, columns: slice) -> Self:
        return replace(self, backend=None, columns=columns)


def surveyed(
    source: Source,
    read: Reader,
    least: int,
    is_costly: bool = False,
    aligned: Mapping[str, Array] | None = None,
) -> tuple[SourceData, Rows]:
    """In two passes: the first checks and counts, and the second draws `least` rows or more from
    all over the source. Neither depends on how it is cut into chunks.

    The `aligned` arrays hold codes, and the sample has some rows with each.
    """
    aligned = aligned or {}
    parts = source.prepared(partial(_as_part, read, aligned), is_costly)
    totals, extremes, width = parts.fold(_survey, _joined)
    full, share = SourceData(parts, totals), sample_size(width, least) / totals.n
    required = np.concatenate([extremes.places.ravel(), *map(some_of_each, aligned.values())])
    work = partial(_draw, share, totals.total_weight / totals.n, required)
    drawn = full.fold_parts(work, list.__add__)
    return full, stacked(drawn)


def sample_size(width: float, least: int = 0) -> int:
    return max(least, _FEWEST, min(_ROWS, int(_ENTRIES / width)))


def weights_of(X: Any, given: Any) -> tuple[Array | None, bool]:
    """Checked weights for one chunk of many, and whether any row counts."""
    n, given = np.shape(X)[0], given if isinstance(given, Remote) else on_host(given)
    if not n or (given is not None and np.shape(given) in ((), (n,)) and not np.any(given)):
        return np.zeros(n), False
    return checks.as_weights(given, n), True


def both(first: Any, second: Any, a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    """A merge of pairs."""
    return first(a[0], b[0]), second(a[1], b[1])


def _as_part(read: Reader, aligned: Mapping[str, Array], chunk: Chunk) -> Part | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    checked, positions = read(chunk.data, weights), None
    rows = checked.exact
    if weights is not None and not weights.all():
        positions = np.flatnonzero(weights)
        rows = rows if len(rows) == len(positions) else rows.take(positions)
    if rows.remote is None and checked.has_missing:
        order = pattern_order(rows.table)
        rows, positions = rows.take(order), order if positions is None else positions[order]
    part = Part(rows.table, rows.weights, chunk.start, positions, rows.totals(), {}, rows.bounds)
    part = part._replace(
        aligned={
            name: np.asarray(own, like=rows.remote)[part.numbers] for name, own in aligned.items()
        }
    )
    return part._replace(totals=part.totals._replace(mark=mark_of(part.rows, part.numbers)))


def _survey(part: Part) -> tuple[RowTotals, ExtremeRows, float]:
    """The last is the entries in a row."""
    extremes = ExtremeRows.of(part.table, part.numbers, part.bounds)
    return part.totals, extremes, part.table.size / part.totals.n


def _joined(a: Any, b: Any) -> tuple[RowTotals, ExtremeRows, float]:
    totals = a[0].plus(b[0])
    return totals, a[1].plus(b[1]), a[2] + (b[2] - a[2]) * b[0].n / totals.n


def _draw(share: float, usual: float, required: Array, part: Part) -> list[Rows]:
    """A row's chance goes with its weight, and its new weight makes up for that."""
    if part.weights is None or share >= 1:
        return [part.rows.take(picked(part.numbers, share, required))]
    kept = picked(part.numbers, share * part.weights / usual, required)
    return [part.rows.take(kept, np.maximum(share * part.weights[kept], usual))]


def _counted(work: Callable[[Part], T], part: Part) -> tuple[RowTotals, T]:
    return part.totals, work(part)


def _on_rows(work: Callable[[Rows], T], columns: slice | None, part: Part) -> T:
    return work(part.rows if columns is None else part.rows.part(columns))
