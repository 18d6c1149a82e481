"""Tables of all pairs, a block at a time, with the entries that cancel done again."""

import itertools
import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from dualflat.engine.kernels.offsets import add_offsets
from dualflat.engine.kernels.sparse import add_sparse_products, multiply_rows, parts_of
from dualflat.engine.kernels.squares import scaled_pair_squares, shift_strip
from dualflat.engine.threads import gather
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, lengths_of

Exact = Callable[[Array, Array], Array]  # the entries at some rows and columns, without cancelling

# Rounding costs a few 1e-16 of the terms, so a result above this share of them is good to 1e-9.
TRUSTED = 2e-6
ENTRIES = 1 << 18  # in the temporary arrays of one step
_NARROWEST = 512  # columns of a strip, below which a product slows down


class Side(NamedTuple):
    """One side of the table a_i + b_j − ⟨x_i, y_j⟩."""

    offset: Array
    vectors: Matrix
    size: Array  # of the terms that went into the offset


def check_size(n: int, m: int) -> None:
    checks.check_memory(n * m, f"a table of {n:,} × {m:,} pairs", "take the rows in batches")


def tabulate(
    n: int, m: int, block: Callable[[slice, slice], Array], height: int, width: int
) -> Array:
    check_size(n, m)
    table = np.empty((n, m))

    def work(corner: tuple[int, int]) -> None:
        rows, columns = slice(corner[0], corner[0] + height), slice(corner[1], corner[1] + width)
        table[rows, columns] = block(rows, columns)

    gather(work, list(itertools.product(range(0, n, height), range(0, m, width))))
    return table


def by_product(left: Side, right: Side, exact: Exact, cost: int) -> Array:
    """a_i + b_j − ⟨x_i, y_j⟩, which is never negative. An exact entry takes `cost` numbers."""
    trusted = _trusted(left.vectors)
    with np.errstate(all="ignore"):
        table = _products(left.vectors, right.vectors)
        rows = np.stack([left.offset, trusted * left.size, trusted * lengths_of(left.vectors)])
        columns = np.stack([right.offset, trusted * right.size, lengths_of(right.vectors)])
    return _finished(table, -1.0, rows, columns, exact, cost)


def squared_gaps(p: Array, q: Array, lengths: tuple[Array, Array]) -> Array:
    """‖x_i − y_j‖², where x and y are the rows of p and q over their `lengths`.

    Rows are measured from y_0 a strip of columns at a time, so that no copy leaves the cache.
    """
    sides, d = [np.require(x, float, ["C", "A"]) for x in (p, q)], p.shape[1]
    width = max(_NARROWEST, ENTRIES // 4 // (len(p) + len(q)))
    origin, squares = q[0] / lengths[1][0], [np.zeros(len(x)) for x in sides]

    def product(start: int) -> Array:
        strips = [np.empty((len(x), min(width, d - start))) for x in sides]
        for x, own, strip, sums in zip(sides, lengths, strips, squares, strict=True):
            shift_strip(x, own, origin, start, strip, sums)
        return strips[0] @ strips[1].T

    def exact(i: Array, j: Array) -> Array:
        out = np.empty(len(i))
        first, second = ((sides[n], lengths[n], at.astype(np.int64)) for n, at in enumerate((i, j)))
        scaled_pair_squares(*first, *second, out)
        return out

    with np.errstate(all="ignore"):
        table, trusted = reduce(operator.iadd, map(product, range(0, d, width))), _trusted(p)
        rows, columns = (
            np.stack([own, trusted * own, factor * np.sqrt(own)])
            for own, factor in zip(squares, (trusted, 2), strict=True)
        )
    return _finished(table, -2.0, rows, columns, exact, 1)


def with_offsets(table: Array, left: Side, right: Side, exact: Exact, cost: int) -> Array:
    """a_i + b_j + a table that was summed along the left side's rows, with no product."""
    trusted = _trusted(left.vectors)
    rows, columns = (
        np.stack([side.offset, trusted * side.size + 1e-290, np.zeros(len(side.size))])
        for side in (left, right)
    )
    return _finished(table, 1.0, rows, columns, exact, cost)


def _products(x: Matrix, y: Matrix) -> Array:
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x @ y.T)
    table = np.zeros((x.shape[0], y.shape[0]))
    if isinstance(y, np.ndarray):
        multiply_rows(*parts_of(x), np.ascontiguousarray(y.T), table)
    else:
        add_sparse_products(*parts_of(x), *parts_of(y.tocsc()), table)
    return table


def _trusted(vectors: Matrix) -> float:
    """Rounding grows with the length of a sum, and sparse rows are summed one term at a time."""
    if isinstance(vectors, np.ndarray):
        return TRUSTED * max(1, vectors.shape[1] / 20_000)
    return TRUSTED * max(1, np.diff(vectors.indptr).max() / 200)


def _finished(
    table: Array, factor: float, left: Array, right: Array, exact: Exact, cost: int
) -> Array:
    add_offsets(table, factor, left, right, is_doubtful := np.empty(table.shape, dtype=bool))
    doubtful = np.flatnonzero(is_doubtful)  # NaN and inf too, as the terms are then inf
    step = max(1, ENTRIES // cost)
    for start in range(0, len(doubtful), step):
        rows, columns = np.divmod(doubtful[start : start + step], table.shape[1])
        table[rows, columns] = exact(rows, columns)
    return table
