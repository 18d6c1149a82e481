"""Choosing rows: evenly, with no random state, or at random by weight.

Every even sample comes from one sequence, the fractional parts of the multiples of the golden
ratio. It is in step with no period of the rows, and a row's number alone gives its draw, so a
sample does not depend on how a table is cut into chunks.
"""

from functools import singledispatch

import numpy as np

from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array

GOLDEN = 0.6180339887498949
_BLOCK = 1 << 17


@singledispatch
def uniforms(numbers: Array) -> Array:
    """For each row's number, a stand-in for a uniform draw from [0, 1)."""
    draws = numbers * GOLDEN
    return np.subtract(draws, np.floor(draws), out=draws)


def even_positions(n: int, count: int) -> Array:
    """`count` positions below n, of which a few may repeat."""
    return (uniforms(np.arange(count)) * n).astype(np.intp)


def picked(numbers: Array, chances: Array | float, required: Array) -> Array:
    """The positions of the rows whose draw is below their chance, or whose number is required."""
    chosen = np.flatnonzero((uniforms(numbers) < chances) | np.isin(numbers, required))
    return chosen[numbers[chosen].argsort()]


def some_of_each(codes: Array, most: int = 100) -> Array:
    """The positions of up to `most` rows with each code, spread evenly among that code's rows."""
    order = codes.argsort(kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    some = [run if len(run) <= most else run[even_positions(len(run), most)] for run in runs]
    return np.unique(np.concatenate(some))


def draw(weights: Array, n: int, rng: np.random.Generator) -> Array:
    """n positions, with replacement, in proportion to `weights`."""
    return positions_at(weights, rng.random(n))


def positions_at(weights: Array, shares: Array) -> Array:
    """Where the running total of the weights passes each of these shares of the whole."""
    if len(weights) > 4 * _BLOCK:
        return _by_blocks(weights, shares)
    cumulative = weights.cumsum()
    marks = np.minimum(shares * cumulative[-1], np.nextafter(cumulative[-1], 0))
    return cumulative.searchsorted(marks, side="right")


def _by_blocks(weights: Array, shares: Array) -> Array:
    """The same in two stages, since threads cannot share one running total."""
    blocks = [weights[start : start + _BLOCK] for start in range(0, len(weights), _BLOCK)]
    totals = np.array(gather(np.sum, blocks), dtype=float)
    own, positions = positions_at(totals, shares), np.empty(len(shares), np.intp)
    within = (shares * totals.sum() - (totals.cumsum() - totals)[own]) / totals[own]

    def work(block: int) -> None:
        which = own == block
        positions[which] = block * _BLOCK + positions_at(blocks[block], within[which].clip(0, 1))

    gather(work, np.unique(own).tolist())
    return positions


def distinct_rows(x: Array) -> tuple[Array, Array]:
    """The first of each set of equal rows, and each row's set, numbered as they come.

    Missing values count as equal. Rows are compared by a 64-bit hash, which is quick to sort.
    """
    bits = np.where(np.isnan(x), np.inf, np.add(x, 0.0, dtype=float)).view(np.uint64)  # no −0
    bits ^= bits >> np.uint64(32)
    factors = np.random.default_rng(0).integers(1 << 63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    _, first, sets = np.unique(bits @ factors, return_index=True, return_inverse=True)
    return np.sort(first), first.argsort().argsort()[sets]
