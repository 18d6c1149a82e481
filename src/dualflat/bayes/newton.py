"""The peak of a smooth function of a few variables, which is called on many points at once."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualflat.numeric.arrays import Array

_MOST_STEPS = 60
_LENGTHS = np.append(0, 2.0 ** np.arange(-8, 5))  # of Newton's step, that are tried


class Peak(NamedTuple):
    point: Array
    axes: Array  # rows, along each of which the function's curvature is −1


def highest(function: Callable[[Array], Array], start: Peak, h: float = 0.25) -> Peak | None:
    """Newton's method, with differences of h along axes that follow the curvature.

    It climbs to the nearest peak, and gives None if it does not come to one.
    """
    point, axes = start
    p = len(point)
    stencil = h * np.array(list(itertools.product((-1, 0, 1), repeat=p)))
    terms = [np.ones((len(stencil), 1)), stencil, np.einsum("ia,ib->iab", stencil, stencil) / 2]
    fit = np.linalg.pinv(np.hstack([term.reshape(len(stencil), -1) for term in terms]))
    for _ in range(_MOST_STEPS):
        values = function(point + stencil @ axes)
        if not np.isfinite(values).all():
            point, axes = point + stencil[values.argmax()] @ axes, axes / 4
            continue
        slope, hessian = np.split((fit @ (values - values.max()))[1:], [p])
        curvatures, turn = np.linalg.eigh(-hessian.reshape(p, p))
        change = turn.T / np.sqrt(np.abs(curvatures).clip(0.1, 1e4))[:, None]
        step, axes = change @ slope, change @ axes
        trials = point + np.outer(_LENGTHS, step @ axes)
        heights = function(trials)
        best = int(np.append(heights[1:] < heights[:-1] - 1e-6, True).argmax())  # the first peak
        best = int(heights[: best + 1].argmax())
        point = trials[best]
        is_still = _LENGTHS[best] * np.abs(step).max() < h / 10
        if is_still and (np.abs(curvatures - 1) < 0.5).all():
            # A ridge that rises for ever grows so narrow that rounding makes false peaks on it.
            rounding = np.spacing(np.abs(point)) @ np.abs(np.linalg.inv(axes))
            return Peak(point, axes) if rounding.max() < h / 10 else None
    return None
