"""Greedy k-means++ seeding, under any loss."""

import math
from collections.abc import Callable

import numpy as np

from dualflat.numeric.arrays import Array

Losses = Callable[[Array], Array]  # from c row numbers to each row's (c, rows) loss against them


def plus_plus(
    losses: Losses, weights: Array, k: int, rng: np.random.Generator, greedy: bool = True
) -> Array:
    """The row numbers of k seeds, each drawn in proportion to its loss against those before.

    A greedy draw tries a few rows and keeps the one that lowers the total loss most.
    """
    trials = 2 + int(math.log(k)) if greedy else 1
    seeds = [draw(weights, 1, rng)[0]]
    nearest = losses(np.array(seeds))[0]
    for _ in range(1, k):
        nearest[seeds[-1]] = 0
        chances = weights * nearest
        candidates = draw(chances if chances.any() else weights, trials, rng)
        options = np.minimum(losses(candidates), nearest)
        totals = options @ weights
        best = first_best(-totals, 1e-7 * totals.min())
        seeds.append(candidates[best])
        nearest = options[best]
    return np.array(seeds)


def draw(weights: Array, n: int, rng: np.random.Generator) -> Array:
    """n positions, with replacement, in proportion to `weights`."""
    cumulative = weights.cumsum()
    return cumulative.searchsorted(rng.random(n) * cumulative[-1], side="right")


def first_best(values: Array, rounding: float) -> int:
    """The first of the largest values, so that rounding, and with it units, breaks no tie."""
    return int((values >= values.max() - rounding).argmax())
