"""Runnalls' greedy merge: replace the cheapest pair by its projection, again and again.

A pair costs w·KL(p : merged) + w′·KL(p′ : merged), which bounds the KL that merging it adds.
"""

from typing import NamedTuple

import numpy as np

from dualflat.comparison.centroids import centroids
from dualflat.comparison.overlaps import packed
from dualflat.comparison.pairs import member_size
from dualflat.emissions.dispatch import scoring_for
from dualflat.emissions.gaussian_scoring import GaussianScoring
from dualflat.engine.groups import Groups
from dualflat.engine.kernels.agglomerate import (
    COST,
    DONE,
    FIRST,
    GONE,
    HEIR,
    ITEM,
    MERGED,
    TURN,
    WANTED,
    answer,
)
from dualflat.engine.kernels.gaussian_pairs import merge_gaussians
from dualflat.families import Distribution
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array


class Merges(NamedTuple):
    """At step s, the group that item gone[s] stands for joins that of item heirs[s]."""

    n: int
    gone: Array
    heirs: Array
    costs: Array

    def labels(self, k: int) -> Array:
        """Each item's group once k are left. Groups are in the order of their first items."""
        roots = np.arange(self.n)
        roots[self.gone[: self.n - k]] = self.heirs[: self.n - k]
        for _ in range(self.n.bit_length()):
            roots = roots[roots]
        return in_order(roots)


def in_order(labels: Array) -> Array:
    """Labels renumbered from 0 as they first appear."""
    n = len(labels)
    firsts = np.full(labels.max() + 1, n)
    firsts[labels[::-1]] = np.arange(n)[::-1]
    return firsts.argsort().argsort()[labels]


def most_to_merge(p: Distribution) -> int:
    """About how many such components can be merged in a few seconds at most."""
    entries = member_size(p)
    nanoseconds = 10 + entries**1.5 / 20 if _has_kernel(p) else 8000 + 100 * entries
    return int(np.clip((2e9 / nanoseconds) ** 0.5, 64, 5000))


def _has_kernel(p: Distribution) -> bool:
    scoring = scoring_for(p.family)
    return isinstance(scoring, GaussianScoring) and scoring.structure(p.family).ndim > 0


def greedy_merges(weights: Array, p: Distribution, k: int = 1) -> Merges:
    """The merges that leave k of these components, none of which has weight 0."""
    n = len(p)
    bounds, links = np.full((3, n), -np.inf), np.full((3, n), -1)
    request = np.array([0 if n > k else DONE, -1, 1, 0, n - k])
    if _has_kernel(p):
        mean, spread = scoring_for(p.family).moments(p)  # type: ignore[attr-defined]
        logs = linalg.log_det(spread) if spread.ndim == 3 else np.log(spread).sum(axis=1)
        state = np.ascontiguousarray(np.vstack([weights, logs, packed(mean, spread).T]))
        _merge_gaussians(state, mean.shape[1], bounds, links, request)
    else:
        _merge_any(weights.copy(), p, bounds, links, request)
    gone = np.flatnonzero(links[HEIR] >= 0)
    gone = gone[links[TURN, gone].argsort()]
    return Merges(n, gone, links[HEIR, gone], bounds[COST, gone])


def _merge_gaussians(state: Array, d: int, bounds: Array, links: Array, request: Array) -> None:
    """Run the kernel on ever fewer items, as it cannot skip those that are gone."""
    items, own_bounds, own_links = np.arange(state.shape[1]), bounds.copy(), links.copy()
    while request[ITEM] != DONE:
        merge_gaussians(state, d, own_bounds, own_links, request)
        is_gone = own_links[HEIR] >= 0
        if not is_gone.any():
            continue
        gone = items[is_gone]
        bounds[COST, gone], links[TURN, gone] = own_bounds[COST, is_gone], own_links[TURN, is_gone]
        links[HEIR, gone] = items[own_links[HEIR, is_gone]]
        kept = ~is_gone
        kept[request[GONE]] |= request[GONE] >= 0  # it has yet to be merged in
        places = np.append(kept.cumsum() - 1, -1)
        items, state, own_bounds, own_links = (
            np.compress(kept, array, axis=-1) for array in (items, state, own_bounds, own_links)
        )
        own_links[:TURN], request[:FIRST] = places[own_links[:TURN]], places[request[:FIRST]]
        request[FIRST] = request[ITEM] + 1 if request[GONE] < 0 else 0


def _merge_any(
    weights: Array, p: Distribution, bounds: Array, links: Array, request: Array
) -> None:
    values, costs = [np.array(value) for value in p.values], np.zeros(len(p))
    members, kl = Distribution(p.family, tuple(values)), p.family.kl  # a view of `values`

    def joined(i: int, others: Array) -> tuple[Distribution, Distribution, Groups]:
        both = np.column_stack([np.full(len(others), i), others]).ravel()
        groups = Groups(np.arange(len(both)) // 2, weights[both], len(others))
        return members[both], centroids(members[both], groups, "right"), groups

    while request[ITEM] != DONE:
        i, gone, first = request[:3].tolist()
        if gone >= 0:
            for value, new in zip(values, joined(i, np.array([gone]))[1].values, strict=True):
                value[i] = new[0]
            weights[i] += weights[gone]
        others = first + np.flatnonzero(links[HEIR, first:] < 0)
        if len(others) and request[MERGED] < request[WANTED]:
            parts, merged, groups = joined(i, others)
            with np.errstate(all="ignore"):
                losses = kl(parts, merged[groups.labels]) * groups.weights
            costs[others] = np.fmin(losses.reshape(-1, 2).sum(axis=1), 1e300)
        answer(costs, bounds, links, request)
