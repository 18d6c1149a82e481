"""The predictive density of each class's nearest rows, under several priors."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from dualflat.bayes import student
from dualflat.classify.examples import Examples
from dualflat.classify.neighbourhoods import Neighbourhood, by_class, ridge_terms
from dualflat.classify.spectrum import Classes, Pooled
from dualflat.numeric.arrays import Array

_RIDGES = np.array([0.25, 4.0])
_LINEAR_SHARE = 0.25
_ENTRIES = 1 << 21  # of the gaps of all classes, for some queries

# From the (classes, queries, columns) local variances and q, to the diagonals of B.
LocalPrior = Callable[[Array, float], Array]


def _trace(variances: Array, q: float) -> Array:
    return np.maximum(variances.mean(axis=2, keepdims=True), 1e-6)


def _pooled_diagonal(variances: Array, q: float) -> Array:
    return student.ridged_diagonal(variances.mean(axis=0), q)


LOCAL_PRIORS: dict[str | float, LocalPrior] = {
    "trace": _trace,
    "diagonal": student.ridged_diagonal,
    "pooled_diagonal": _pooled_diagonal,
}


class FixedMembers:
    """Local models in the given metric and in that of the covariance within classes, and one
    linear discriminant. The first suits pixels, the second correlated columns, and the third
    classes that merely overlap."""

    def __init__(self, examples: Examples, sizes: Array) -> None:
        z, classes = examples.x, Classes(examples)
        self._sd = z.std(axis=0)
        self._sd[np.ptp(z, axis=0) == 0] = 1  # rounding can give these a tiny deviation
        self._pooled = Pooled(classes.residuals, classes.size, 0.1)
        self._linear = Pooled(classes.residuals / self._sd, classes.size)
        self._means, white = self._linear(classes.means / self._sd), self._pooled(z)
        self._unit = np.sqrt(white.var(axis=0).mean()) or 1
        self._local = by_class(examples, sizes), by_class(examples.at(white / self._unit), sizes)

    def __call__(self, queries: Array) -> Array:
        linear = -0.5 * cdist(self._linear(queries / self._sd), self._means, "sqeuclidean")
        plain = with_usual_ridges(self._local[0], queries)
        white = with_usual_ridges(self._local[1], self._pooled(queries) / self._unit)
        return np.concatenate([plain, white, linear[..., None]], axis=2)


def usual_shares(members: int) -> Array:
    """Their parts in a weighted average before any evidence. The linear discriminant is last."""
    return np.append(np.full(members - 1, (1 - _LINEAR_SHARE) * (1 / (members - 1))), _LINEAR_SHARE)


def with_usual_ridges(classes: list[Neighbourhood], queries: Array) -> Array:
    q = student.default_q(queries.shape[1], "distribution")
    return with_ridges(classes, _RIDGES, q, queries)


def with_ridges(classes: list[Neighbourhood], ridges: Array, q: float, queries: Array) -> Array:
    """(queries, classes, ridges × sizes) log-densities, for B = ridge · I."""
    d, scores = queries.shape[1], []
    for own in classes:
        log_dets, squares = own.terms(queries, ridges).swapaxes(0, 1)
        scores.append(_density(own.sizes, d, q, log_dets + d * np.log(ridges)[:, None], squares))
    return np.stack(scores, axis=1).reshape(len(queries), len(classes), -1)


def with_local_priors(
    classes: list[Neighbourhood], prior: LocalPrior, q: float, queries: Array
) -> Array:
    """Each query and size has a diagonal B of its own, which is whitened away."""
    (n, d), near = queries.shape, [own.nearest(queries) for own in classes]
    sizes = np.array([own.sizes for own in classes])
    scores, step = np.empty((n, *sizes.shape)), max(1, _ENTRIES // (d * sizes[:, -1].sum()))
    for span in (slice(start, start + step) for start in range(0, n, step)):
        gaps = [
            own.gaps(queries[span], rows[span]) for own, rows in zip(classes, near, strict=True)
        ]
        for place, counts in enumerate(sizes.T):
            nearest = [own[:, :k] for own, k in zip(gaps, counts, strict=True)]
            variances = np.array([own.var(axis=1) for own in nearest])
            for h, b in enumerate(np.broadcast_to(prior(variances, q), variances.shape)):
                terms = ridge_terms(nearest[h] / np.sqrt(b)[:, None], counts[[h]], np.ones(1))
                log_dets = terms[:, 0, 0, 0] + np.log(b).sum(axis=1)
                scores[span, h, place] = _density(counts[h], d, q, log_dets, terms[:, 1, 0, 0])
    return scores


def _density(n: Array, d: int, q: float, log_dets: Array, squares: Array) -> Array:
    return student.log_density(n, d, student.exponent(n, d, q, "distribution"), log_dets, squares)
