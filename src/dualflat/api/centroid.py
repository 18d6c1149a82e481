"""`centroid` and `bregman_information`, for arrays and Distributions alike."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dualflat.api.divergence import as_member
from dualflat.catalogue import lookup
from dualflat.cluster.points import Points
from dualflat.comparison.centroids import centroids
from dualflat.comparison.member_rows import as_batch
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.families import Categorical, Distribution, ZeroMeanGaussian
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.generator import Generator
from dualflat.geometry.loss_rows import as_rows, point_ndim
from dualflat.geometry.losses import Bregman, Divergence
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class Information(NamedTuple):
    total: float
    within: float
    between: float


def centroid(
    points: Any,
    divergence: Generator | str = "kl",
    side: str = "auto",
    weights: ArrayLike | None = None,
    **options: Any,
) -> Any:
    """The c that minimises the weighted sum of divergences between the points and c.

    Parameters
    ----------
    points : array, sparse matrix or Distribution
        Numbers, rows, matrices or members along the first axis.
    divergence : str or Generator
        A generator or its name; or "jeffreys", "jensen", "jensen_shannon", "alpha",
        "squared_hellinger", "chi_square", "cosine", "bhattacharyya", "total_bregman" or
        "total_kl". For Distributions: "kl", "jeffreys", "bhattacharyya", "jensen", "alpha",
        "squared_hellinger" or "total_kl".
    side : {"auto", "right", "left", "symmetric"}
        The slot that c holds: right is D(point : c). "auto" is right, but left for the total
        divergences, whose centroid is the t-centre.
    weights : array, optional
    **options
        As for `divergence`. `simplex=True` takes probability vectors, and keeps c one.
    """
    if are_distributions(points):
        members, shares = _members(points, weights)
        centre = lookup.centre_of_members(divergence, side, options)
        return centre(members, Groups.single(len(members), shares))[0]
    own = lookup.declared(divergence)
    if own.centre and not own.arrays:  # between the distributions that the arrays stand for
        members = as_member(
            ZeroMeanGaussian() if point_ndim(points) == 2 else Categorical(),
            points,
            str(divergence),
            "points",
        )
        return np.array(centroid(members, divergence, side, weights, **options).values[0])
    loss, rows, shape = _read(points, divergence, side, weights, options)
    return loss.checked_centroids(rows, Groups.single(len(rows), rows.weights)).reshape(shape)[()]


def bregman_information(
    points: Any,
    divergence: Generator | str = "kl",
    side: str = "right",
    weights: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    **options: Any,
) -> Information:
    """The mean divergence of the points from their centroid, as `total`.

    It is the sum of that `within` the groups that share a label, and that `between` their
    centroids. For Distributions the divergence is KL.
    """
    checks.check_choice(side, "side", ("right", "left"))
    if are_distributions(points):
        if lookup.declared(divergence) is not lookup.declared("kl"):
            raise ValueError(
                f"the divergence between distributions must be 'kl', not {divergence!r}"
            )
        members, shares = _members(points, weights)
        groups, kept = _groups(labels, shares, len(members))
        members = members[kept]

        def kl(p: Distribution, c: Distribution) -> Array:
            return p.family.kl(p, c) if side == "right" else p.family.kl(c, p)

        centres = centroids(members, groups, side)
        whole = centroids(centres, Groups.single(groups.k, groups.totals()), side)
        inner, outer = kl(members, centres[groups.labels]), kl(centres, whole)
    else:
        loss, rows, _ = _read(points, divergence, side, weights, options)
        if not isinstance(loss, Bregman) or loss.side == "symmetric":
            raise ValueError(
                f"Bregman information needs a generator or its name, not {divergence!r}"
            )
        groups, kept = _groups(labels, rows.weights, len(rows))
        rows = rows if len(kept) == len(rows) else rows.take(kept)
        means = loss.checked_centroids(rows, groups)
        mean = loss.checked_centroids(Rows(means), Groups.single(groups.k, groups.totals()))
        inner, outer = Points(loss, rows).losses(means, groups.labels), loss.between(means, mean)
    within = float(np.average(inner, weights=groups.weights))
    between = float(np.average(outer, weights=groups.totals())) if groups.k > 1 else 0.0
    return Information(within + between, within, between)


def _members(points: Any, weights: ArrayLike | None) -> tuple[Distribution, Array | None]:
    members = as_batch(points, "points")
    return members, checks.as_weights(weights, len(members), "weights")


def _read(
    points: Any, divergence: Any, side: str, weights: Any, options: dict[str, Any]
) -> tuple[Divergence, Rows, tuple[int, ...]]:
    """The loss, the rows, and the shape of one point."""
    ndim = point_ndim(points)
    loss, shape = (
        lookup.with_centroid(lookup.as_loss(divergence, side, options, ndim), side),
        np.shape(points),
    )
    table = as_rows(np.reshape(points, (-1, 1)) if len(shape) == 1 else points, loss, "points")
    return loss, Rows(table, checks.as_weights(weights, shape[0], "weights")), shape[1:]


def _groups(labels: ArrayLike | None, weights: Array | None, n: int) -> tuple[Groups, Array]:
    """The groups of the points that have any weight, and those points' positions."""
    given = np.zeros(n) if labels is None else np.asarray(labels)
    if given.shape != (n,):
        raise ValueError(f"labels has shape {given.shape}, but needs one for each of {n} points")
    kept = np.arange(n) if weights is None else np.flatnonzero(weights)
    names, numbers = np.unique(given[kept], return_inverse=True)
    return Groups(numbers, None if weights is None else weights[kept], len(names)), kept
