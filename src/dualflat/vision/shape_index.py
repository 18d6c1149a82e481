"""Searching for shapes."""

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualflat.engine.threads import gather, parallel
from dualflat.mixtures.compare import overlap, total, turning
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.vision.shapes import RINGS, as_mixture, outline

_BRANCHES, _LEAF, _AT_ONCE = 6, 12, 4
_DIVERGENCES: dict[str, Any] = {
    "cauchy_schwarz": overlap.cauchy_schwarz,
    "total_square_loss": overlap.total_square_loss,
}


class Tree(NamedTuple):
    """Node 0 is the root. A node has child nodes, or else shapes."""

    centres: Array  # harmonics
    children: list[Array]
    members: list[Array]


class Found(NamedTuple):
    """For each query, its nearest shapes, and how many comparisons they took."""

    divergences: Array  # (queries, k), least first
    indices: Array
    comparisons: Array  # for each query, with shapes and with centres


class ShapeIndex(BaseEstimator):
    """Finds shapes like a query, whatever their position, size, rotation and reflection.

    A shape is what `shape_mixture` takes.

    Parameters
    ----------
    affine : bool
        Whether to ignore every affine map too.
    divergence : {"cauchy_schwarz", "total_square_loss"}
        Of the stored shape from the query.
    random_state : int, optional

    Attributes
    ----------
    outlines_ : array of shape (shapes, 200, 2)
    """

    def __init__(
        self, *, affine: bool = False, divergence: str = "cauchy_schwarz", random_state: Seed = 0
    ) -> None:
        self.affine = affine
        self.divergence = divergence
        self.random_state = random_state

    def fit(self, shapes: Sequence[Any]) -> Self:
        """Store the shapes, and grow a tree of soft clusters with t-centres."""
        checks.check_choice(self.divergence, "divergence", _DIVERGENCES)
        self.outlines_ = self._outlines(shapes)
        self.__dict__.pop("_harmonics", None)
        with parallel():
            self._tree = _grown(self._harmonics, as_rng(self.random_state))
        return self

    def search(
        self, shapes: Sequence[Any] | None = None, k: int = 10, share: float = 0.25
    ) -> Found:
        """The k nearest to each of a list of shapes; by default, to each stored one.

        A query compares itself with at most `share` of the stored shapes, counting centres, though
        never with fewer than 200 or 10k. With 1 the search is exhaustive.
        """
        check_is_fitted(self)
        n = len(self.outlines_)
        checks.check_number(k, "k", 1, whole=True)
        checks.check_number(share, "share", 0, exclusive=True)
        if share > 1:
            raise ValueError(f"share is a fraction of the shapes, at most 1, not {share}")
        queries = self._harmonics if shapes is None else _harmonics(self._outlines(shapes))
        if (budget := max(int(share * n), 200, 10 * k)) < n:
            return Found(
                *map(
                    np.array,
                    zip(*(self._descend(q[None], k, budget) for q in queries), strict=True),
                )
            )
        parts = []
        for some in np.array_split(queries, 1 + len(queries) * n // (1 << 22)):
            table = self._table(some, self._harmonics)
            order = table.argsort(axis=1, kind="stable")[:, :k]
            parts.append((np.take_along_axis(table, order, 1), order, np.full(len(some), n)))
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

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
        return _DIVERGENCES[self.divergence](own, cross, other)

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
        indices = np.sort(listed)
        values = self._table(query, self._harmonics[indices])[0]
        order = values.argsort(kind="stable")[:k]
        return values[order], indices[order], spent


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
