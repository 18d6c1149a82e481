"""Centres and soft clusters of mixtures under the total square loss (Liu and others, 2012)."""

import numpy as np
from scipy import special

from dualflat.cluster.seeding import plus_plus
from dualflat.engine.effort import SHAPE_CLUSTER_STEPS
from dualflat.mixtures.compare import overlap, turning
from dualflat.numeric.arrays import Array

_SHARPNESS = 30  # over the median loss; 1 / loss would share every member evenly


def centre_shares(weights: Array, squares: Array) -> Array:
    """The t-centre is the sum of the members in these shares. `squares` are their ∫m²."""
    shares = weights / np.sqrt(1 + 4 * squares)
    return shares / shares.sum(axis=-1, keepdims=True)


def losses(centres: Array, members: Array) -> tuple[Array, Array]:
    """tSL(centre : member) at each member's best turn, and those turns, as (centres, members)."""
    cross, turns = turning.matched(centres, members)
    logs = (
        np.log(turning.squares(centres))[:, None],
        np.log(cross.clip(1e-300)),
        np.log(turning.squares(members)),
    )
    return overlap.total_square_loss(*logs), turning.undone(turns)


def soft_clusters(
    members: Array, k: int, rng: np.random.Generator, steps: int = SHAPE_CLUSTER_STEPS
) -> tuple[Array, Array]:
    """The harmonics of up to k t-centres, and each member's likeliest. Members turn to suit
    each, which no emission allows, so this is no `Run`."""
    seeds = plus_plus(
        lambda which: losses(members[which], members)[0], np.ones(len(members)), k, rng, 3
    )
    centres, priors, squares = members[seeds], np.ones(k), turning.squares(members)
    for _ in range(steps):
        table, turns = losses(centres, members)
        shares = special.softmax(
            np.log(priors)[:, None] - _SHARPNESS * table / (np.median(table) or 1), axis=0
        )
        priors = shares.mean(axis=1) + 1e-300
        centres = turning.turned_sums(members, turns, centre_shares(shares + 1e-300, squares))
    used, labels = np.unique(shares.argmax(axis=0), return_inverse=True)
    return centres[used], labels
