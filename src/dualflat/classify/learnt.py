"""Local BDA with a metric that is learnt from the training rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dualflat.classify import validation
from dualflat.classify.additive import Additive
from dualflat.classify.base import log_frequencies
from dualflat.classify.examples import Examples
from dualflat.classify.local_densities import FixedMembers, usual_shares, with_usual_ridges
from dualflat.classify.neighbourhoods import by_class, reweighted
from dualflat.classify.pooling import LEAST_HELD_OUT, Pool, mean_posterior
from dualflat.classify.scaling import Scaler
from dualflat.classify.trees import STAGES, Trees
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array
from dualflat.tables.weighting import are_survey_weights

_MOST_COORDINATES = 24  # of the learnt metric
_FOLDS = 5  # each learns the metric anew, so that held-out rows have no part in it
_HELD_OUT = 3000  # rows times classes. Noisy classes need many to weigh the members
_GLOBAL = len(STAGES) + 1  # members that are log-odds: the trees, and the additive model


class Learnt:
    """The fixed metric's members, local ones in the learnt metric, and the models that learnt it.
    Held-out rows decide how far each is trusted."""

    def __init__(self, examples: Examples, scaling: str | None, sizes: Array) -> None:
        if are_survey_weights(examples.x, examples.weights):  # the priors need a true sample size
            examples = examples._replace(weights=examples.row_weights / examples.row_weights.mean())
        self.sizes, self._counts = sizes, examples.counts
        self.block = int(np.clip(20_000 // len(self._counts), 16, 512))
        train = partial(_Members, Scaler(examples, scaling, exact=True), sizes)
        enough = max(validation.ENOUGH, _HELD_OUT // len(self._counts))
        jobs: tuple[Callable[[], Any], ...] = (
            partial(validation.held_out, train, examples, _FOLDS, enough),
            partial(train, examples),
        )
        held, self._members = gather(lambda job: job(), jobs)
        self._pool = None
        if len(held.truth) >= LEAST_HELD_OUT:
            shares = usual_shares(held.scores.shape[2] - _GLOBAL)
            self._pool = Pool(held, shares, log_frequencies(self._counts))

    @property
    def importances(self) -> Array:
        return self._members.importances

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        scores = self._members(x)
        if self._pool is None:
            own = log_frequencies(self._counts) if log_prior is None else log_prior
            return mean_posterior(scores + own[:, None])
        return self._pool(scores) + (0 if log_prior is None else log_prior - np.log(self._counts))


class _Members:
    def __init__(self, scaler: Scaler, sizes: Array, examples: Examples) -> None:
        self._scaler, self._trees = scaler, Trees(examples)
        self._log_prior = log_frequencies(examples.counts)
        gains = self._trees.gains + 1e-12
        self.importances = gains / gains.sum()
        self._additive = Additive(examples, np.argsort(-gains, kind="stable"))
        scaled = examples.at(z := scaler(examples.x))
        self._fixed = reweighted(FixedMembers(scaled, sizes), scaled, sizes)
        self._kept, self._factors = _metric(z, scaler.sources, self.importances)
        learnt = examples.at(z[:, self._kept] * self._factors)
        self._local = reweighted(partial(with_usual_ridges, by_class(learnt, sizes)), learnt, sizes)

    def __call__(self, x: Array) -> Array:
        """(queries, classes, members) log-likelihoods, up to a term of each query and member."""
        z = self._scaler(x)
        local = self._local(z[:, self._kept] * self._factors)
        odds = np.concatenate([self._trees(x), self._additive(x)[..., None]], axis=2)
        return np.concatenate([local, self._fixed(z), odds - self._log_prior[:, None]], axis=2)


def _metric(z: Array, sources: Array, importances: Array) -> tuple[Array, Array]:
    """The leading coordinates, and factors that make each column's variance its importance.

    The indicators of one column share its importance. The mean variance is 1.
    """
    variances = z.var(axis=0) + 1e-12
    squares = (importances[sources] / np.bincount(sources, variances)[sources]).astype(np.float32)
    kept = np.argsort(-(squares * variances).astype(np.float32), kind="stable")[:_MOST_COORDINATES]
    return kept, np.sqrt(squares[kept] / np.mean((squares * variances)[kept]))
