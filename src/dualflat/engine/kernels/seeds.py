"""One round of greedy k-means++, whose candidates were all drawn at its start."""

import numpy as np

from dualflat.numeric.arrays import Array
from dualflat.numeric.compiled import either_precision, reads, summing, writes

_int, _float = np.int64, np.float64


@summing
def _left(losses: Array, nearest: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(nearest)):
        total += weights[i] * (losses[i] if losses[i] < nearest[i] else nearest[i])
    return total


@either_precision(
    lambda real: (reads(2, real), reads(1, _int), reads(1), reads(1), _int, _float, writes(1))
)
def choose_seeds(
    table: Array,
    candidates: Array,
    thresholds: Array,
    weights: Array,
    trials: int,
    enough: float,
    nearest: Array,
) -> tuple[Array, float]:
    """Of every `trials` candidates, keep the one that leaves least loss, until that is `enough`.

    `table` has each row's loss against each candidate. One whose own loss has meanwhile fallen
    below its threshold is passed over. Returns the seeds, and the loss that they leave.
    """
    seeds, totals, places = (
        np.empty(len(table), np.int64),
        np.empty(trials),
        np.empty(trials, np.int64),
    )
    count, tried, left = 0, 0, np.inf
    for place in range(len(table)):
        if not nearest[candidates[place]] < thresholds[place]:
            totals[tried], places[tried] = _left(table[place], nearest, weights), place
            tried += 1
        if tried == trials or (tried and place == len(table) - 1):
            least, best = np.inf, 0
            for other in range(tried):
                least = min(least, totals[other])
            # The first of the best, so that rounding, and with it units, breaks no tie.
            while best < tried - 1 and not totals[best] <= least * (1 + 1e-7):
                best += 1
            losses, seeds[count], left = table[places[best]], candidates[places[best]], totals[best]
            for i in range(len(nearest)):
                nearest[i] = np.fmin(losses[i], nearest[i])
            nearest[seeds[count]], count, tried = 0, count + 1, 0
            if left <= enough:
                break
    return seeds[:count], left
