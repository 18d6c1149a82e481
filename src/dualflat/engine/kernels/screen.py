"""Kernels for rounded scores that come with a bound on their error.

A row is stored as (t, 1, ‖t‖) and a centre as (−θ, b − e_b, −e_θ), so that one product gives a
lower bound on b − ⟨t, θ⟩. Adding 2·(e_b + ‖t‖·e_θ) gives an upper bound. NaN means "unknown".
"""

import math

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import either_precision, inlined, kernel, reads, summing, writes

_int, _float = np.int64, np.float64


@summing
def _place_row(out: Array, x: Array, i: int, origin: Array, scale: Array) -> float:
    square = 0.0
    for a in range(x.shape[1]):
        out[i, a] = t = _scaled(x[i, a], origin[a], scale[a])
        square += t * t
    return square


@inlined
def _scaled(x: float, origin: float, scale: float) -> float:
    """Kept outside the sum, where leave to regroup could expand it and cancel."""
    return (x - origin) * scale


def _place(out: Array, x: Array, origin: Array, scale: Array, blur: float, most: float) -> None:
    """out = (t, 1, ‖t‖ + blur), for t = (x − origin)·scale. A norm past `most` becomes NaN."""
    m = x.shape[1]
    for i in range(len(x)):
        out[i, m], out[i, m + 1] = 1.0, math.sqrt(_place_row(out, x, i, origin, scale)) + blur
        if not out[i, m + 1] < most:
            out[i, :m], out[i, m + 1] = 0.0, np.nan


_AXES = reads(1), reads(1), _float, _float
place = either_precision(lambda real: (writes(2, real), reads(2), *_AXES))(_place)
place_single = kernel(writes(2, np.float32), reads(2, np.float32), *_AXES)(_place)


@either_precision(lambda real: (writes(2, real), _int, reads(1), _float, _float, _float, writes(2)))
def add_bias(
    out: Array, m: int, bias: Array, unit: float, rounding: float, most: float, errors: Array
) -> None:
    """Turn centres that `place` left as (−θ, 1, ‖θ‖) into (−θ, b − e_b, −e_θ)."""
    for j in range(len(out)):
        b = bias[j] / unit if abs(bias[j] / unit) < most * most else np.nan
        errors[j, 0] = rounding * abs(b) + 1e-16 / (most * most)  # the latter for underflow
        errors[j, 1] = rounding * out[j, m + 1]
        out[j, m], out[j, m + 1] = b - errors[j, 0], -errors[j, 1]
