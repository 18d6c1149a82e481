"""Columns without their typos."""

import numpy as np

from dualflat.engine.sampling import even_positions
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array

_TYPO = 10
_SORTED = 50_000  # rows that tell the range of all
_GLANCED, _LARGE = 500, 1 << 19  # rows that clear most columns, in a table of so many entries


def without_extremes(x: Array, beyond: float = 0.5) -> Array:
    """In each column, the few values that lie `beyond` times the range of all the rest outside it
    are drawn back to its edge."""
    if len(x) < 20:
        return x
    sample = x if len(x) <= _SORTED else x[even_positions(len(x), _SORTED)]
    few = 2 + len(sample) // 1000
    if x.ndim == 1 or x.size < _LARGE or len(sample) <= 2 * _GLANCED:
        return _drawn_in(x, *_fences(sample, few, beyond))
    # Some of the rows have a narrower range than all, so a column within their fences is clean.
    low, high, reach = _fences(sample[:: len(sample) // _GLANCED], few, beyond)
    least, most = column_extremes(x)
    is_clean = (least == most) | ((high > low) & (least >= low - reach) & (most <= high + reach))
    if is_clean.all():
        return x
    suspect = x.take(which := np.flatnonzero(~is_clean), axis=1)
    own = _drawn_in(suspect, *_fences(sample.take(which, axis=1), few, beyond))
    if own is not suspect:
        x = x.copy()
        x[:, which] = own
    return x


def without_typos(x: Array) -> Array:
    """The same for values that are ten ranges out, in a table that may have missing ones."""
    if not (is_missing := np.isnan(x)).any():
        return without_extremes(x, _TYPO)
    middles = np.ma.median(np.ma.masked_invalid(x), axis=0).filled(0)
    return np.where(is_missing, x, without_extremes(np.where(is_missing, middles, x), _TYPO))


def column_extremes(x: Array) -> tuple[Array, Array]:
    """NumPy is slow to reduce down short rows, so take many of them as one."""
    many, d = max(1, min(len(x), 512 // x.shape[1])), x.shape[1]
    whole = len(x) // many * many
    long, step = x[:whole].reshape(-1, many * d), max(1, _LARGE // (many * d))
    blocks = [long[start : start + step] for start in range(0, len(long), step)]
    ends = gather(lambda block: np.reshape([block.min(axis=0), block.max(axis=0)], (-1, d)), blocks)
    candidates = np.vstack([*ends, x[whole:]])
    return candidates.min(axis=0), candidates.max(axis=0)


def _fences(sample: Array, few: int, beyond: float) -> tuple[Array, Array, Array]:
    """Each column's range without a few values at either end, and how far past it is a typo."""
    low, high = np.sort(np.ascontiguousarray(sample.T)).T[[few, -1 - few]]
    return low, high, np.where(high > low, beyond * (high - low), np.inf)


def _drawn_in(x: Array, low: Array, high: Array, reach: Array) -> Array:
    above, below = x > high + reach, x < low - reach
    return np.where(above, high, np.where(below, low, x)) if above.any() or below.any() else x
