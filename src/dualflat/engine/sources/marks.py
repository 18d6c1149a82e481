"""What one pass learns of a source's values: its extreme rows, and a checksum."""

from functools import singledispatch
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from dualflat.engine.kernels.survey import checksum, find_extremes
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.engine.totals import RowTotals
from dualflat.numeric.arrays import Array, Matrix


class ExtremeRows(NamedTuple):
    """Rows that a sample must have: each column's extremes, one in which it is missing, and one in
    which it is censored."""

    scores: Array
    places: Array

    @classmethod
    def of(cls, x: Matrix, numbers: Array, bounds: Array | None = None) -> Self:
        if sparse.issparse(x):  # there are too many columns, but the largest code matters
            x = x.max(axis=1).toarray().reshape(-1, 1)
        found = cls(np.full((x.shape[1], 4), np.inf), np.full((x.shape[1], 4), -1))
        find_extremes(np.ascontiguousarray(x, float, like=x), numbers, *found)
        if bounds is not None:
            found.scores[:, 3] = np.where(np.isnan(bounds[..., 0]), np.inf, numbers[:, None]).min(0)
            found.places[:, 3] = np.nan_to_num(found.scores[:, 3], posinf=-1)
        return found

    def plus(self, later: Self) -> Self:
        is_new = later.scores < self.scores
        return type(self)(*(np.where(is_new, b, a) for a, b in zip(self, later, strict=True)))


@singledispatch
def marked(x: Array, numbers: Array) -> int:
    return int(checksum(np.ascontiguousarray(x, float).view(np.uint64), numbers))


def mark_of(rows: Rows, numbers: Array) -> int:
    mark = 0 if rows.weights is None else marked(rows.weights[:, None], ~numbers)
    for values in rows.aligned.values():
        mark += marked(values[:, None], ~numbers)
    if rows.bounds is not None:  # of the censored rows alone, as another chunk may have no bounds
        own = ~np.isnan(rows.bounds).all(axis=(1, 2))
        mark += marked(rows.bounds.reshape(len(rows), -1)[own], numbers[own])
    if rows.is_sparse:
        entries = np.column_stack([rows.table.data, rows.table.indices])
        return (mark + marked(entries, numbers.repeat(np.diff(rows.table.indptr)))) % 2**64
    spans = rows.spans(max(1, (1 << 18) // rows.columns))
    return (mark + sum(gather(lambda span: marked(rows.table[span], numbers[span]), spans))) % 2**64


def check_unchanged(before: RowTotals, now: RowTotals) -> None:
    if (before.n, before.mark) != (now.n, now.mark):
        counts = f" ({before.n:,} rows, and then {now.n:,})" * (before.n != now.n)
        raise ValueError(
            f"X changed between passes{counts}. It must give the same rows in the same order each "
            f"time; partial_fit takes any stream"
        )
