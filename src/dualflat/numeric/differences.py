"""First and second derivatives by central differences."""

from itertools import combinations

import numpy as np

from dualflat.numeric.arrays import Array


def stencil(m: int) -> Array:
    """The (points, m) offsets at which `derivatives` needs a function, in steps."""
    axes = np.eye(m)
    ahead = np.array([*axes, *(a + b for a, b in combinations(axes, 2))])
    return np.vstack([ahead, -ahead])


def derivatives(rises: Array, m: int) -> tuple[Array, Array]:
    """The (m, …) gradient and (m, m, …) Hessian per step, from a function's rise at each offset."""
    ahead, behind = np.split(rises, 2)
    bends, hessian = ahead + behind, np.empty((m, m, *rises.shape[1:]))
    hessian[range(m), range(m)] = bends[:m]
    for (a, b), bend in zip(combinations(range(m), 2), bends[m:], strict=True):
        hessian[a, b] = hessian[b, a] = (bend - bends[a] - bends[b]) / 2
    return (ahead[:m] - behind[:m]) / 2, hessian
