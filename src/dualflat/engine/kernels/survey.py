"""What one look at a chunk tells: a checksum, and where its extreme rows are."""

from functools import singledispatch

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import kernel, reads, writes

_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


@kernel(reads(2, np.uint64), reads(1, np.int64))
def checksum(bits: Array, numbers: Array) -> int:
    """A sum over rows, so that it is the same however they are cut into chunks."""
    total = np.uint64(0)
    for i in range(len(bits)):
        mark = np.uint64(numbers[i])
        for c in range(bits.shape[1]):
            mark = (mark ^ (mark >> np.uint64(29)) ^ bits[i, c]) * _GOLDEN
        total += (mark ^ (mark >> np.uint64(32))) * _MIXER
    return total  # type: ignore[return-value]


@singledispatch
@kernel(reads(2), reads(1, np.int64), writes(2), writes(2, np.int64))
def find_extremes(x: Array, numbers: Array, scores: Array, places: Array) -> None:
    """For each column, the first row with its least value, with its greatest, and with a gap."""
    for i in range(len(x)):
        for c in range(x.shape[1]):
            value = x[i, c]
            if not scores[c, 0] < value < -scores[c, 1]:
                options = value, -value, 0.0 if value != value else np.nan
                for kind in range(3):
                    score, best = options[kind], scores[c, kind]
                    if score < best or (score == best and numbers[i] < places[c, kind]):
                        scores[c, kind], places[c, kind] = score, numbers[i]
