"""The ways in which a local classifier's members become one answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from dualflat.classify.pooling import Pool
from dualflat.numeric.arrays import Array

_ENTRIES = 20_000  # queries times classes, in a block


@dataclass(frozen=True, eq=False)
class Combined:
    sizes: Array
    counts: Array  # of the classes

    @property
    def block(self) -> int:
        return int(np.clip(_ENTRIES // len(self.counts), 16, 512))


@dataclass(frozen=True, eq=False)
class Averaged(Combined):
    scores_under: Callable[[Array, Array | None], Array]  # rows and a log-prior
    mean: Callable[[Array], Array]

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        return self.mean(self.scores_under(x, log_prior))


@dataclass(frozen=True, eq=False)
class Weighted(Combined):
    scores: Callable[[Array], Array]
    pool: Pool

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        tilt = 0 if log_prior is None else log_prior - np.log(self.counts)
        return self.pool(self.scores(x)) + tilt


def mean_posterior(scores: Array) -> Array:
    """Its log, over the last axis; the classes are the second."""
    return np.log(special.softmax(scores, axis=1).mean(axis=-1) + 1e-300)


def total_likelihood(scores: Array) -> Array:
    return special.logsumexp(scores, axis=2)


def with_prior(
    scores: Callable[[Array], Array], default: Array, x: Array, log_prior: Array | None
) -> Array:
    return scores(x) + (default if log_prior is None else log_prior)[:, None]
