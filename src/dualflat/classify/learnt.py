"""Local BDA with a metric that is learnt from the training rows."""

from functools import partial

import numpy as np

from dualflat.classify import validation
from dualflat.classify.additive import Additive
from dualflat.classify.base import Model, log_frequencies
from dualflat.classify.combined import Averaged, Weighted, mean_posterior, with_prior
from dualflat.classify.examples import Examples
from dualflat.classify.local_densities import FixedMembers, usual_shares, with_usual_ridges
from dualflat.classify.neighbourhoods import by_class, reweighted
from dualflat.classify.pooling import LEAST_HELD_OUT, Pool
from dualflat.classify.scaling import Scaler
from dualflat.classify.trees import STAGES, Trees
from dualflat.numeric.arrays import Array

_MOST_COORDINATES = 24  # of the learnt metric
_FOLDS = 5  # each learns the metric anew, so that held-out rows have no part in it
_HELD_OUT = 3000  # rows times classes. Noisy classes need many to weigh the members
_GLOBAL = len(STAGES) + 1  # members that are log-odds: the trees, and the additive model


def learnt(examples: Examples, scaling: str | None, sizes: Array) -> tuple[Model, Array]:
    """The model, and the columns' importances.

    Its members are the fixed metric's, local ones in the learnt metric, and the models that learnt
    it. Held-out rows decide how far each is trusted.
    """
    examples = examples.as_sampled()  # the priors need a true sample size
    counts, train = examples.counts, partial(_Members, Scaler(examples, scaling, exact=True), sizes)
    enough, log_prior = max(validation.ENOUGH, _HELD_OUT // len(counts)), log_frequencies(counts)
    members, held = train(examples), validation.held_out(train, examples, _FOLDS, enough)
    if len(held.truth) < LEAST_HELD_OUT:
        scores = partial(with_prior, members, log_prior)
        return Averaged(sizes, counts, scores, mean_posterior), members.importances
    pool = Pool(held, usual_shares(held.scores.shape[2] - _GLOBAL), log_prior)
    return Weighted(sizes, counts, members, pool), members.importances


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
        metric = examples.at(z[:, self._kept] * self._factors)
        self._local = reweighted(partial(with_usual_ridges, by_class(metric, sizes)), metric, sizes)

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
