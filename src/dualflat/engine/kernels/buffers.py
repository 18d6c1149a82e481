"""Buffers for the kernels' tiles."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import helper


@helper
def aligned(size: int) -> Array:
    """A buffer that starts on a cache line: a vector load across two lines costs double."""
    buffer = np.empty(size + 8)
    return buffer[(8 - np.int64(buffer.ctypes.data) // 8 % 8) % 8 :]


@helper
def aligned_single(size: int) -> Array:
    return aligned(size // 2 + 1).view(np.float32)


@helper
def shaped(buffer: Array, height: int, width: int) -> Array:
    return buffer[: height * width].reshape((height, width))
