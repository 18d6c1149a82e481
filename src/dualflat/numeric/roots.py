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
