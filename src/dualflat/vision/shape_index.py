"""Searching for shapes."""

import heapq
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from dualflat.catalogue.lookup import between_shapes
from dualflat.engine.threads import gather, parallel
from dualflat.mixtures.compare import total, turning
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.vision.diffusion import NEIGHBORS, Diffusion
from dualflat.vision.settings import TiedToSettings
from dualflat.vision.shapes import RINGS, as_mixture, outline

_BRANCHES, _LEAF, _AT_ONCE = 6, 12, 4
_SHORTLIST = 200  # candidates for a stored shape's neighbours
_ROWS_AT_ONCE = 128
_PAIRS_AT_ONCE = 1 << 22
_RANKINGS = "diffusion", "divergence"


class Tree(NamedTuple):
    """Node 0 is the root. A node has child nodes, or else shapes."""

    centres: Array  # harmonics
    children: list[Array]
    members: list[Array]


class Found(NamedTuple):
    """What `ShapeIndex.search` found for each query.

    Attributes
    ----------
    divergences : array of shape (queries, k)
        Of each shape from the query. The first is the least. The rest are in rising order only
        under `ranking="divergence"`.
    indices : array of shape (queries, k)
        The shapes' places in the list that was fitted, best first.
    comparisons : array of shape (queries,)
        How many shapes and centres the search for the query's nearest shapes compared it with.
    """

    divergences: Array
    indices: Array
    comparisons: Array


class ShapeIndex(TiedToSettings):
    """Find shapes like a query, whatever their position, size, rotation and reflection.

    A shape is a contour, as (x, y) points in order, or a silhouette, as an image or its path.

    Parameters
    ----------
    affine : bool, default=False
        Whether to ignore every other affine map too, such as a shear.
    divergence : {"cauchy_schwarz", "total_square_loss"}, default="cauchy_schwarz"
        How a stored shape's mixture is compared with the query's.
    ranking : {"diffusion", "divergence"}, default="diffusion"
        "diffusion" puts the nearest shape first, and ranks the rest by how well chains of near
        neighbours join them to the query. That finds more shapes of the same kind. "divergence"
        ranks each shape by its own divergence from the query.
    random_state : int or Generator, optional
        Seeds the clusters of the search tree.

    Attributes
    ----------
    outlines_ : array of shape (shapes, 200, 2)
        The stored outlines, centred and scaled.
    neighbors_, neighbor_divergences_ : arrays of shape (shapes, 21)
        Under diffusion, each stored shape's nearest, counting itself, and their divergences.

    Examples
    --------
    >>> from dualflat import vision
    >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    >>> triangle = [[0, 0], [2, 0], [1, 2]]
    >>> index = vision.ShapeIndex().fit([square, triangle])
    >>> diamond = [[5, 0], [10, 5], [5, 10], [0, 5]]
    >>> index.search([diamond], k=2).indices
    array([[0, 1]])
    """

    def __init__(
        self,
        *,
        affine: bool = False,
        divergence: str = "cauchy_schwarz",
        ranking: str = "diffusion",
        random_state: Seed = None,
    ) -> None:
        self.affine = affine
        self.divergence = divergence
        self.ranking = ranking
        self.random_state = random_state

    def fit(self, shapes: Sequence[Any]) -> Self:
        """Store a list of shapes, grow the search tree, and for diffusion find their neighbours."""
        between_shapes(self.divergence)  # which checks the name
        checks.check_choice(self.ranking, "ranking", _RANKINGS)
        self.outlines_ = self._outlines(shapes)
        for stale in "_harmonics", "_diffusion", "neighbors_", "neighbor_divergences_":
            self.__dict__.pop(stale, None)
        with parallel():
            self._tree = _grown(self._harmonics, as_rng(self.random_state))
            if self.ranking == "diffusion":
                self.neighbor_divergences_, self.neighbors_ = self._neighbors()
        self._note_settings()
        return self

    def search(
        self, shapes: Sequence[Any] | None = None, k: int = 10, share: float = 0.25
    ) -> Found:
        """Find the k stored shapes that are most like each query.

        Parameters
        ----------
        shapes : list, optional
            The queries. By default they are the stored shapes, and each finds itself first.
        k : int, default=10
            How many shapes to return for each query.
        share : float, default=0.25
            The search for a query's nearest shapes stops after comparing it with this fraction of
            them, counting the tree's centres, but not before 200 or 10k comparisons. With 1 it is
            exhaustive.

        Returns
        -------
        Found
            The shapes' indices, best first, and their divergences from the query.
        """
        self._check_fitted()
        checks.check_choice(self.ranking, "ranking", _RANKINGS)
        checks.check_number(k, "k", 1, whole=True)
        checks.check_number(share, "share", 0, exclusive=True)
        if share > 1:
            raise ValueError(f"share is a fraction of the shapes, at most 1, not {share}")
        queries = self._harmonics if shapes is None else _harmonics(self._outlines(shapes))
        budget = max(int(share * len(self.outlines_)), 200, 10 * k)
        if self.ranking == "divergence":
            return self._nearest(queries, k, budget)
        return self._diffused(queries, min(k, len(self.outlines_)), budget)

    def _after_loading(self) -> None:
        if not hasattr(self, "neighbors_"):  # a file without a graph cannot have meant diffusion
            self.ranking = "divergence"
        super()._after_loading()

    def _tied_settings(self) -> tuple[str, ...]:
        return ("affine", "divergence") if hasattr(self, "neighbors_") else ("affine",)

    def _nearest(self, queries: Array, k: int, budget: int) -> Found:
        if budget < (n := len(self.outlines_)):
            rows = [self._descend(query[None], k, budget) for query in queries]
            return Found(*map(np.array, zip(*rows, strict=True)))
        parts = []
        for some in np.array_split(queries, 1 + len(queries) * n // _PAIRS_AT_ONCE):
            table = self._table(some, self._harmonics)
            order = table.argsort(axis=1, kind="stable")[:, :k].copy()
            parts.append((np.take_along_axis(table, order, 1), order, np.full(len(some), n)))
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def _diffused(self, queries: Array, k: int, budget: int) -> Found:
        check_is_fitted(self, "neighbors_", msg="fit this index again to rank by diffusion")
        near = self._nearest(queries, max(k, NEIGHBORS), budget)
        indices = self._diffusion.ranked(near.indices, near.divergences, k)
        values = [
            self._table(query[None], self._harmonics[own])[0]
            for query, own in zip(queries, indices, strict=True)
        ]
        return Found(np.array(values), indices, near.comparisons)

    def _neighbors(self) -> tuple[Array, Array]:
        """The divergences and indices of each stored shape's nearest.

        No turn changes the harmonics' magnitudes, and their inner product bounds the overlap. So
        one matrix product lists the few shapes that are worth turning.
        """
        harmonics, n = self._harmonics, len(self.outlines_)
        magnitudes = np.abs(harmonics).reshape(n, -1)
        magnitudes /= np.sqrt(np.vecdot(magnitudes, magnitudes))[:, None]
        listed = min(_SHORTLIST, n)

        def work(start: int) -> list[tuple[Array, Array]]:
            bounds = magnitudes[start : start + _ROWS_AT_ONCE] @ magnitudes.T
            return [
                self._best(harmonics[row, None], np.argpartition(own, -listed)[-listed:], NEIGHBORS)
                for row, own in enumerate(bounds, start)
            ]

        rows = chain.from_iterable(gather(work, range(0, n, _ROWS_AT_ONCE)))
        values, indices = map(np.array, zip(*rows, strict=True))
        return values, indices

    @cached_property
    def _diffusion(self) -> Diffusion:
        return Diffusion(self.neighbors_, self.neighbor_divergences_)

    @cached_property
    def _harmonics(self) -> Array:
        return _harmonics(self.outlines_)

    def _outlines(self, shapes: Sequence[Any]) -> Array:
        if not hasattr(shapes, "__len__") or isinstance(shapes, str) or not len(shapes):
            raise ValueError("shapes must be a list of one or more contours, silhouettes or paths")
        found = []
        for number, shape in enumerate(shapes):
            try:
                found.append(outline(shape, self.affine))
            except ValueError as error:
                hint = "; put a single shape in a list" * (np.ndim(shape) == 1)
                raise ValueError(f"shape {number}: {error}{hint}") from None
        return np.array(found)

    def _table(self, queries: Array, stored: Array) -> Array:
        cross = np.log(turning.matched(queries, stored).overlap.clip(1e-300))
        own, other = np.log(turning.squares(stored)), np.log(turning.squares(queries))[:, None]
        return between_shapes(self.divergence)(own, cross, other)

    def _descend(self, query: Array, k: int, budget: int) -> tuple[Array, Array, int]:
        """Best first: into the nearest few centres that have not been opened, again and again."""
        tree, frontier, listed, spent = self._tree, [(0.0, 0)], list[int](), 0
        while frontier and (spent < budget or len(listed) < k):
            nodes = [heapq.heappop(frontier)[1] for _ in range(min(_AT_ONCE, len(frontier)))]
            members = np.concatenate([tree.members[node] for node in nodes])
            members = members[: max(budget - spent, k - len(listed))]
            listed, spent = listed + members.tolist(), spent + len(members)
            children = np.concatenate([tree.children[node] for node in nodes])
            if len(children) and (spent + len(children) < budget or len(listed) < k):
                values, spent = self._table(query, tree.centres[children])[0], spent + len(children)
                for pair in zip(values.tolist(), children.tolist(), strict=True):
                    heapq.heappush(frontier, pair)
        return *self._best(query, listed, k), spent

    def _best(self, query: Array, listed: ArrayLike, k: int) -> tuple[Array, Array]:
        """The divergences and indices of the k nearest among some stored shapes."""
        indices = np.sort(listed)
        values = self._table(query, self._harmonics[indices])[0]
        order = values.argsort(kind="stable")[:k]
        return values[order], indices[order]


def _harmonics(outlines: Array) -> Array:
    return np.array(gather(lambda points: RINGS.harmonics(as_mixture(points)), list(outlines)))


def _grown(harmonics: Array, rng: np.random.Generator) -> Tree:
    centres, members, children = [harmonics[0]], [np.arange(len(harmonics))], []
    for node, own in enumerate(members):  # which grows as it goes
        children.append(own[:0])
        if len(own) > _LEAF:
            found, labels = total.soft_clusters(
                harmonics[own], min(_BRANCHES, 1 + len(own) // 6), rng
            )
            if len(found) > 1:
                children[node], members[node] = len(members) + np.arange(len(found)), own[:0]
                centres += list(found)
                members += [own[labels == label] for label in range(len(found))]
    return Tree(np.array(centres), children, members)
