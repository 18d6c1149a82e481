"""exp and log for compiled loops, written so that LLVM can vectorise them."""

import math

import numpy as np

from dualflat.numeric.compiled import inlined

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ONE_BITS, _SQRT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13))


@inlined
def exp(x: float, cutoff: float) -> float:
    """e^x for x ≤ 0, and 0 below the cutoff."""
    y = x if x > cutoff else cutoff
    shifted = y * 1.4426950408889634 + _ROUNDER
    n = shifted - _ROUNDER
    r = y - n * _LOG2_HIGH - n * _LOG2_LOW
    c, r2 = _EXP_SERIES, r * r
    even = c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * (c[10] + r2 * c[12]))))
    odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * c[11]))))
    power = np.int64((np.float64(shifted).view(np.int64) << 52) + _ONE_BITS).view(np.float64)
    return (1 + (r * odd + r2 * even)) * power if x > cutoff else 0.0


@inlined
def log(x: float) -> float:
    """log x for a normal x > 0, as n log 2 + 2 artanh(v)."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (n << 52)).view(np.float64)
    v = (mantissa - 1) / (mantissa + 1)
    s = v * v
    tail = 1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17 + s * (1 / 19))))
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * tail))))
    return n * 0.6931471805599453 + 2 * v * series
