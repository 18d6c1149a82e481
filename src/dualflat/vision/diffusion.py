"""Ranking by diffusion on a graph of nearest neighbours.

Two items of one kind may be unlike each other, and yet be joined by a chain of near neighbours.
With W the affinities exp(−D / (width·σᵢσⱼ)), σ an item's mean √D to its neighbours, and S the
normalised graph of the closest few, similarities spread by B ← α·S B Sᵀ + (1 − α)·W.

B is dense, so it is never formed. One row of it is a sum of terms Sᵗ W Sᵗ e, which take only
sparse products.
"""

import numpy as np
from scipy import sparse

from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array

NEIGHBORS = 21  # that set σ and W, counting the item itself
_EDGES = 6  # of those, that S joins it to; more would cross between small classes
_WIDTH = 1 / 3
_CARRIED = 0.95  # α
_STEPS = 30
_LEAST_SCALE = 1e-3  # among copies of one item, √D is rounding
_QUERIES_AT_ONCE = 16


class Diffusion:
    """The graph of n items, from each one's `NEIGHBORS` nearest and their divergences."""

    def __init__(self, neighbors: Array, divergences: Array) -> None:
        self._scales = _scales(divergences)
        edges, affinities = self._affinities(neighbors, divergences)
        edges = (edges + edges.T) / 2
        self._norms = sparse.diags_array(edges.sum(axis=1) ** -0.5)
        self._graph = (self._norms @ edges @ self._norms).tocsr()
        self._kernel = ((affinities + affinities.T) / 2).tocsr()

    def ranked(self, nearest: Array, divergences: Array, k: int) -> Array:
        """The k items most similar to each query, given k or more of its nearest in order.

        The very nearest stays first, so that a copy of the query is never outranked by a hub.
        Items that the diffusion does not reach come last, in the order of their divergences.
        """
        floors = np.finfo(float).tiny * np.arange(nearest.shape[1], 0.0, -1)
        floors[0] = np.inf

        def work(start: int) -> Array:
            own = slice(start, start + _QUERIES_AT_ONCE)
            scores = self.similarities(nearest[own], divergences[own])
            scores[np.arange(len(scores))[:, None], nearest[own]] += floors
            best = np.sort(np.argpartition(-scores, k - 1)[:, :k])
            order = np.argsort(-np.take_along_axis(scores, best, 1), kind="stable")
            return np.take_along_axis(best, order, 1)

        return np.concatenate(gather(work, range(0, len(nearest), _QUERIES_AT_ONCE)))

    def similarities(self, nearest: Array, divergences: Array) -> Array:
        """Rows of B, (queries, n). A query has edges into the graph, and leaves it unchanged."""
        edges, affinities = self._affinities(nearest[:, :NEIGHBORS], divergences[:, :NEIGHBORS])
        degrees = np.maximum(edges.sum(axis=1), np.finfo(float).tiny)
        walks = [(edges @ self._norms).T.toarray("C") / np.sqrt(degrees)]
        for _ in range(_STEPS - 1):
            walks.append(self._graph @ walks[-1])
        total = self._kernel @ walks.pop()
        while walks:  # Horner's rule
            total = _CARRIED * (self._graph @ total) + (1 - _CARRIED) * (self._kernel @ walks.pop())
        return _CARRIED * (self._graph @ total).T + (1 - _CARRIED) * affinities.toarray()

    def _affinities(self, nearest: Array, divergences: Array) -> list[sparse.csr_array]:
        """To the `_EDGES` nearest items, and to all that are listed."""
        widths = _WIDTH * _scales(divergences)[:, None] * self._scales[nearest]
        values, shape = np.exp(-divergences / widths), (len(nearest), len(self._scales))
        rows = np.indices(nearest.shape)[0]
        return [
            sparse.csr_array(
                (values[own].ravel(), (rows[own].ravel(), nearest[own].ravel())), shape
            )
            for own in (np.s_[:, :_EDGES], np.s_[:])
        ]


def _scales(divergences: Array) -> Array:
    return np.maximum(np.sqrt(divergences).mean(axis=1), _LEAST_SCALE)
