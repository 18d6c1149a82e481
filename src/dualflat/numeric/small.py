"""Stacks of 2 × 2 and 3 × 3 matrices, for which a call to LAPACK costs far more than the work."""

import math

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes


@kernel(reads(3), writes(3), writes(1))
def invert(matrices: Array, inverses: Array, log_dets: Array) -> bool:
    """By LDLᵀ of the lower triangle. Either output may be empty. A matrix that is not positive
    definite gets a log-determinant of NaN. Returns whether there is none."""
    is_large, are_positive = matrices.shape[1] == 3, True
    for i in range(len(matrices)):
        s = matrices[i]
        d0, u, v, w, d2 = s[0, 0], s[1, 0] / s[0, 0], 0.0, 0.0, 1.0
        d1 = s[1, 1] - u * s[1, 0]
        if is_large:
            v = s[2, 0] / d0
            rest = s[2, 1] - v * s[1, 0]
            w = rest / d1
            d2 = s[2, 2] - v * s[2, 0] - w * rest
        is_positive = d0 > 0 and d1 > 0 and d2 > 0
        are_positive &= is_positive
        if len(log_dets):
            log_dets[i] = math.log(d0) + math.log(d1) + math.log(d2) if is_positive else math.nan
        if len(inverses):
            out, corner, last = inverses[i], u * w - v, 1 / d2 if is_large else 0.0
            out[0, 0] = 1 / d0 + u * u / d1 + corner * corner * last
            out[0, 1] = out[1, 0] = -u / d1 - corner * w * last
            out[1, 1] = 1 / d1 + w * w * last
            if is_large:
                out[0, 2] = out[2, 0] = corner * last
                out[1, 2] = out[2, 1] = -w * last
                out[2, 2] = last
    return are_positive
