"""Each class's nearest rows to a query, and their scatter."""

from collections.abc import Callable

import numpy as np

from dualflat.classify.examples import Examples
from dualflat.engine.kernels.local import scatter_terms, scatter_terms_by_gram
from dualflat.estimators.neighbors import BregmanNeighbors
from dualflat.numeric.arrays import Array

_ENTRIES = 1 << 18


class Neighbourhood:
    """Nested sets of one class's rows. A size beyond its rows means all of them."""

    def __init__(self, rows: Array, sizes: Array) -> None:
        self.sizes, self._rows = np.minimum(sizes, len(rows)), rows
        self._search: BregmanNeighbors | None = None
        self._gram: tuple[Array, Array, Array] | None = None

    def nearest(self, queries: Array) -> Array:
        """(queries, neighbours) numbers of rows, nearest first."""
        if self._search is None:
            self._search = BregmanNeighbors(int(self.sizes[-1])).fit(self._rows)
        return self._search.kneighbors(queries, return_distance=False)

    def gaps(self, queries: Array, near: Array) -> Array:
        return self._rows.take(near, axis=0) - queries[:, None]

    def map(self, queries: Array, function: Callable[[Array], Array]) -> Array:
        """A function of the (queries, neighbours, columns) gaps from each query, nearest first."""
        near = self.nearest(queries)
        step = max(1, _ENTRIES // (near.shape[1] * queries.shape[1]))
        spans = [slice(start, start + step) for start in range(0, len(near), step)]
        return np.concatenate([function(self.gaps(queries[s], near[s])) for s in spans])

    def terms(self, queries: Array, ridges: Array) -> Array:
        """log det(D / b) and (x − x̄)ᵀD⁻¹(x − x̄), for D = S + bI: (queries, 2, ridges, sizes)."""
        if queries.shape[1] < 48 or len(self._rows) > 1500:
            return self.map(queries, lambda gaps: ridge_terms(gaps, self.sizes, ridges))
        if self._gram is None:
            mean = self._rows.mean(axis=0)
            self._gram = mean, (centred := self._rows - mean), centred @ centred.T
        mean, centred, gram = self._gram
        gaps = queries - mean
        cross = gaps @ centred.T  # which ranks the rows too, so no search is needed
        near = (gram.diagonal() - 2 * cross).argsort(axis=1)[:, : self.sizes[-1]].copy()
        terms = np.empty((len(queries), 2, len(ridges), len(self.sizes)))
        scatter_terms_by_gram(gram, cross, np.vecdot(gaps, gaps), near, self.sizes, ridges, terms)
        return terms


class Reweighted:
    """A scorer of unweighted rows, whose classes' densities are made those of the weighted rows.

    Weights multiply a density by their local mean, which each size takes over its own neighbours.
    """

    def __init__(self, scorer: Callable[[Array], Array], examples: Examples, sizes: Array) -> None:
        self._scorer, self._classes = scorer, by_class(examples, sizes)
        parts = [examples.row_weights[examples.codes == h] for h in range(len(self._classes))]
        self._weights = [part / part.mean() for part in parts]

    def __call__(self, queries: Array) -> Array:
        means = [
            weights[own.nearest(queries)].cumsum(axis=1)[:, own.sizes - 1] / own.sizes
            for own, weights in zip(self._classes, self._weights, strict=True)
        ]
        scores, logs = self._scorer(queries), np.log(np.stack(means, axis=1))
        logs = np.tile(logs, scores.shape[2] // logs.shape[2])
        scores[..., : logs.shape[2]] += logs
        return scores


def reweighted(
    scorer: Callable[[Array], Array], examples: Examples, sizes: Array
) -> Callable[[Array], Array]:
    return scorer if examples.weights is None else Reweighted(scorer, examples, sizes)


def by_class(examples: Examples, sizes: Array) -> list[Neighbourhood]:
    z, codes = examples.x, examples.codes
    return [Neighbourhood(z[codes == code], sizes) for code in range(codes.max() + 1)]


def ridge_terms(gaps: Array, sizes: Array, ridges: Array) -> Array:
    terms = np.empty((len(gaps), 2, len(ridges), len(sizes)))
    scatter_terms(gaps, sizes, ridges, terms)
    return terms
