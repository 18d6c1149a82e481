"""What a model remembers of a column's range: enough to notice a shift, and no cell."""

import numpy as np

from dualflat.numeric.arrays import Array

_STEPS = np.array([1.0, 2, 5, 10])
_SHRUNK = 3
_FEW = 65  # rows whose median shows whether all of them need a look


def extremes(columns: Array | list[Array]) -> Array:
    """The least and the greatest value of each, passing over NaN."""
    if isinstance(columns, list):
        return np.hstack([extremes(x[None]) for x in columns])
    found = np.array([columns.min(axis=1), columns.max(axis=1)], float)
    for place in np.flatnonzero(np.isnan(found[0])):
        found[:, place] = np.fmin.reduce(columns[place]), np.fmax.reduce(columns[place])
    return found


def rounded_outwards(low: Array, high: Array) -> tuple[Array, Array]:
    """Round numbers strictly beyond these extremes, by at most a quarter of the range.

    No sign changes, and an end at 0 stays there, since that says which values are possible.
    """
    with np.errstate(all="ignore"):
        step = _step(np.where(high > low, high - low, np.abs(high)) / 4)
        lower, upper = _beyond(low, step), -_beyond(-high, step)
    is_known = np.isfinite(low) & np.isfinite(high)
    return np.where(is_known, lower, -np.inf), np.where(is_known, upper, np.inf)


def blurred_outwards(low: Array, high: Array, mean: Array, sd: Array) -> tuple[Array, Array]:
    """Extremes moved out to a grid of an eighth of a deviation, for a model that must not depend
    on units. The grid is offset, so that the rows of a symmetric column do not lie on it."""
    step = np.where(sd > 0, sd / 8, 1)
    lower = mean + step * (np.floor((low - mean) / step + 0.37) - 0.37)
    upper = mean + step * (np.ceil((high - mean) / step - 0.37) + 0.37)
    return np.where(sd > 0, lower, low), np.where(sd > 0, upper, high)


def is_outside(middle: Array, low: Array, high: Array) -> Array:
    """Whether typical values lie over half the range beyond it, or far nearer to 0 than any in it,
    as they do when dollars become thousands."""
    reach = (high - low) / 2
    is_shrunk = (np.sign(low) == np.sign(high)) & (
        _SHRUNK * np.abs(middle) < np.minimum(np.abs(low), np.abs(high))
    )
    return (middle < low - reach) | (middle > high + reach) | (is_shrunk & (middle != 0))


def rough_medians(columns: Array | list[Array]) -> Array:
    step = max(1, len(columns[0]) // _FEW)
    few = columns[:, ::step] if isinstance(columns, np.ndarray) else [x[::step] for x in columns]
    few = np.sort(few, axis=1)  # NaN comes last
    return few[np.arange(len(few)), (few == few).sum(axis=1) // 2]


def _step(most: Array) -> Array:
    """The largest of 1, 2 or 5 times a power of ten that is at most so much."""
    power = 10.0 ** np.floor(np.log10(most))
    return power * _STEPS[(_STEPS.searchsorted(most / power, "right") - 1).clip(0, 3)]


def _beyond(low: Array, step: Array) -> Array:
    step = np.where((low > 0) & (low < 2 * step), _step(low / 2), step)
    return np.where(low == 0, 0.0, (np.ceil(low / step - 1e-9) - 1) * step)
