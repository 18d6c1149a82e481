"""Roots of many monotone functions at once."""

from collections.abc import Callable

import numpy as np

from dualflat.numeric.arrays import Array


def roots(function: Callable[[Array, Array], Array], low: Array, high: Array) -> Array:
    """Where each function(x, which) is 0 between its bounds; `which` numbers the functions asked.

    Where rounding leaves no change of sign, the bound nearer to a root stands for it.
    """
    from scipy.optimize.elementwise import find_root

    with np.errstate(all="ignore"):
        found = find_root(
            lambda x, which: function(x, which.astype(np.intp)),
            (low, high),
            args=(np.arange(len(low)),),
        )
    nearer = np.where(np.abs(found.f_bracket[0]) <= np.abs(found.f_bracket[1]), *found.bracket)
    return np.where(found.success, found.x, nearer)


def least_whole(is_reached: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """The least whole number of 0 or more at which each rising condition holds."""
    low, high = np.full(shape, -1.0), np.zeros(shape)
    while (is_short := ~is_reached(high) & (high < 2**52)).any():
        low, high = np.where(is_short, high, low), np.where(is_short, 2 * high + 1, high)
    while (high > low + 1).any():
        is_so = is_reached(middle := np.ceil((low + high) / 2))
        low, high = np.where(is_so, low, middle), np.where(is_so, middle, high)
    return high
